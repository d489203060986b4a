"""`grae export` and `grae convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.cli.writing import Force


def export(
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file.", readable=False)],
    model: o.Model = None,
    force: Force = False,
) -> None:
    """Write a model's network as a standard ONNX file."""
    from grae3dmot.jobs import weights_files

    weights_files.export(model or "default", output, force)


def convert(
    weights: Annotated[str, Argument(help="A weights file of an earlier release.")],
    output: Annotated[Path, Option("--output", "-o", help="The new file.", readable=False)],
    force: Force = False,
) -> None:
    """Write weights in today's format, which runs without torch."""
    from grae3dmot.jobs import weights_files

    weights_files.convert(weights, output, force)
