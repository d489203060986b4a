"""The `grae` command."""

import atexit
import gc
import logging
import signal
import sys

import typer

from grae3dmot.cli import diagnose, evaluate, project, stages, tools, track, tune, view, weights
from grae3dmot.cli.terminal import prepare_streams
from grae3dmot.cli.unused import heeding
from grae3dmot.core.errors import GraeError, interruptible


def _app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


app = _app("Online 3D multi-object tracking: detector boxes in, tracks out.")
for command in (
    *(track.track, evaluate.evaluate, diagnose.diagnose, evaluate.compare, tune.tune, view.view),
    track.submit,
    *(tools.info, tools.benchmark, tools.simulate, project.use, project.report, project.ablations),
    *(weights.export, weights.convert),
):
    app.command()(heeding(command))

stage = _app("The pipeline's stages, as dvc.yaml runs them.")
stage.callback()(stages.before_any)
for step in (
    stages.link,
    stages.extract,
    stages.cache,
    stages.train,
    stages.judge,
    stages.track,
    stages.evaluate,
    stages.row,
):
    stage.command()(heeding(step, "stage "))
app.add_typer(stage, name="stage")


def _collect_rarely() -> None:
    """Imports and files make objects by the million, and hardly any of them is garbage."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # else Python searches them all again as it ends


def main() -> None:
    """Run the command line, and end with one line for a mistake of the user's."""
    _collect_rarely()
    prepare_streams()
    log = logging.getLogger("grae3dmot")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with interruptible():
            app(prog_name="grae")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except GraeError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
