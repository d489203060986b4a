"""`grae view`, and the command line that shows a case of a diagnosis."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.terminal import as_text
from grae3dmot.cli.unused import unused
from grae3dmot.cli.writing import Force
from grae3dmot.formats.profiles import dataset_of, scored_as

if TYPE_CHECKING:
    from grae3dmot.evaluation.diagnosis.cases import Case
    from grae3dmot.formats.settings import ReadSettings
    from grae3dmot.formats.source import Source


@o.reads
def view(
    tracks: Annotated[Path, Argument(help="The output of grae track, or another tracker's.")],
    reading: "ReadSettings",
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="A .gif, .mp4 or .rrd. [default: open Rerun]", readable=False
        ),
    ] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    scene: Annotated[str | None, Option(help="Its name. [default: the first]")] = None,
    start: Annotated[float | None, Option(help="Seconds since the scene's first frame.")] = None,
    end: Annotated[float | None, Option(help="Likewise.")] = None,
    track: Annotated[str | None, Option(metavar="ID", help="Follow and mark this track.")] = None,
    labelled: Annotated[
        str | None, Option("--object", metavar="ID", help="Follow and mark this labelled object.")
    ] = None,
    min_score: Annotated[
        float | None, Option(help="Weaker boxes are hidden. [default: 0.3; none when following]")
    ] = None,
    radius: Annotated[
        float | None, Option(min=1, help="Metres from the middle to the edge.")
    ] = None,
    force: Force = False,
) -> None:
    """Draw one scene's tracks from above; with labels, their errors too."""
    from grae3dmot.viewer.view import view_file

    view_file(
        scored_as(dataset_of(tracks, dataset)),
        tracks,
        o.make_source(root, split, labels, poses, reading=reading),
        output,
        scene_name=scene and as_text(scene),
        span_s=(start or 0.0, float("inf") if end is None else end),
        track=track and as_text(track),
        labelled=labelled and as_text(labelled),
        min_score=min_score,
        radius_m=radius,
        force=force,
    )


def case_command(
    tracks: Path, dataset: str | None, source: "Source", case: "Case", clip: str
) -> str:
    """Return a shell's command that reads the files as they were read here, and draws `case`."""
    reading = source.settings.model_dump(exclude_defaults=True)
    files = {"dataset": dataset, "root": source.root, "split": source.split}
    files |= {"labels": source.labels, "poses": source.poses}
    given = {name: value for name, value in (files | reading).items() if value is not None}
    for names, _ in unused("view", given | {"tracks": tracks}):  # it reads no detections
        given = {name: value for name, value in given.items() if name not in names}
    check_units = given.pop("check_units", True)
    options = {
        **{name.replace("columns", "column"): value for name, value in given.items()},
        **{"scene": case.scene or None, "start": case.span_s[0], "end": case.span_s[1]},
        **{"object": case.object, "track": case.track, "min_score": case.min_score},
    }
    words = ["grae", "view", f"./{tracks}" if str(tracks).startswith("-") else str(tracks)]
    for name, value in options.items():
        values = map("=".join, value.items()) if isinstance(value, dict) else [value]
        for one in values if value is not None else ():
            words += [f"--{name.replace('_', '-')}", str(one)]
    words += [] if check_units else ["--no-check-units"]
    return " ".join(map(_quoted, [*words, "-o", clip]))


def _quoted(word: str) -> str:
    """Control characters are spelled out, so that a name cannot drive the terminal."""
    if word.isprintable():
        return shlex.quote(word)
    data = word.encode(errors="surrogateescape")
    return "$'" + "".join(chr(b) if bytes([b]).isalnum() else f"\\x{b:02x}" for b in data) + "'"
