"""A table of frames, with their names, times and poses. It needs no boxes, and any are ignored."""

from pathlib import Path

import pyarrow as pa

from grae3dmot.core.scene import Scene
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.cells import read_cells
from grae3dmot.formats.table.columns import BOX, EGO, TIME
from grae3dmot.formats.table.reader import table_of


def read_frames(path: Path, settings: ReadSettings) -> list[Scene]:
    """Return a scene without boxes for each of the table's sequences."""
    cells = read_cells(path, settings, "detections", may_be_tracks=True)
    cells.set_aside(*cells.names.keys() - {"sequence", "sensor", *TIME, *EGO})
    for name in ("class", "score", *BOX):
        cells.names[name] = f"no {name}"
        cells.table = cells.table.append_column(f"no {name}", pa.nulls(len(cells), pa.float64()))
    return list(table_of(cells, Source(settings=settings), "detections").scenes.values())
