"""The row stage: one row of a study, scored, set against the study's reference and logged."""

from itertools import islice
from pathlib import Path

from grae3dmot import evaluation
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_text, to_json, write_text
from grae3dmot.core.io.outputs import FileKind, claim, head
from grae3dmot.core.settings import Settings
from grae3dmot.evaluation.compare import differences
from grae3dmot.evaluation.files import read_tracked
from grae3dmot.experiments.folders import EVAL_SCENES, MODEL, OUTPUTS, WEIGHTS_FILE, scenes_in
from grae3dmot.experiments.params import Parameters, load
from grae3dmot.experiments.results import Results

_RESULT = FileKind(
    "a row's result",
    (".json",),
    lambda path: head(path).split()[1:4:2] == [b'"result":', b'"overall":'],
)


class StudyRow(Settings):
    """A study's row describes itself to the `row` stage in this form."""

    study: str
    label: str
    data: str
    params: Path
    tracker: str  # a trained model's folder, or the name of another tracker or of its file
    is_trained: bool
    tracks: Path
    reference: Path  # the tracks that it is set against, at the same seed
    measure_cost: bool


def row(description: Path, path: Path, force: bool = False) -> None:
    """Score the `StudyRow` in `description`, and write the key of its MLflow run to `path`."""
    spec = StudyRow.model_validate_json(read_text(description))
    parameters = load(spec.params, spec.data)
    reads = description, spec.params, spec.tracks, spec.reference
    output = claim(path, _RESULT, reads=reads, data_sets=parameters.data_paths, force=force)
    results = Results(parameters, spec.data)
    if not results.scenes:
        raise GraeError(f"{results.data.eval_split} has no labels, and a study needs them")
    dataset, scores = results.data.format, results.score(spec.tracks)
    files = [
        read_tracked(dataset, path, results.scenes, results.source)
        for path in (spec.reference, spec.tracks)
    ]
    files = [file.without(files[0].seen | files[1].seen) for file in files]
    if not files[0].scenes:
        raise GraeError(f"the models were trained on all of {results.data.eval_split}")
    full, own = (evaluation.resampled(dataset, file.scenes, file.tracks) for file in files)
    metrics: dict[str, float] = {}
    for name, gap in differences(
        full, own, len(files[0].scenes), parameters.ablations.resamples
    ).items():
        metrics |= {
            f"vs_full.{name}.{end}": getattr(gap, end) for end in ("difference", "low", "high")
        }
    seed = (
        ""
        if not spec.is_trained or len(parameters.ablations.seeds) == 1
        else f", seed {parameters.train.seed}"
    )
    measured = spec.measure_cost and spec.is_trained and not scores.offline
    label = scores.labelled(spec.label)
    key = results.log(
        f"{spec.study}: {label}{seed}",
        Path(spec.tracker) if spec.is_trained else spec.tracker,
        spec.tracks,
        scores,
        {"study": spec.study, "row": label} | ({"cost": "measured"} if measured else {}),
        metrics,
        lambda: _cost(parameters, spec) if measured else {},
    )
    with output.writing() as place:
        write_text(place, to_json({"result": key, "overall": list(scores.whole.overall)}))


def _cost(parameters: Parameters, spec: StudyRow) -> dict[str, float]:
    """On the configured threads, over every tenth of the first 30 scenes."""
    from grae3dmot.jobs.timing import cost
    from grae3dmot.jobs.trackers import TrackerRecipe

    weights, compute = Path(spec.tracker, WEIGHTS_FILE), parameters.compute
    dataset = parameters.dataset(spec.data).format
    rules = parameters.rules_of(MODEL)
    tracker = TrackerRecipe(dataset, weights, rules, compute.device, compute.threads).build(True)
    scenes = list(islice(scenes_in(OUTPUTS / spec.data / EVAL_SCENES), 0, 30, 10))
    return cost(tracker, weights, scenes, (compute.device, compute.threads) == ("cpu", 1))
