"""The `grae` command."""

import codecs
import io
import logging
import signal
import sys

import typer

from grae3dmot.cli import convert, evaluate, project, review, stages, tools, track, tune, view
from grae3dmot.cli.options import heeding
from grae3dmot.core.errors import GraeError, interruptible
from grae3dmot.core.own_process import tune_process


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
    *(track.track, evaluate.evaluate, evaluate.diagnose, evaluate.compare, tune.tune, view.view),
    *(review.review, track.submit, tools.info, tools.benchmark, tools.simulate),
    *(project.use, project.report, project.ablations, tools.export, convert.convert),
):
    app.command()(command)

stage = _app("The pipeline's stages, as dvc.yaml runs them.")
stage.callback()(stages.before_any)
for step in (
    *(stages.link, stages.extract, stages.cache, stages.train, stages.judge),
    *(heeding(stages.track, "stage "), stages.evaluate, stages.row),
):
    stage.command()(step)
app.add_typer(stage, name="stage")


def _prepare_streams() -> None:
    """Make every character printable. The C locale says ASCII, but what reads it takes UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if codecs.lookup(stream.encoding).name == "ascii":
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")
            else:
                stream.reconfigure(errors="backslashreplace")


def main() -> None:
    """Run the command line, and end with one line for a mistake of the user's."""
    tune_process()
    _prepare_streams()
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
