"""The pipeline's stages. Each reads its own section of params.yaml and writes under outputs/."""

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.track import make_tracker, write_tracks
from grae3dmot.core.errors import GraeError, require
from grae3dmot.datasets import load_format
from grae3dmot.datasets.profiles import PROFILES

if TYPE_CHECKING:
    from grae3dmot.cli.params import Parameters
    from grae3dmot.core.scene import Scene

log = logging.getLogger(__name__)
Name = Annotated[str, Argument(help="A key of the parameters' data section.")]
MODEL = "model"


def _start(params: Path, name: str) -> tuple["Parameters", Path]:
    from grae3dmot.cli.params import OUTPUTS, load

    return load(params, name), OUTPUTS / name


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def scenes_in(folder: Path) -> Iterator["Scene"]:
    from grae3dmot.core.scene import Scene

    if not (paths := sorted(folder.glob("*.safetensors"))):
        raise GraeError(f"{folder}: holds no scenes; run the extract stage first")
    return map(Scene.load, paths)


def tracks_path(folder: Path, dataset: str, tracker: str) -> Path:
    return folder / f"{tracker}{PROFILES[dataset].suffixes[0]}"


def extract(name: Name, params: o.Params = o.PARAMS) -> None:
    """Turn native files into scenes in our one convention."""
    parameters, folder = _start(params, name)
    data = parameters.dataset(name)
    train, evaluated = _emptied(folder / "train_scenes"), _emptied(folder / "eval_scenes")
    jobs = [(train / detector, data.train_split, detector) for detector in data.detectors]
    for target, split, detector in [*jobs, (evaluated, data.eval_split, data.detectors[0])]:
        source = data.source(split, detector, parameters.extract)
        scenes = load_format(data.format).read_scenes(source, target != evaluated)
        for index, scene in enumerate(o.progress(scenes, f"{detector} {split}")):
            scene.save(target / f"{index:05d}.safetensors")


def cache(name: Name, params: o.Params = o.PARAMS) -> None:
    """Filter the training scenes, and add identities and neighbours."""
    from grae3dmot.training.cache import build_cache

    parameters, folder = _start(params, name)
    data = parameters.dataset(name)
    scenes = ((d, s) for d in data.detectors for s in scenes_in(folder / "train_scenes" / d))
    build_cache(
        _emptied(folder / "cache"), data.format, o.progress(scenes, "caching"), parameters.cache
    )


def train(
    name: Name,
    params: o.Params = o.PARAMS,
    output: Annotated[Path | None, Option(help="[default: outputs/NAME/model]")] = None,
) -> None:
    """Train on the graph cache, going on from the last checkpoint of an equal run."""
    require("train", "lightning", "mlflow")
    from grae3dmot.cli.results import TRAINING_FILE, TrainingLog
    from grae3dmot.core.files import write_text
    from grae3dmot.model.weights import Weights
    from grae3dmot.reporting.runs import WEIGHTS_FILE
    from grae3dmot.training.fit import Training

    parameters, folder = _start(params, name)
    target = output or folder / MODEL
    training = Training(folder / "cache", parameters.model, parameters.train, parameters.compute)
    live = TrainingLog(parameters, name, training.fingerprint)

    def finish(weights: Weights, curves: list[dict[str, float]]) -> None:
        weights.save(target / WEIGHTS_FILE)
        record = {"training": training.fingerprint, "curves": curves}
        write_text(target / TRAINING_FILE, json.dumps(record, indent=1))
        live.finish(target / WEIGHTS_FILE)

    training.run(folder / "checkpoints", live.add, finish)


def track(
    name: Name,
    params: o.Params = o.PARAMS,
    weights: Annotated[Path | None, Option(help="Run only the model in this folder.")] = None,
    baseline: Annotated[str | None, Option(help="Run only this baseline.")] = None,
    output: Annotated[Path | None, Option(help="[default: outputs/NAME/tracks]")] = None,
) -> None:
    """Track the evaluation split with the trained model and the baselines."""
    from grae3dmot.reporting.runs import WEIGHTS_FILE

    parameters, folder = _start(params, name)
    dataset, compute = parameters.dataset(name).format, parameters.compute
    only = baseline or (weights and MODEL)
    for label in [str(only)] if only else [MODEL, *parameters.track.baselines]:
        tracker = make_tracker(
            dataset,
            (weights or folder / MODEL) / WEIGHTS_FILE if label == MODEL else label,
            parameters.rules if label == MODEL else {},
            compute.threads,
            device=compute.device,
            segment_ops=compute.segment_ops,
        )
        path = tracks_path(output or folder / "tracks", dataset, label)
        write_tracks(dataset, scenes_in(folder / "eval_scenes"), tracker, label, path)


def evaluate(name: Name, params: o.Params = o.PARAMS) -> None:
    """Score each tracker, and log it to MLflow."""
    from grae3dmot.cli.results import Results, write_scores

    parameters, folder = _start(params, name)
    results, scores = Results(parameters, name), {}
    if not results.scenes:
        log.info(
            "%s has no labels, so the pipeline ends at %s",
            results.data.eval_split,
            folder / "tracks",
        )
    for tracker in (MODEL, *parameters.track.baselines) if results.scenes else ():
        path = tracks_path(folder / "tracks", results.data.format, tracker)
        label = parameters.preset if tracker == MODEL else tracker
        scores[label] = results.score(path)
        results.log(label, folder / MODEL if tracker == MODEL else tracker, path, scores[label])
    write_scores(folder, scores)
