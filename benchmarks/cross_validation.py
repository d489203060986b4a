"""Two-fold cross-validation over the drives of a recipe's first data set, for choosing settings.

grae use experiments/default.yaml --root DATA && python benchmarks/cross_validation.py [CHANGES]

The training and evaluation splits are pooled and halved by drive. Each half is scored by a model
that trained on the other half and on the recipe's further data, less any scene of the same name.
CHANGES is YAML with any of the sections model and train, as in '{model: {rounds: 2}}'.
With '{track: {offline: true}}' each fold also trains a judge, and is scored in both modes.
"""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from grae3dmot import OfflineTracker, Tracker, evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.experiments.params import Parameters, load
from grae3dmot.experiments.stages.extract import training_sources
from grae3dmot.formats import load_format
from grae3dmot.training.data.cache import Entry, build_cache, split_by_drive
from grae3dmot.training.fit import Training
from grae3dmot.training.module import Validation
from grae3dmot.training.offline.examples import CLIPS, Examples
from grae3dmot.training.offline.fit import fit_refiner


def pooled(parameters: Parameters, name: str, detector: str) -> Iterator[Scene]:
    data = parameters.dataset(name)
    for split in (data.train_split, data.eval_split):
        source = data.source(split, detector, parameters.extract)
        yield from load_format(data.format).read_scenes(source, True)


def trained_without(aside: set[str], parameters: Parameters, name: str) -> dict[str, Any]:
    """A tracker for each mode."""
    data, done = parameters.dataset(name), []
    sources = dict(training_sources(parameters, name))
    sources |= {detector: pooled(parameters, name, detector) for detector in data.detectors}
    scenes = ((k, s) for k, source in sources.items() for s in source if s.name not in aside)
    with tempfile.TemporaryDirectory() as scratch:
        build_cache(Path(scratch), data.format, scenes, parameters.cache)
        rules = load_format(data.format).rules
        validation = Validation(rules, partial(evaluation.score, data.format))
        recipe = parameters.model, parameters.train, parameters.compute
        training = Training(Path(scratch), *recipe, validation)
        training.run(Path(scratch), lambda _: None, lambda weights, _: done.append(weights))
        (weights,) = done
        weights.exported()
        trackers: dict[str, Any] = {"online": Tracker(weights, **rules)}
        if parameters.track.offline:
            examples = Examples(Path(scratch), parameters.train, [weights, "open"])
            judge = fit_refiner(list(islice(examples, CLIPS)), [], examples.terms, seed=0)
            judge.save(file := Path(scratch, "judge"))
            trackers["offline"] = OfflineTracker(weights, judge=file, **rules)
    return trackers


def run_fold(fold: int, parameters: Parameters, name: str) -> dict[str, list[tuple[Scene, Boxes]]]:
    data = parameters.dataset(name)
    scenes = pooled(parameters, name, data.detectors[0])
    entries = [Entry("", "", scene.name, scene.drive, len(scene)) for scene in scenes]
    aside = {entry.key for entry in split_by_drive(entries, 2, fold)[1]}
    trackers = trained_without(aside, parameters, name)
    return {
        f"{detector}, {mode}": [
            (scene, tracker.track_scene(scene))
            for scene in pooled(parameters, name, detector)
            if scene.name in aside
        ]
        for detector in data.detectors
        for mode, tracker in trackers.items()
    }


def main(changes: str = "{}") -> None:
    parameters = load(Path("params.yaml")).changed(YAML(typ="safe").load(changes))
    name = next(iter(parameters.data))
    with ProcessPoolExecutor(2) as pool:
        first, second = pool.map(partial(run_fold, parameters=parameters, name=name), range(2))
    for detector in first:
        scenes, tracks = map(list, zip(*first[detector], *second[detector], strict=True))
        scores = evaluation.score(parameters.dataset(name).format, scenes, tracks).overall
        print(detector, *(f"{figure} {value:.4g}" for figure, value in scores.items()), sep="  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
