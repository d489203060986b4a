"""`grae evaluate`, `compare` and `diagnose`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o

if TYPE_CHECKING:
    from grae3dmot.evaluation.diagnosis.costs import Diagnosis
    from grae3dmot.evaluation.files import Scores

AllowMixed = Annotated[
    bool, Option("--allow-mixed", help="Pool tables that different models or settings tracked.")
]


@o.reads
def evaluate(
    tracks: Annotated[
        list[Path],
        Argument(
            help="The output of grae track, or another tracker's. A folder or a pattern of tables "
            "needs a folder of them as --labels.",
            readable=False,
        ),
    ],
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    detections: Annotated[
        Path | None,
        Option(help="What was tracked. It adds how much of it the tracks withhold."),
    ] = None,
    official: Annotated[
        bool, Option("--official", help="Run the benchmark's own package.")
    ] = False,
    allow_mixed: AllowMixed = False,
    as_json: o.AsJson = False,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    **reading: Any,
) -> None:
    """Score tracks against labels."""
    from grae3dmot.cli.text import scores_text
    from grae3dmot.core.io.files import to_json
    from grae3dmot.jobs.evaluate import evaluate as job

    def show(scores: "Scores", _: int) -> None:
        print(to_json(scores.as_json()) if as_json else scores_text(scores))

    o.run(job, locals(), show)


@o.reads
@o.heeding
def compare(
    a: Annotated[Path, Argument(help="The tracks to compare against.")],
    b: Annotated[Path, Argument(help="Differences are B minus A.")],
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    resamples: Annotated[int, Option(min=100, max=100_000, help="Of the bootstrap.")] = 1000,
    seed: Annotated[int, Option(min=0, help="Of the bootstrap.")] = 0,
    as_json: o.AsJson = False,
    **reading: Any,
) -> None:
    """Tell a real difference between two track files from noise."""
    from grae3dmot.cli.text import comparison_text
    from grae3dmot.core.io.files import to_json
    from grae3dmot.jobs.evaluate import compare
    from grae3dmot.jobs.options import make_source

    result = compare(a, b, dataset, make_source(root, split, labels, **reading), resamples, seed)
    print(to_json(result) if as_json else comparison_text(result))


@o.reads
def diagnose(
    tracks: Annotated[
        list[Path], Argument(help="Any tracker's tracks, as for grae evaluate.", readable=False)
    ],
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
        Option(help="What was tracked. It tells the detector's errors apart."),
    ] = None,
    min_score: Annotated[
        float | None,
        Option(help="Leave out weaker rows. [default: none; nuScenes, Waymo: each class's best]"),
    ] = None,
    cases: Annotated[int, Option(min=0, max=100, help="How many worst cases to list.")] = 10,
    allow_mixed: AllowMixed = False,
    as_json: o.AsJson = False,
    force: o.Force = False,
    **reading: Any,
) -> None:
    """Say how much HOTA each cause of error costs."""
    from grae3dmot.cli.text import diagnosis_text
    from grae3dmot.core.io.files import is_stream, to_json
    from grae3dmot.jobs.evaluate import diagnose as job

    def show(diagnosis: "Diagnosis", _: int) -> None:
        stream = sys.stderr if output and is_stream(output) else sys.stdout
        print(to_json(diagnosis.as_json()) if as_json else diagnosis_text(diagnosis), file=stream)

    o.run(job, locals(), show)
