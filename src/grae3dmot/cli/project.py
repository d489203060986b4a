"""`grae use`, `report` and `ablations`: the commands around `dvc repro`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import require

log = logging.getLogger(__name__)
_SHOWN = {
    *("hota", "idf1", "mota_all_rows", "false_rows", "switches"),
    *("amota", "amotp", "mota", "motp", "recall", "ids", "frag"),
    *("miss", "mismatch", "HOTA", "DetA", "AssA"),
}


def use(
    experiment: Annotated[Path, Argument(help="A file of settings under experiments/.")],
    root: Annotated[
        Path | None, Option(help="Your copy of its data set, or the folder that holds several.")
    ] = None,
    params: o.Params = o.PARAMS,
    force: Annotated[bool, Option("--force", help="Discard uncommitted settings.")] = False,
) -> None:
    """Write an experiment's settings into params.yaml, and link its data set into external/."""
    from grae3dmot.experiments.project import use_experiment

    parameters = use_experiment(experiment, root, params, force)
    log.info("%s now runs %s; next: make repro", params, ", ".join(parameters.data))


def report(params: o.Params = o.PARAMS) -> None:
    """Print the pipeline's scores."""
    from grae3dmot.cli.text import table
    from grae3dmot.experiments.data_settings import load_data
    from grae3dmot.experiments.folders import OUTPUTS, TRACKS
    from grae3dmot.experiments.project import read_scores

    for name, data in load_data(params).data.items():
        rows = [
            {"tracker": tracker}
            | {k: v for k, v in figures.items() if k.rpartition(".")[2] in _SHOWN}
            for tracker, figures in read_scores(name).items()
        ]
        print(f"\n{name}: {data.description or data.eval_split}")
        print(table(rows) if rows else f"no labels; the tracks are in {OUTPUTS / name / TRACKS}")


@o.heeding
def ablations(
    studies: Annotated[
        list[str] | None,
        Argument(
            help="Studies or folders under experiments/studies. [default: all beside its folders]"
        ),
    ] = None,
    output: Annotated[
        Path | None, Option(help="Where the tables go. [default: ablations.output]")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="ROW", help="Reuse this row's weights and tracks, whatever has changed."),
    ] = None,
    plan_only: Annotated[
        bool, Option("--plan-only", help="Write outputs/NAME/studies/dvc.yaml and stop.")
    ] = False,
    force: o.Force = False,
) -> None:
    """Run studies through DVC, and write their tables from the MLflow runs."""
    require("pipeline", "dvc", "mlflow", "matplotlib")
    from grae3dmot.experiments.studies.run import run_studies

    for table in run_studies(
        studies or [], o.PARAMS, output, keep=keep or [], plan_only=plan_only, force=force
    ):
        print(table, flush=True)
