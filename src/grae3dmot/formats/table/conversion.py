"""A table's boxes as they stand, be they detections, tracks or labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Role
from grae3dmot.formats.conversion import role_by_boxes
from grae3dmot.formats.interface import Contents
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.table import columns
from grae3dmot.formats.table.cells import read_cells
from grae3dmot.formats.table.columns import key
from grae3dmot.formats.table.covariances import read_covariances
from grae3dmot.formats.table.reader import Table, marked, read_table, stand_in_for
from grae3dmot.formats.table.sheet import packed
from grae3dmot.formats.unused import say_unused


def read_boxes(path: Path, source: Source) -> Contents:
    """Read all rows of a table, or of a file that stands in for one."""
    source = replace(source, may_be_tracks=True)
    role, table = _stand_in(path, source) if stand_in_for(path, source) else _real(path, source)
    provenance, cells = Provenance.load_beside(path), table.cells
    is_predicted = marked(cells, "predicted")
    # The writer makes these two anew.
    own = [name for name in cells.others if key(name) != "predicted" and name != cells.frame_name]
    if "timestamp" in cells and len(table.first_rows) == len(cells):
        has_own_times = cells["timestamp"].take(table.first_rows) != cells["timestamp"]
        say_unused(path, ["each box's own time"] * has_own_times, "replaced by its frame's")
    results, seen = [], trained_names(provenance)
    read_covariances(table)
    for scene in table.scenes.values():
        boxes, scene.detections = scene.detections, Boxes.of()
        if own:
            scene.extras["rows"] = packed(cells.table.select(own).take(boxes.sources))
            scene.meta["other_columns"] = own
        if is_predicted.any():
            boxes.sources = np.where(is_predicted[boxes.sources], -1, boxes.sources)
        if table.id_names:
            scene.meta["track_names"] = table.id_names
        results.append((scene, boxes))
    provenance.trained_on = [scene.key for scene, _ in results if scene.name in seen]
    return Contents(role, results, provenance)


def trained_names(provenance: Provenance) -> set[str]:
    """The sequences that the weights were trained on. A key's digest is that of the detections."""
    return {one.rpartition("/")[0].removeprefix("table/") for one in provenance.trained_on}


def _real(path: Path, source: Source) -> tuple[Role, Table]:
    cells = read_cells(path, source.settings, "tracks")
    title = key(cells.names.get("track_id", ""))
    # Beside scores, an `id` or `object_id` may well count the detections.
    has_ids = title.startswith("track") or title in columns.renaming(source.settings.columns)
    role: Role = "detections"
    if title and "score" not in cells and "predicted" not in map(key, cells.others):
        role = "labels"
    elif has_ids:
        ids, names = cells.texts("track_id")
        is_box = np.isfinite(cells.numbers("x")) if "x" in cells else True
        role = "detections" if (np.isin(names, ["", "-1"])[ids] & is_box).any() else "tracks"
    return role, read_table(path, source, role)


def _stand_in(path: Path, source: Source) -> tuple[Role, Table]:
    """Such a format refuses to read a file as tracks unless it has ids."""
    try:
        table = read_table(path, source, "tracks")
        role = role_by_boxes([scene.detections for scene in table.scenes.values()])
    except GraeError:
        role = "detections"
    return role, read_table(path, source, role) if role == "detections" else table
