"""`grae diagnose`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.terminal import as_text
from grae3dmot.cli.view import case_command
from grae3dmot.cli.writing import Force
from grae3dmot.core.errors import GraeError
from grae3dmot.datasets.profiles import dataset_of, scored_as

if TYPE_CHECKING:
    from grae3dmot.datasets.settings import ReadSettings


@o.reads
def diagnose(
    tracks: Annotated[Path, Argument(help="The output of grae track, or another tracker's.")],
    reading: "ReadSettings",
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Also write a report with pictures: .html", readable=False),
    ] = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    detections: Annotated[
        Path | None,
        Option(exists=True, help="What was tracked. It tells the detector's errors apart."),
    ] = None,
    min_score: Annotated[
        float | None,
        Option(help="Leave out weaker rows. [default: none; nuScenes, Waymo: each class's best]"),
    ] = None,
    cases: Annotated[int, Option(min=0, max=100, help="How many worst cases to list.")] = 10,
    as_json: o.AsJson = False,
    force: Force = False,
) -> None:
    """Say how much HOTA each cause of error costs, and show the worst cases."""
    from grae3dmot.cli.text import diagnosis_text
    from grae3dmot.core.files import is_stream, to_json, write_text
    from grae3dmot.core.outputs import claim
    from grae3dmot.evaluation.diagnosis.files import diagnose_file
    from grae3dmot.viewer.report import REPORT, report_html

    if min_score is not None and not abs(min_score) < float("inf"):
        raise GraeError("--min-score must be a finite number")
    kind = scored_as(dataset_of(tracks, dataset))
    source = o.make_source(root, split, labels, poses, detections, reading)
    reads = tracks, labels, poses, detections
    page = output and claim(output, REPORT, reads=reads, data_sets=[root], force=force)
    diagnosis = diagnose_file(kind, tracks, source, min_score, cases)
    commands = [
        case_command(tracks, dataset, source, case, f"case-{number}.gif")
        for number, case in enumerate(diagnosis.cases, 1)
    ]
    if page:
        with page.writing() as path:
            write_text(path, report_html(diagnosis, as_text(tracks.resolve().name), commands))
    result = diagnosis.as_json()
    for case, command in zip(result["cases"], commands, strict=True):
        case["command"] = command
    stream = sys.stderr if page and is_stream(page.path) else sys.stdout
    print(to_json(result) if as_json else diagnosis_text(diagnosis, commands), file=stream)
