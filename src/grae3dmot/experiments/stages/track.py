"""The track stage: the evaluation split, by the trained model and by the baselines."""

from collections.abc import Iterator
from pathlib import Path

from grae3dmot.core.io.outputs import claim
from grae3dmot.experiments.folders import (
    EVAL_SCENES,
    MODEL,
    OUTPUTS,
    TRACKS,
    WEIGHTS_FILE,
    scenes_in,
    tracks_path,
)
from grae3dmot.experiments.params import Parameters
from grae3dmot.formats import load_format
from grae3dmot.jobs.track_files import Tally, write_tracks
from grae3dmot.jobs.trackers import TrackerRecipe


def track(
    parameters: Parameters,
    name: str,
    *,
    model_folder: Path | None,
    baseline: str | None,
    target: Path | None,
    force: bool,
) -> Iterator[Tally]:
    """Run each tracker and yield its tally. A `model_folder` or a `baseline` runs alone."""
    folder, dataset, compute = OUTPUTS / name, parameters.dataset(name).format, parameters.compute
    weights = (model_folder or folder / MODEL) / WEIGHTS_FILE
    only = baseline or (MODEL if model_folder else None)
    outputs = {}
    for label in [only] if only else [MODEL, *parameters.track.baselines]:
        path = tracks_path(target or folder / TRACKS, dataset, label)
        outputs[label] = claim(
            path,
            load_format(dataset).output_kind(path),
            reads=[weights, folder / EVAL_SCENES],
            data_sets=parameters.data_paths,
            force=force,
        )
    for label, output in outputs.items():
        recipe = TrackerRecipe(
            dataset,
            weights if label == MODEL else label,
            parameters.rules_of(label),
            device=compute.device,
            threads=compute.threads,
            segment_ops=compute.segment_ops,
            offline=parameters.track.offline,
        )
        tracker = recipe.build()
        tracked = ((s, recipe.track(tracker, s)) for s in scenes_in(folder / EVAL_SCENES))
        yield write_tracks(recipe, tracked, label, output)
