"""A table's `sensor` column: which rows are whose. Its tracks have `sensors` instead."""

import logging
from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import MAX_SENSORS, Boxes
from grae3dmot.core.errors import listing
from grae3dmot.core.names import fold
from grae3dmot.core.scene import Scene
from grae3dmot.formats.table.cells import BLANKS, Cells, is_text

log = logging.getLogger(__name__)


def read_sightings(cells: Cells, scenes: list[Scene], tracks: list[Boxes]) -> None:
    """Fill in the tracks' `sensor_bits` and their scenes' names for them, if the table has any."""
    if "sensors" not in cells.others or not is_text(cells.table["sensors"]):
        return
    codes, texts = replace(cells, names={"sensors": "sensors"}).texts("sensors")
    for scene, boxes in zip(scenes, tracks, strict=True):
        present, rows = np.unique(codes[boxes.sources], return_inverse=True)
        groups = [set(texts[code].split("+")) - {""} for code in present]
        names = scene.meta["track_sensors"] = sorted(set[str]().union(*groups))[:MAX_SENSORS]
        bits = [sum(1 << k for k, name in enumerate(names) if name in group) for group in groups]
        boxes.sensor_bits = np.array(bits, np.int64)[rows]


class SensorColumn:
    """Each row's sensor. The column itself is carried to the output like the user's others."""

    def __init__(self, cells: Cells, is_locked: np.ndarray) -> None:
        self._cells, self.title = cells, cells.names.get("sensor")
        self.names: list[str] = []
        self.codes = np.full(len(cells), -1)  # an index into `names`; -1 for a blank
        # Tracks are of all sensors at once.
        if self.title and ("track_id" not in cells or (cells.given_ids()[0][~is_locked] < 0).all()):
            codes, spellings = cells.texts("sensor")
            spellings = [" ".join(filter(None, map(_visible, s.split()))) for s in spellings]
            named = {fold(name): name for name in sorted(spellings, reverse=True)}
            indices = {name: index for index, name in enumerate(sorted(set(named) - set(BLANKS)))}
            self.names = [named[name] for name in indices]
            self.codes = np.array([indices.get(fold(s), -1) for s in spellings], np.int64)[codes]
            if self.names and is_locked.any():  # a person's frames are no detector's
                self.names += ["locked boxes"] * (len(self.names) > 1)
                self.codes[is_locked] = len(self.names) - 1
        cells.set_aside("sensor")

    def check_named(self, has_box: np.ndarray) -> None:
        """Refuse a box without a sensor among boxes with one. `has_box` is a (rows,) mask."""
        if self.names:
            self._refuse(has_box & (self.codes < 0), "the sensor is blank, but other rows name one")

    def split(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Give one sequence's rows by sensor. A row that names none is a frame of each."""
        codes = self.codes[rows]
        present, first = np.unique(codes[codes >= 0], return_index=True)
        if len(present) > MAX_SENSORS:
            row = rows[codes >= 0][np.sort(first)[MAX_SENSORS]]
            cause = f"{self.names[self.codes[row]]!r} is one sensor more than the {MAX_SENSORS} "
            self._refuse(np.arange(len(self.codes)) == row, cause + "that a sequence may have")
        return {self.names[k]: rows[(codes == k) | (codes < 0)] for k in present} or {"": rows}

    def say_found(self) -> None:
        """Log the sensors with their numbers of rows, in which a misspelt name stands out."""
        counts = np.bincount(self.codes[self.codes >= 0])
        found = (f"{name!r} ({count})" for name, count in zip(self.names, counts, strict=True))
        log.info("%s: sensors, with their rows: %s", self._cells.path, listing(found, MAX_SENSORS))

    def _refuse(self, bad: np.ndarray, cause: str) -> None:
        way_out = f"To track all rows as one sensor's, give --column {self.title}=other"
        self._cells.refuse(bad, f"{cause}. {way_out}")


def _visible(word: str) -> str:
    """Without such characters as the NUL that fixed-width exports leave."""
    return "".join(filter(str.isprintable, word))
