"""Columns that a reader has put together, for the table's checks and conventions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from grae3dmot.core.scene import Role
from grae3dmot.formats.source import Source
from grae3dmot.formats.table.cells import Cells
from grae3dmot.formats.table.columns import identify
from grae3dmot.formats.table.reader import Table, table_of

_STATED = {"length_unit": "m", "size_unit": "m", "angle_unit": "rad", "axes": "z-up"}


@dataclass
class PlacedCells(Cells):
    """Cells whose rows are no rows of the file."""

    describe: Callable[[int], str] = str

    def place(self, row: int) -> str:
        """Name the file, and the place in it that a row stands for."""
        return f"{self.path}: {self.describe(row)}"


def cells_of(path: Path, columns: pa.Table, describe: Callable[[int], str]) -> PlacedCells:
    """Find our columns by their usual names."""
    found = {ours: fits[0] for ours, fits in identify(columns.column_names, {}).items()}
    names = {ours: theirs for ours, (theirs, _) in found.items()}
    units = {ours: column.unit for ours, (_, column) in found.items() if column.unit}
    cells = PlacedCells(path, columns, None, names, units, names.get("frame_name"), describe)
    cells.set_aside("frame_name")
    return cells


def in_standard_units(cells: Cells, source: Source, role: Role, in_world: bool = False) -> Table:
    """Check the cells, whose units and axes their format fixes, whatever the options say."""
    if role != "detections":
        cells.set_aside("sensor")
    elif not source.may_be_tracks:
        cells.set_aside("track_id")
    fixed = {"time_unit": "s", "frame_rate": None, "box_frame": "world" if in_world else "ego"}
    settings = source.settings.model_copy(update=_STATED | fixed | {"ego_angle_unit": "rad"})
    return table_of(cells, replace(source, settings=settings), role)
