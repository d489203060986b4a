"""`grae view`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o


@o.reads
@o.heeding
def view(
    tracks: Annotated[Path, Argument(help="The output of grae track, or another tracker's.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A player (.html), or a .gif, .mp4 or .rrd. [default: open Rerun]",
            readable=False,
        ),
    ] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    detections: Annotated[
        Path | None, Option(help="Draw these too, in a colour for each sensor.")
    ] = None,
    scene: Annotated[
        str | None, Option(help="Its name. [default: the first; all in a player]")
    ] = None,
    start: Annotated[float | None, Option(help="Seconds since the scene's first frame.")] = None,
    end: Annotated[float | None, Option(help="Likewise.")] = None,
    track: Annotated[str | None, Option(metavar="ID", help="Follow and mark this track.")] = None,
    labelled: Annotated[
        str | None, Option("--object", metavar="ID", help="Follow and mark this labelled object.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(
            help="Weaker boxes are hidden, or faint in a player. "
            "[default: 0.3; none when following; 0.45 in a player]"
        ),
    ] = None,
    radius: Annotated[
        float | None, Option(min=1, help="Metres from the middle to the edge.")
    ] = None,
    force: o.Force = False,
    **reading: Any,
) -> None:
    """Play and correct tracks in a page, or draw a clip; with labels, their errors too."""
    from grae3dmot.formats import format_of
    from grae3dmot.jobs.options import as_text, make_source
    from grae3dmot.viewer.view import view_file

    view_file(
        format_of(tracks, dataset).scored_as.name,
        tracks,
        make_source(root, split, labels, poses, detections, **reading),
        output,
        scene_name=scene and as_text(scene),
        span_s=(start or 0.0, float("inf") if end is None else end),
        track=track and as_text(track),
        labelled=labelled and as_text(labelled),
        min_score=min_score,
        radius_m=radius,
        force=force,
    )
