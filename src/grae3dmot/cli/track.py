"""`grae track` and `grae submit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.own_process import keep_pandas_from_arrow

if TYPE_CHECKING:
    from grae3dmot.jobs.track_files import Tally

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
    to: o.To = None,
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
    lag: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="Use the frames up to this much later too, for better tracks."
        ),
    ] = None,
    corrections: Annotated[
        list[Path] | None,
        Option(help="With --offline: the player's download, or keyframes. May be repeated."),
    ] = None,
    details: Annotated[
        bool, Option("--details", help="Add covariances, ages, vz, class probabilities and more.")
    ] = False,
    settings: o.SettingsFile = None,
    rules: o.Rules = None,
    device: Annotated[str, Option(help="cpu, cuda or auto.")] = "cpu",
    threads: Annotated[int, Option(min=1, help="For the network on a CPU.")] = 1,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    **reading: Any,
) -> None:
    """Track a detector's boxes."""
    from grae3dmot.jobs.track import track as job

    def show(tally: "Tally", failed: int) -> None:
        log.info("%s", tally_text(tally, "--all-tracks", failed))

    if ":" not in f"{dataset}{to}{model}":  # a user's own class may need the two together
        keep_pandas_from_arrow()
    o.run(job, locals() | {"rules": o.rule_changes(rules)}, show)


def tally_text(tally: "Tally", keeps_unlikely: str, failed: int = 0) -> str:
    """Return the closing line. `keeps_unlikely` names the setting that outputs unlikely tracks."""
    reasons = {
        "untracked": "of classes that the benchmark doesn't track",
        "broken": "broken",
        "weak": "weak",
        "duplicate": "duplicates",
        "fused": "fused with another sensor's",
        "unlikely": f"in unlikely tracks, which {keeps_unlikely} keeps",
        "overruled": "overruled by a person's boxes",
        "unwritten": "in the rows not written",
    }
    left_out = tally.detections - (tally.rows - tally.predictions)
    counts = {text: tally.left_out[reason] for reason, text in reasons.items()}
    counts["for other reasons"] = left_out - sum(counts.values())
    why = ", ".join(f"{count} {text}" for text, count in counts.items() if count > 0)
    unwritten = f"; {tally.unwritten} more rows are {tally.no_room} and not written"
    mode = "offline " * tally.offline
    delay = f", using frames up to {tally.lag_s:g} s later" if tally.lag_s else ""
    files = tally.tracked + tally.up_to_date + failed
    states = f"{tally.tracked} tracked now, {tally.up_to_date} up to date, {failed} failed"
    many = f"{files} files, {states}; " if files else ""
    return (
        f"{tally.path}: {many}{tally.tracks} {mode}tracks in {tally.frames} frames{delay}; "
        f"{tally.rows} rows, {tally.predictions} of them predictions"
        f"{unwritten if tally.unwritten else ''}; "
        f"{left_out} of {tally.detections} detections left out{f': {why}' if why else ''}"
    )


def submit(
    tracks: Annotated[Path, Argument(help="Waymo tracks from grae track.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The .tar.gz to upload.", readable=False)
    ],
    account: Annotated[str, Option(help="The e-mail address of your Waymo account.")],
    method: Annotated[str, Option(help="A unique name for the entry.")],
    author: Annotated[list[str] | None, Option(help="May be repeated.")] = None,
    affiliation: Annotated[str, Option(help="The authors' institution.")] = "",
    description: Annotated[str, Option(help="The method, in a few words.")] = "",
    link: Annotated[str, Option(help="To a paper or the code.")] = "",
    force: o.Force = False,
) -> None:
    """Pack tracks for Waymo's leaderboard. nuScenes and KITTI take grae track's output as it is."""
    from grae3dmot.formats.waymo.submission import pack
    from grae3dmot.jobs.options import as_text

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
