"""`grae evaluate` and `grae compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.workers import Jobs, Scheduler
from grae3dmot.core.errors import listing
from grae3dmot.formats.profiles import dataset_of, scored_as

if TYPE_CHECKING:
    from grae3dmot.formats.settings import ReadSettings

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
    detections: Annotated[
        Path | None,
        Option(exists=True, help="What was tracked. It adds how much of it the tracks withhold."),
    ] = None,
    official: Annotated[
        bool, Option("--official", help="Run the benchmark's own package.")
    ] = False,
    allow_mixed: AllowMixed = False,
    as_json: o.AsJson = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    *,
    reading: "ReadSettings",
) -> None:
    """Score tracks against labels."""
    from grae3dmot.cli.text import scores_text
    from grae3dmot.core.io.files import to_json
    from grae3dmot.jobs.drives import are_scored_as_many
    from grae3dmot.jobs.failures import Failures
    from grae3dmot.jobs.score_drives import score_drives, score_one_file
    from grae3dmot.jobs.workers import started

    source, failed = o.make_source(root, split, labels, None, detections, reading), Failures()
    with started(jobs, scheduler) as workers:
        if are_scored_as_many(tracks, labels, dataset, bool(root or split)):
            scores, failed = score_drives(tracks, source, dataset, workers, allow_mixed)
        else:
            dataset = scored_as(dataset_of(tracks[0], dataset))
            scores = score_one_file(dataset, tracks[0], source, official, workers)
    print(to_json(scores.as_json()) if as_json else scores_text(scores))
    failed.stop_if_any("the score leaves out")


@o.reads
def compare(
    a: Annotated[Path, Argument(help="The tracks to compare against.")],
    b: Annotated[Path, Argument(help="Differences are B minus A.")],
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    resamples: Annotated[int, Option(min=100, max=100_000)] = 1000,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: o.AsJson = False,
    *,
    reading: "ReadSettings",
) -> None:
    """Tell a real difference between two track files from noise."""
    from grae3dmot import evaluation
    from grae3dmot.cli.text import comparison_text
    from grae3dmot.core.io.files import to_json
    from grae3dmot.evaluation.compare import CAVEAT, differences, largest_differences
    from grae3dmot.evaluation.files import read_labelled, read_tracked
    from grae3dmot.jobs.progress import progress

    dataset = scored_as(dataset_of(b, dataset_of(a, dataset)))
    source = o.make_source(root, split, labels, reading=reading)
    scenes = read_labelled(dataset, source)
    files = [read_tracked(dataset, path, scenes, source) for path in (a, b)]
    seen, note = files[0].seen | files[1].seen, CAVEAT
    if len(seen) == len(scenes):
        note = f"No unseen scenes: weights were trained on all {len(seen)}. {note}"
    elif seen:
        files = [file.without(seen) for file in files]
        note = f"The {len(seen)} scenes that weights were trained on are left out. {note}"
    if offline := [name for name, file in zip("AB", files, strict=True) if file.offline]:
        note = f"Offline, with later frames: {listing(offline)}. {note}"
    scenes = files[0].scenes
    first, second = (
        evaluation.resampled(dataset, file.scenes, file.tracks)
        for file in progress(files, "scoring", " files")
    )
    gaps = differences(first, second, len(scenes), resamples, seed)
    result: dict[str, Any] = {"note": note, "scene_count": len(scenes)}
    result["metrics"] = {name: asdict(gap) for name, gap in gaps.items()}
    result |= largest_differences(first, second, scenes)
    print(to_json(result) if as_json else comparison_text(result))
