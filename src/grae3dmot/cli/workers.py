"""The options that spread a command's work."""

from typing import Annotated

from typer import Option

Jobs = Annotated[int, Option(min=1, max=1024, help="Worker processes on this machine.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers instead.")
]
