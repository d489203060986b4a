"""`grae track` and `grae submit`."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.terminal import as_text
from grae3dmot.cli.workers import Jobs, Scheduler
from grae3dmot.cli.writing import Force, summary_text, tally_text
from grae3dmot.core.errors import GraeError
from grae3dmot.formats.profiles import PROFILES, dataset_of

if TYPE_CHECKING:
    from grae3dmot.formats.settings import ReadSettings

log = logging.getLogger(__name__)


@o.reads
def track(
    detections: Annotated[
        list[Path],
        Argument(
            help="A detector's output or a table of boxes; or many, as a folder or a pattern.",
            readable=False,
        ),
    ],
    output: Annotated[
        str,
        Option("--output", "-o", metavar="PATH", help="Where the tracks go: for many, a folder."),
    ],
    reading: "ReadSettings",
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    model: o.Model = None,
    all_tracks: Annotated[
        bool, Option("--all-tracks", help="Write unlikely tracks too: min_output_score=0.")
    ] = False,
    offline: Annotated[
        bool,
        Option("--offline", help="Use later frames too, for the best tracks. Also refines tracks."),
    ] = False,
    details: Annotated[
        bool, Option("--details", help="Add covariances, ages, hits and yaw rates to a table.")
    ] = False,
    settings: o.SettingsFile = None,
    rules: o.Rules = None,
    device: Annotated[str, Option(help="cpu, cuda or auto.")] = "cpu",
    threads: Annotated[int, Option(min=1)] = 1,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Track a detector's boxes."""
    from grae3dmot.jobs.drives import are_many, find_drives
    from grae3dmot.jobs.track_detections import Job, track_detections
    from grae3dmot.jobs.track_drives import track_drives
    from grae3dmot.jobs.track_files import TrackerRecipe

    changes: dict[str, Any] = o.assignments("--set", rules)
    if all_tracks:
        if "min_output_score" in changes:
            raise GraeError("give --all-tracks or --set min_output_score, not both")
        changes["min_output_score"] = 0.0

    def job(dataset: str) -> Job:
        if details and (offline or dataset not in ("table", "ros")):
            raise GraeError("--details is for online tracks of a table or a bag")
        name = model or PROFILES[dataset].model
        recipe = TrackerRecipe(
            dataset, name, changes, device, threads, offline=offline, details=details
        )
        return Job(recipe, settings, force, jobs, scheduler)

    has_root = any((root, split, poses))
    # The shell may have expanded a pattern into a single file, and then only the slash tells.
    into_folder = output.endswith(("/", os.sep)) and detections[0].is_file() and not has_root
    if not (into_folder or are_many(detections, dataset, has_root)):
        dataset = dataset_of(detections[0], dataset)
        source = o.make_source(root, split, poses=poses, detections=detections[0], reading=reading)
        tally = track_detections(job(dataset), source, Path(output))
        log.info("%s", tally_text(tally, "--all-tracks"))
        return
    if has_root:
        raise GraeError("--root, --split and --poses describe one data set; give one input")
    drives = find_drives(detections, dataset, reading.columns, Path(output))
    summary = track_drives(job(drives.dataset), drives, reading, Path(output))
    log.info("%s", summary_text(summary))
    summary.failed.stop_if_any("there are no tracks for")


def submit(
    tracks: Annotated[Path, Argument(help="Waymo tracks from grae track.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The .tar.gz to upload.", readable=False)
    ],
    account: Annotated[str, Option(help="The e-mail address of your Waymo account.")],
    method: Annotated[str, Option(help="A unique name for the entry.")],
    author: Annotated[list[str] | None, Option(help="May be repeated.")] = None,
    affiliation: str = "",
    description: str = "",
    link: str = "",
    force: Force = False,
) -> None:
    """Pack tracks for Waymo's leaderboard. nuScenes and KITTI take grae track's output as it is."""
    from grae3dmot.jobs.submission import pack

    pack(
        tracks,
        output,
        force,
        account_name=as_text(account),
        unique_method_name=as_text(method),
        authors=[as_text(name) for name in author or ()],
        affiliation=as_text(affiliation),
        description=as_text(description),
        method_link=as_text(link),
    )
