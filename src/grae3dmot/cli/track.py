"""`grae track` and `grae submit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.terminal import as_text
from grae3dmot.cli.writing import Force, tally_text
from grae3dmot.core.errors import GraeError
from grae3dmot.datasets.profiles import dataset_of

if TYPE_CHECKING:
    from grae3dmot.datasets.settings import ReadSettings

log = logging.getLogger(__name__)


@o.reads
def track(
    detections: Annotated[Path, Argument(help="A detector's output, or a table of boxes.")],
    output: Annotated[Path, Option("--output", "-o", help="Where the tracks go.", readable=False)],
    reading: "ReadSettings",
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    model: o.Model = None,
    all_tracks: Annotated[
        bool, Option("--all-tracks", help="Write unlikely tracks too: min_output_score=0.")
    ] = False,
    settings: o.SettingsFile = None,
    rules: o.Rules = None,
    device: Annotated[str, Option(help="cpu, cuda or auto.")] = "cpu",
    threads: Annotated[int, Option(min=1)] = 1,
    force: Force = False,
) -> None:
    """Track a detector's boxes."""
    from grae3dmot.pipeline.track_detections import track_detections

    changes: dict[str, Any] = o.assignments("--set", rules)
    if all_tracks:
        if "min_output_score" in changes:
            raise GraeError("give --all-tracks or --set min_output_score, not both")
        changes["min_output_score"] = 0.0
    tally = track_detections(
        dataset_of(detections, dataset),
        o.make_source(root, split, poses=poses, detections=detections, reading=reading),
        output,
        model=model,
        settings=settings,
        rules=changes,
        device=device,
        threads=threads,
        force=force,
    )
    log.info("%s", tally_text(tally, "--all-tracks"))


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
    from grae3dmot.pipeline.submission import pack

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
