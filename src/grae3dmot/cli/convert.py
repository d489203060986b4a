"""`grae convert`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import GraeError

if TYPE_CHECKING:
    from grae3dmot.jobs.convert import Converted

log = logging.getLogger(__name__)


@o.reads
def convert(
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="The new file: for many, a folder.")
    ],
    boxes: Annotated[
        list[str] | None,
        Argument(
            metavar="[INPUT]...",
            help="Detections, tracks, labels or weights; or many files of boxes, as a folder or "
            "a pattern. [default: the labels of --split]",
        ),
    ] = None,
    to: o.To = None,
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    poses: o.Poses = None,
    force: o.Force = False,
    **reading: Any,
) -> None:
    """Write boxes in another format, or weights in today's, which runs without torch."""
    if not boxes or ".safetensors" not in (Path(boxes[0]).suffix, Path(output).suffix):
        from grae3dmot.jobs.convert import convert as job

        return o.run(job, locals(), _show)
    from grae3dmot.jobs import models

    stated = (one for one in reading.values() if one not in (None, {}, []))
    if any((*boxes[1:], to, dataset, root, split, poses)) or list(stated):
        raise GraeError("weights are converted one file at a time, with only --output and --force")
    return models.convert(boxes[0], Path(output), force)


def _show(done: "Converted", failed: int) -> None:
    many = f"{done.files} files, {failed} failed; " * (done.files + failed > 1)
    log.info(
        "%s: %s%s %s in %d frames; %d rows%s%s",
        *(done.path, many, done.format, done.role, done.frames, done.rows),
        f", {done.predictions} of them predictions" * bool(done.predictions),
        f"; {done.left_out} left out" * bool(done.left_out),
    )
