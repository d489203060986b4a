"""Writing the boxes that one format has read in any other, and saying what has no room there."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.errors import listing
from grae3dmot.core.scene import Scene
from grae3dmot.formats import conversion
from grae3dmot.formats.conversion import PARTS, parts_in
from grae3dmot.formats.interface import Adopter, Format
from grae3dmot.formats.source import Source

log = logging.getLogger(__name__)


@contextmanager
def adopting(target: Format, source: Source) -> Iterator[Adopter]:
    """Yield the function that readies each scene for `target`, and at the end say what it lost."""
    adopt, parts, columns, said = target.adopter(source), set[str](), set[str](), set[str]()

    def adopted(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
        parts.update(parts_in(scene, boxes) & target.lacks)
        columns.update(() if target.keeps_columns else scene.meta.get("other_columns", ()))
        if scene.meta.get("role") == "detections" and not target.is_tabular:  # so it has no ids
            parts.update(parts_in(scene, boxes) & {"locked"})
            boxes = boxes.with_(ids=np.full(len(boxes), -1), flags=boxes.flags & ~np.uint8(LOCKED))
        return adopt(scene, boxes)

    def is_news(record: logging.LogRecord) -> bool:
        """Each scene would repeat it."""
        is_new = record.getMessage() not in said
        said.add(record.getMessage())
        return is_new

    conversion.log.addFilter(is_news)
    try:
        yield adopted
    finally:
        conversion.log.removeFilter(is_news)
    lost = [text for part, text in PARTS.items() if part in parts]
    if lost := lost + [f"the columns {listing(sorted(columns), 20)}"] * bool(columns):
        log.warning("%s has no room for: %s", target.name, "; ".join(lost))
