"""`grae view`, `info`, `benchmark` and `simulate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.datasets import load_format
from grae3dmot.datasets.profiles import PROFILES, dataset_of


def view(
    tracks: Annotated[Path, Argument(help="The output of grae track, or another tracker's.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .gif, .mp4 or .rrd. [default: open Rerun]")
    ] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    time_unit: o.TimeUnit = "s",
    class_map: o.ClassMap = None,
    scene: Annotated[str | None, Option(help="Its name. [default: the first]")] = None,
    min_score: Annotated[float, Option(min=0, max=1, help="Weaker boxes are hidden.")] = 0.3,
    radius: Annotated[
        float | None, Option(min=1, help="Metres from the middle to the edge.")
    ] = None,
) -> None:
    """Draw one scene's tracks from above; with labels, their errors too."""
    from grae3dmot.reporting import viewer

    dataset = dataset_of(tracks, dataset)
    source = o.make_source(root, split, labels, poses, time_unit=time_unit, class_map=class_map)
    alone = dataset in ("table", "waymo") and root is None and labels is None
    if alone:  # the tracks themselves give the frames
        source = replace(source, labels=tracks)
    scenes = list(load_format(dataset).read_scenes(source, True))
    names = [candidate.name for candidate in scenes]
    if not names or (scene is not None and scene not in names):
        raise GraeError(
            f"{tracks}: has no scene '{scene or ''}'; it has {listing(names) or 'none'}"
        )
    index = 0 if scene is None else names.index(scene)
    boxes = load_format(dataset).read_tracks(tracks, scenes, source)[0][index]
    shown = replace(scenes[index], labels=None) if alone else scenes[index]
    if output is None:
        viewer.open_in_rerun(shown, boxes[boxes.scores >= min_score])
    else:
        viewer.render(output, shown, boxes[boxes.scores >= min_score], radius)


def info(
    preset: Annotated[str | None, Option(help="default or paper, untrained.")] = None,
    model: o.Model = None,
    width: Annotated[int | None, Option(help="C, for a preset.")] = None,
    classes: Annotated[int, Option(min=1, max=1000, help="K, for a preset.")] = 7,
    as_json: o.AsJson = False,
) -> None:
    """Describe a preset, or trained weights."""
    from grae3dmot.core import presets
    from grae3dmot.core.files import load_header, to_json
    from grae3dmot.model.network import Network
    from grae3dmot.model.weights import FORMAT_VERSION, Weights
    from grae3dmot.reporting.runs import flatten
    from grae3dmot.tracking.models import find_weights

    about: dict[str, Any]
    if preset is not None and model is not None:
        raise GraeError("give --preset or --model, not both")
    if model in presets.BASELINES:
        about = {"parameters": 0, "tracker": presets.BASELINES[model].model_dump()}
    elif preset is None:
        with o.model_source(model or "default") as found:
            weights = Weights.load(path := find_weights(found))
            version = load_header(path, "weights", FORMAT_VERSION)["format_version"]
        about = {"parameters": weights.network.parameter_count, "format_version": version}
        about |= weights.card.model_dump()
    else:
        chosen = presets.preset(preset)
        settings = chosen.model.changed({"width": width}, "options")
        about = {"parameters": Network(settings, classes).parameter_count}
        about |= {"model": settings.model_dump(), "tracker": chosen.train.rollout.model_dump()}
    lines = (
        f"{k}: {listing(v, 8) if isinstance(v, list) else v}" for k, v in flatten(about).items()
    )
    print(to_json(about) if as_json else "\n".join(lines))


def benchmark(
    detections: Annotated[Path | None, Argument(help="[default: simulated scenes]")] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    model: o.Model = None,
    as_json: o.AsJson = False,
) -> None:
    """Time a tracker on one and two threads, and on a GPU if there is one."""
    import torch

    from grae3dmot.core.files import to_json
    from grae3dmot.datasets.simulator.mini import simulated_scenes
    from grae3dmot.reporting.text import table
    from grae3dmot.tracking.benchmark import measure

    if detections is None:
        dataset, scenes = (
            "nuscenes",
            [scene for scene, _ in simulated_scenes("nuscenes", 0, 8, 40, 170)],
        )
    else:
        dataset = dataset_of(detections, dataset)
        source = o.make_source(root, split, None, poses, detections)
        scenes = list(load_format(dataset).read_scenes(source, False))
    setups = [("cpu", 1), ("cpu", 2), *([("cuda", 1)] if torch.cuda.is_available() else [])]
    profile = PROFILES[dataset]
    with o.model_source(model or profile.model) as found:
        rows = [
            measure(found, scenes, *setup, **profile.rules)
            for setup in o.progress(setups, "timing", " runs")
        ]
    frames = sum(map(len, scenes))
    boxes = sum(len(scene.detections) for scene in scenes) / frames
    about = {"data": str(detections or "simulated"), "frames": frames, "boxes_per_frame": boxes}
    text = f"{about['data']}: {frames} frames of {boxes:.0f} boxes before NMS\n{table(rows)}"
    print(to_json(about | {"runs": rows}) if as_json else text)


def simulate(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    seed: Annotated[int, Option(min=0)] = 0,
    example: Annotated[
        bool, Option("--example", help="Write boxes.csv and labels.csv instead.")
    ] = False,
) -> None:
    """Write the simulated mini split, in the native nuScenes and Waymo formats."""
    from grae3dmot.datasets.simulator.mini import write_example, write_mini

    if folder.exists() and any(folder.iterdir()):
        raise GraeError(f"{folder}: is not empty")
    (write_example if example else write_mini)(folder, seed)
