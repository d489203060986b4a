"""`grae track` and `grae submit`."""

import logging
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import GraeError
from grae3dmot.datasets import load_format
from grae3dmot.datasets.profiles import PROFILES, dataset_of

if TYPE_CHECKING:
    from grae3dmot.core.boxes import Boxes
    from grae3dmot.core.scene import Scene
    from grae3dmot.model.weights import Weights
    from grae3dmot.tracking.tracker import Tracker

log = logging.getLogger(__name__)


def track(
    detections: Annotated[Path, Argument(help="A detector's output, or a table of boxes.")],
    output: Annotated[Path, Option("--output", "-o", help="Where the tracks go.")],
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    model: o.Model = None,
    score_scale: o.ScoreScale = None,
    time_unit: o.TimeUnit = "s",
    class_map: o.ClassMap = None,
    rules: Annotated[
        list[str] | None, Option("--set", metavar="RULE=VALUE", help="Change a tracking rule.")
    ] = None,
    device: Annotated[str, Option(help="cpu, cuda or auto.")] = "cpu",
    threads: Annotated[int, Option(min=1)] = 1,
) -> None:
    """Track a detector's boxes."""
    dataset = dataset_of(detections, dataset)
    kitti_inputs = (
        [root / half / name for half in ("", "training") for name in ("label_02", "calib", "oxts")]
        if root
        else []
    )
    o.keep_inputs(output, detections, poses, *kitti_inputs, *detections.glob("*/"))
    source = o.make_source(root, split, None, poses, detections, score_scale, time_unit, class_map)
    name = model or PROFILES[dataset].model
    with o.model_source(name) as found:
        tracker = make_tracker(
            dataset, found, o.assignments("--set", rules), threads, device=device
        )
    write_tracks(
        dataset, load_format(dataset).read_scenes(source, False), tracker, Path(name).name, output
    )


def make_tracker(
    dataset: str, model: "str | Path | Weights", rules: dict[str, Any], threads: int, **compute: Any
) -> "Tracker":
    from grae3dmot.core.settings import TrackerSettings, merge
    from grae3dmot.tracking.tracker import Tracker

    TrackerSettings().changed(rules, "tracking rules")
    tracker = Tracker(model, **compute, **merge(PROFILES[dataset].rules, rules))
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    return tracker


def write_tracks(
    dataset: str, scenes: Iterable["Scene"], tracker: "Tracker", model: str, output: Path
) -> None:
    from grae3dmot.datasets.source import Provenance

    provenance, totals = (
        Provenance(model=model),
        dict.fromkeys(("frames", "given", "used", "tracks"), 0),
    )

    def results() -> Iterator[tuple["Scene", "Boxes"]]:
        for scene in o.progress(scenes, "tracking"):
            tracks = tracker.track_scene(scene, lambda frames: o.progress(frames, "", " frames"))
            if scene.key in tracker.trained_on:
                provenance.trained_on.append(scene.key)
            totals["frames"] += len(scene)
            totals["given"] += len(scene.detections)
            totals["used"] += int((tracks.sources >= 0).sum())
            totals["tracks"] += len(set(tracks.ids.tolist()))
            yield scene, tracks

    load_format(dataset).write_tracks(output, results(), provenance)
    log.info(
        "%s: %d tracks in %d frames; %d of %d detections were weak or duplicates and left out",
        *(
            output,
            totals["tracks"],
            totals["frames"],
            totals["given"] - totals["used"],
            totals["given"],
        ),
    )


def submit(
    tracks: Annotated[Path, Argument(help="Waymo tracks from grae track.")],
    output: Annotated[Path, Option("--output", "-o", help="The .tar.gz to upload.")],
    account: Annotated[str, Option(help="The e-mail address of your Waymo account.")],
    method: Annotated[str, Option(help="A unique name for the entry.")],
    author: Annotated[list[str] | None, Option(help="May be repeated.")] = None,
    affiliation: str = "",
    description: str = "",
    link: str = "",
) -> None:
    """Pack tracks for Waymo's leaderboard. nuScenes and KITTI take grae track's output as it is."""
    from grae3dmot.datasets.waymo.objects import write_submission

    if dataset_of(tracks, None) != "waymo":
        raise GraeError(f"{tracks}: only Waymo's tracks (.bin) need packing")
    o.keep_inputs(output, tracks)
    write_submission(
        tracks,
        output,
        account_name=account,
        unique_method_name=method,
        authors=author or [],
        affiliation=affiliation,
        description=description,
        method_link=link,
    )
