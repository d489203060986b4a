"""`grae info`, `benchmark`, `simulate` and `export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import GraeError, listing


@o.heeding
def info(
    preset: Annotated[str | None, Option(help="default, paper or 3dmotformer, untrained.")] = None,
    model: o.Model = None,
    width: Annotated[int | None, Option(help="C, for a preset.")] = None,
    classes: Annotated[int, Option(min=1, max=1000, help="K, for a preset.")] = 7,
    as_json: o.AsJson = False,
) -> None:
    """Describe a preset, or trained weights."""
    from grae3dmot.core.io.files import to_json
    from grae3dmot.experiments.sections import flatten
    from grae3dmot.jobs.models import describe_model, describe_preset

    if preset is None:
        about = describe_model(model or "default")
    elif model is None:
        about = describe_preset(preset, width, classes)
    else:
        raise GraeError("give --preset or --model, not both")
    lines = (
        f"{k}: {listing(v, 8) if isinstance(v, list) else v}" for k, v in flatten(about).items()
    )
    print(to_json(about) if as_json else "\n".join(lines))


@o.reads
@o.heeding
def benchmark(
    detections: Annotated[Path | None, Argument(help="[default: simulated scenes]")] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    model: o.Model = None,
    as_json: o.AsJson = False,
    **reading: Any,
) -> None:
    """Time a tracker on one and two threads, and on a GPU if there is one."""
    from grae3dmot.cli.text import table
    from grae3dmot.core.io.files import to_json
    from grae3dmot.formats import format_of
    from grae3dmot.jobs.options import make_source
    from grae3dmot.jobs.timing import time_tracker

    if detections is None:
        about = time_tracker(model, "nuscenes", None)
    else:
        source = make_source(root, split, poses=poses, detections=detections, **reading)
        about = time_tracker(model, format_of(detections, dataset, bool(root)).name, source)
    title = "{data}: {frames} frames of {boxes_per_frame:.0f} boxes before NMS".format(**about)
    print(to_json(about) if as_json else f"{title}\n{table(about['runs'])}")


def simulate(
    folder: Annotated[Path, Argument(help="Where the files go.")],
    seed: Annotated[int, Option(min=0, help="The same seed gives the same data.")] = 0,
    example: Annotated[
        bool, Option("--example", help="Write boxes.csv and labels.csv instead.")
    ] = False,
    force: o.Force = False,
) -> None:
    """Write the simulated mini split, in the native nuScenes and Waymo formats."""
    from grae3dmot.jobs.simulation import simulate

    simulate(folder, seed, example, force)


def export(
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file.", readable=False)],
    model: o.Model = None,
    force: o.Force = False,
) -> None:
    """Write a model's network as a standard ONNX file."""
    from grae3dmot.jobs import models

    models.export(model or "default", output, force)
