"""`grae diagnose`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.evaluate import AllowMixed
from grae3dmot.cli.terminal import as_text
from grae3dmot.cli.view import case_command
from grae3dmot.cli.writing import Force
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.profiles import dataset_of, scored_as

if TYPE_CHECKING:
    from grae3dmot.formats.settings import ReadSettings


@o.reads
def diagnose(
    tracks: Annotated[
        list[Path], Argument(help="Any tracker's tracks, as for grae evaluate.", readable=False)
    ],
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
    allow_mixed: AllowMixed = False,
    as_json: o.AsJson = False,
    force: Force = False,
) -> None:
    """Say how much HOTA each cause of error costs."""
    from grae3dmot.cli.text import diagnosis_text
    from grae3dmot.core.io.files import is_stream, to_json, write_text
    from grae3dmot.core.io.outputs import claim
    from grae3dmot.evaluation.diagnosis.costs import diagnose_unseen
    from grae3dmot.jobs.drives import are_scored_as_many
    from grae3dmot.jobs.failures import Failures
    from grae3dmot.jobs.read_tracked import check_one_tracker, read_file, read_tables, table_sources
    from grae3dmot.viewer.report import REPORT, report_html

    if min_score is not None and not abs(min_score) < float("inf"):
        raise GraeError("--min-score must be a finite number")
    source, failed = o.make_source(root, split, labels, poses, detections, reading), Failures()
    if many := are_scored_as_many(tracks, labels, dataset, bool(root or split)):
        kind, sources = "table", table_sources(tracks, source, failed, dataset)
        if not allow_mixed:
            check_one_tracker(sources)
    else:
        kind, sources = scored_as(dataset_of(tracks[0], dataset)), {tracks[0]: source}
    reads = [poses, *(p for own, s in sources.items() for p in (own, s.labels, s.detections))]
    page = output and claim(output, REPORT, reads=reads, data_sets=[root], force=force)
    tracked = read_tables(sources, failed) if many else read_file(kind, tracks[0], source)
    diagnosis = diagnose_unseen(kind, tracked, detections is not None, min_score, cases)
    for name, listed in {"withheld": diagnosis.withheld, "case": diagnosis.cases}.items():
        for number, case in enumerate(listed, 1):
            own = Path(case.file or tracks[0])
            case.command = case_command(own, dataset, sources[own], case, f"{name}-{number}.gif")
    if page:
        title = as_text(listing((path.absolute().name for path in tracks), 3))
        with page.writing() as path:
            write_text(path, report_html(diagnosis, title))
    stream = sys.stderr if page and is_stream(page.path) else sys.stdout
    print(to_json(diagnosis.as_json()) if as_json else diagnosis_text(diagnosis), file=stream)
    failed.stop_if_any("the diagnosis leaves out")
