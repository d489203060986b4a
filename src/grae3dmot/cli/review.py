"""`grae review`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o

if TYPE_CHECKING:
    from grae3dmot.jobs.review import Review

_TRACKS_SHOWN, _UNTRACKED_SHOWN = 20, 5


@o.reads
def review(
    tracks: Annotated[Path, Argument(help="The output of grae track, or anyone's tracks.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="An .html player to correct them in, or the list as .csv or .json. "
            "[default: print its top]",
            readable=False,
        ),
    ] = None,
    detections: Annotated[
        Path | None, Option(help="What was tracked. It adds the strong ones that no track took.")
    ] = None,
    model: Annotated[
        str, Option(help="default, open (for commercial use) or a reviewer's file.")
    ] = "default",
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    scene: Annotated[str | None, Option(help="Its name. [default: all]")] = None,
    start: Annotated[float | None, Option(help="Seconds since a scene's first frame.")] = None,
    end: Annotated[float | None, Option(help="Likewise.")] = None,
    force: o.Force = False,
    **reading: Any,
) -> None:
    """Rank tracks by how likely each needs a person, without labels."""
    from grae3dmot.jobs.options import as_text
    from grae3dmot.jobs.review import review as job

    def show(result: "Review", _: int) -> None:
        rows = result.rows()
        listed = [row for row in rows if row["fault"] != "untracked"]
        untracked = [row for row in rows if row["fault"] == "untracked"]
        summary = f"{len(listed)} tracks, of which about "
        summary += f"{sum(row['chance'] for row in listed):.0f} are faulty"
        summary += f"; {result.checked} more with a locked row" * (result.checked > 0)
        if detections is not None:
            summary += f"; {len(untracked)} groups of strong detections have no track"
        if output is not None:
            print(f"wrote {output}: {summary}", file=sys.stderr)
            return
        for part in filter(None, (listed[:_TRACKS_SHOWN], untracked[:_UNTRACKED_SHOWN])):
            print(_lines(part), end="\n\n")
        print(f"{summary}.\nGive -o review.html to see and correct them, or -o review.csv for all.")

    scene = scene and as_text(scene)
    o.run(job, locals(), show)


def _lines(rows: list[dict[str, Any]]) -> str:
    from grae3dmot.evaluation.cells import cell

    columns = {
        "chance": [f"{min(max(row['chance'], 0.01), 0.99):.0%}" for row in rows],
        "sequence": [row["sequence"] for row in rows],
        "track": [row["track_id"] for row in rows],
        "class": [row["class"] for row in rows],
        "at": [f"{row['time_s']:.1f} s" for row in rows],
        "why": [row["reason"] for row in rows],
    }
    texts = [[name, *(cell(name, v) for v in own)] for name, own in columns.items() if any(own)]
    padded = [[text.ljust(max(map(len, column))) for text in column] for column in texts]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))
