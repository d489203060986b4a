"""`grae stage`: the commands that dvc.yaml runs."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.track import tally_text
from grae3dmot.core.errors import require

if TYPE_CHECKING:
    from grae3dmot.experiments.params import Parameters

log = logging.getLogger(__name__)
Name = Annotated[str, Argument(help="A key of the parameters' data section.")]


def before_any() -> None:
    """Switch to the code that DVC watches, if this command runs on another copy."""
    from grae3dmot.experiments.own_code import enter_project

    enter_project()


def _load(params: Path, name: str | None) -> "Parameters":
    from grae3dmot.experiments.params import load

    return load(params, name)


def _checked(params: Path) -> "Parameters":
    from grae3dmot.core.io.files import read_yaml
    from grae3dmot.experiments.params import check, own_values

    return check(own_values(read_yaml(params), str(params), None), str(params))


def link(name: Name, params: o.Params = o.PARAMS) -> None:
    """Link the files that the parameters name, so that DVC watches them."""
    from grae3dmot.experiments.stages.link import link

    link(_checked(params), name)


def extract(name: Name, params: o.Params = o.PARAMS) -> None:
    """Turn native files into scenes in our one convention."""
    from grae3dmot.experiments.data_settings import load_data
    from grae3dmot.experiments.stages.extract import extract

    extract(load_data(params), name)


def cache(name: Name, params: o.Params = o.PARAMS) -> None:
    """Filter the training scenes, and add their identities."""
    from grae3dmot.experiments.stages.cache import cache

    cache(_checked(params), name)


def train(
    name: Name,
    params: o.Params = o.PARAMS,
    output: Annotated[Path | None, Option(help="[default: outputs/NAME/model]")] = None,
    force: o.Force = False,
) -> None:
    """Train on the graph cache, going on from the last checkpoint of an equal run."""
    require("train", "lightning", "mlflow")
    from grae3dmot.experiments.stages.train import train

    train(_load(params, None), name, output, force)


def judge(
    name: Name,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            help="The trackers that make its examples, in turn. [default: refiner.NAME.models]",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="[default: outputs/NAME/refiner.safetensors]")
    ] = None,
    lag: Annotated[
        bool, Option("--lag", help="Train the reviser of a delay, into reviser.safetensors.")
    ] = False,
    params: o.Params = o.PARAMS,
    force: o.Force = False,
) -> None:
    """Train the offline mode's refiner on the graph cache."""
    require("train", "lightning")
    from grae3dmot.experiments.stages.judge import judge

    judge(_load(params, None), name, models or [], output, force, lag)


def track(
    name: Name,
    params: o.Params = o.PARAMS,
    weights: Annotated[Path | None, Option(help="Run only the model in this folder.")] = None,
    baseline: Annotated[str | None, Option(help="Run only this baseline.")] = None,
    output: Annotated[Path | None, Option(help="[default: outputs/NAME/tracks]")] = None,
    force: o.Force = False,
) -> None:
    """Track the evaluation split with the trained model and the baselines."""
    from grae3dmot.experiments.stages.track import track

    for tally in track(
        _load(params, name),
        name,
        model_folder=weights,
        baseline=baseline,
        target=output,
        force=force,
    ):
        log.info("%s", tally_text(tally, "min_output_score: 0"))


def evaluate(name: Name, params: o.Params = o.PARAMS) -> None:
    """Score each tracker, and log it to MLflow."""
    from grae3dmot.experiments.stages.evaluate import evaluate

    evaluate(_load(params, name), name)


def row(description: Path, output: Path, force: o.Force = False) -> None:
    """Score one row of a study, set it against the reference, and log it."""
    from grae3dmot.experiments.stages.row import row

    row(description, output, force)
