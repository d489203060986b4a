"""`grae ablations`, and the stage that scores one row of a study."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import GraeError, listing, require

if TYPE_CHECKING:
    from grae3dmot.cli.params import Parameters
    from grae3dmot.cli.study_plan import Row

log = logging.getLogger(__name__)


def ablations(
    studies: Annotated[
        list[str] | None, Argument(help="Names under experiments/studies. [default: all]")
    ] = None,
    output: Annotated[Path, Option(help="Where the tables go.")] = Path("experiments/results"),
    plan_only: Annotated[
        bool, Option("--plan-only", help="Write experiments/dvc.yaml and stop.")
    ] = False,
) -> None:
    """Run studies through DVC, and write their tables from the MLflow runs."""
    require("pipeline", "dvc", "mlflow", "matplotlib")
    from grae3dmot.cli.params import read_yaml
    from grae3dmot.cli.study_plan import PIPELINE, STUDIES, Plan
    from grae3dmot.reporting.runs import Runs
    from grae3dmot.reporting.study_tables import write_study

    files = {path.stem: path for path in sorted(STUDIES.glob("*.yaml"))}
    if unknown := [name for name in studies or () if name not in files]:
        raise GraeError(f"{STUDIES}: has no study {listing(unknown)}; it has {listing(files, 20)}")
    plan = Plan(read_yaml(o.PARAMS), str(o.PARAMS))
    planned = {name: plan.add_study(files[name]) for name in studies or files}
    plan.write()
    if plan_only:
        return
    path = (
        f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # the stages call `grae`
    )
    command = [sys.executable, "-m", "dvc", "repro", str(PIPELINE)]
    if (
        plan.stages
        and subprocess.run(command, env=os.environ | {"PATH": path}, check=False).returncode
    ):
        raise GraeError("a stage failed; run the same command again to go on from there")
    runs = Runs()
    for name, (study, results) in planned.items():
        if not results:
            log.info("%s is skipped: params.yaml has no %s data set", name, study.format)
            continue
        found = []
        for result in results:
            if not runs.find(
                result=json.loads(result.read_text())["result"]
            ):  # another MLflow store
                row(result.parent.parent / "rows" / result.name, result)
            record = json.loads(result.read_text())
            found.append(runs.find(result=record["result"])[0])
        columns = [c for c in study.columns if any(c in run.data.metrics for run in found)]
        # The columns may be another benchmark's, apart from those of cost.
        if record["overall"][0] not in {column.partition("/")[0] for column in columns}:
            columns = list(dict.fromkeys([*record["overall"][:5], *columns]))
        print(write_study(output / name, study.title, found, columns, record["overall"][0]))


def row(description: Path, output: Path) -> None:
    """Score one row of a study, set it against the full model, and log it."""
    from grae3dmot import evaluation
    from grae3dmot.cli.params import load
    from grae3dmot.cli.results import Results
    from grae3dmot.cli.study_plan import Row
    from grae3dmot.core.files import to_json, write_text
    from grae3dmot.evaluation.compare import differences
    from grae3dmot.evaluation.files import read_tracked

    spec = Row.model_validate_json(description.read_text())
    parameters = load(spec.params, spec.data)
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
    metrics = _cost(parameters, spec) if spec.measure_cost and not spec.is_baseline else {}
    for name, gap in differences(
        full, own, len(files[0].scenes), parameters.ablations.resamples
    ).items():
        metrics |= {
            f"vs_full.{name}.{end}": getattr(gap, end) for end in ("difference", "low", "high")
        }
    seed = (
        ""
        if spec.is_baseline or len(parameters.ablations.seeds) == 1
        else f", seed {parameters.train.seed}"
    )
    key = results.log(
        f"{spec.study}: {spec.label}{seed}",
        spec.tracker if spec.is_baseline else Path(spec.tracker),
        spec.tracks,
        scores,
        {"study": spec.study, "row": spec.label, "reference": spec.reference.parent.name},
        metrics,
    )
    write_text(output, to_json({"result": key, "overall": list(scores.whole.overall)}))


def _cost(parameters: "Parameters", spec: "Row") -> dict[str, float]:
    """Frames a second on the configured threads, and the network's mean work per frame."""
    from itertools import islice

    from torch.utils.flop_counter import FlopCounterMode

    from grae3dmot.cli.params import OUTPUTS
    from grae3dmot.cli.stages import scenes_in
    from grae3dmot.cli.track import make_tracker
    from grae3dmot.model.weights import Weights
    from grae3dmot.reporting.runs import WEIGHTS_FILE
    from grae3dmot.tracking.benchmark import latencies

    weights, compute = Weights.load(Path(spec.tracker, WEIGHTS_FILE)), parameters.compute
    dataset = parameters.dataset(spec.data).format
    tracker = make_tracker(
        dataset, weights, parameters.rules, compute.threads, device=compute.device
    )
    scenes = list(islice(scenes_in(OUTPUTS / spec.data / "eval_scenes"), 30))
    with FlopCounterMode(display=False) as counter:
        counted = len(latencies(tracker, scenes[::5]))
    return {
        "fps": float(1 / latencies(tracker, scenes).mean()),
        "parameters": weights.network.parameter_count,
        "gflops": counter.get_total_flops() / counted / 1e9,
    }
