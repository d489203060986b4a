"""Two-fold cross-validation over the drives of a graph cache, for choosing settings.

python benchmarks/cross_validation.py CACHE [CHANGES]

CACHE is a pipeline's outputs/NAME/cache. CHANGES is YAML with any of the sections model, train and
track, as in '{model: {rounds: 2}}'. Each detector's two held-out halves are scored together.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from ruamel.yaml import YAML

from grae3dmot import Tracker, evaluation
from grae3dmot.core.settings import ComputeSettings, ModelSettings, TrainSettings
from grae3dmot.datasets.profiles import PROFILES
from grae3dmot.model.weights import Weights
from grae3dmot.training.cache import Index, load_scene
from grae3dmot.training.fit import Training

# One epoch, so that the held-out half chooses no checkpoint.
RECIPE = TrainSettings(epochs=1, steps_per_epoch=7500, validation_folds=2, validation_scenes=1)


def main(cache: str, changes: str = "{}") -> None:
    folder, sections = Path(cache), YAML(typ="safe").load(changes)
    index = Index.load(folder)
    model = ModelSettings().changed(sections.get("model", {}))
    recipe = RECIPE.changed(sections.get("train", {}))
    rules = PROFILES[index.dataset].rules | sections.get("track", {})
    results = defaultdict(list)
    for fold in range(recipe.validation_folds):
        settings = recipe.changed({"validation_fold": fold})
        training = Training(folder, model, settings, ComputeSettings())
        with tempfile.TemporaryDirectory() as checkpoints:
            module = training.run(Path(checkpoints), lambda *_: None, lambda *_: None)
        tracker = Tracker(Weights(module.network, module.card), **rules)
        for entry in index.entries:
            if entry not in training.data.streams.entries:
                scene = load_scene(folder, entry)
                results[entry.detector].append((scene, tracker.track_scene(scene)))
    for detector, found in results.items():
        scores = evaluation.score(index.dataset, *map(list, zip(*found, strict=True))).overall
        print(detector, *(f"{name} {value:.4g}" for name, value in scores.items()), sep="  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
