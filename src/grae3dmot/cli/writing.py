"""What the commands that write have in common: `--force`, and the line that closes a tracking."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from grae3dmot.jobs.track_drives import Summary
    from grae3dmot.jobs.track_files import Tally

Force = Annotated[
    bool,
    Option(
        "--force",
        help="Replace an edited output or another's file. Never an input.",
    ),
]


def tally_text(tally: "Tally", keeps_unlikely: str) -> str:
    """Return the closing line. `keeps_unlikely` names the setting that outputs unlikely tracks."""
    reasons = {
        "untracked": "of classes that the benchmark doesn't track",
        "broken": "broken",
        "weak": "weak",
        "duplicate": "duplicates",
        "unlikely": f"in unlikely tracks, which {keeps_unlikely} keeps",
        "unwritten": "in the rows not written",
    }
    left_out = tally.detections - (tally.rows - tally.predictions)
    counts = {text: tally.left_out[reason] for reason, text in reasons.items()}
    counts["for other reasons"] = left_out - sum(counts.values())
    why = ", ".join(f"{count} {text}" for text, count in counts.items() if count > 0)
    unwritten = f"; {tally.unwritten} more rows are {tally.no_room} and not written"
    mode = "offline " * tally.offline
    return (
        f"{tally.path}: {tally.tracks} {mode}tracks in {tally.frames} frames; {tally.rows} rows, "
        f"{tally.predictions} of them predictions{unwritten if tally.unwritten else ''}; "
        f"{left_out} of {tally.detections} detections left out{f': {why}' if why else ''}"
    )


def summary_text(summary: "Summary") -> str:
    """Return the closing line of a run of many files."""
    counts = f"{summary.tracked} tracked now, {summary.up_to_date} up to date"
    files = summary.tracked + summary.up_to_date + len(summary.failed)
    start = f"{summary.tally.path}: "
    rest = tally_text(summary.tally, "--all-tracks").removeprefix(start)
    return f"{start}{files} files, {counts}, {len(summary.failed)} failed; {rest}"
