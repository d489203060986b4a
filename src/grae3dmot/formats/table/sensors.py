"""A table's `sensor` column: whose rows are whose, and their frames on one clock."""

from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import MAX_SENSORS, Boxes
from grae3dmot.core.names import fold
from grae3dmot.core.scene import MIN_STEP_S, Scene
from grae3dmot.formats.table.cells import BLANKS, Cells


class SensorColumn:
    """Each row's sensor. The column itself is carried to the output like the user's others."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._title = cells, cells.names.get("sensor")
        self.names: list[str] = []
        self.codes = np.full(len(cells), -1)  # an index into `names`; -1 for a blank
        if self._title and "track_id" not in cells:  # tracks are of all sensors at once
            codes, spellings = cells.texts("sensor")
            named = {fold(name): name for name in sorted(spellings, reverse=True)}
            indices = {name: index for index, name in enumerate(sorted(set(named) - set(BLANKS)))}
            self.names = [named[name] for name in indices]
            self.codes = np.array([indices.get(fold(s), -1) for s in spellings], np.int64)[codes]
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

    def _refuse(self, bad: np.ndarray, cause: str) -> None:
        way_out = f"To track all rows as one sensor's, give --column {self._title}=other"
        self._cells.refuse(bad, f"{cause}. {way_out}")


def on_one_clock(sensors: dict[str, Scene]) -> Scene:
    """Join the scenes of one sequence's sensors. Frames less than 1 ms apart become one."""
    parts = list(sensors.values())
    times = np.concatenate([part.timestamps_us for part in parts])
    order, earliest = np.argsort(times, kind="stable"), list[int]()
    for index in order.tolist():
        if not earliest or times[index] - times[earliest[-1]] >= MIN_STEP_S * 1e6:
            earliest.append(index)
    scene = replace(parts[0], timestamps_us=times[earliest], sensor_names=list(sensors))
    scene.meta = {"broken": sum(part.meta["broken"] for part in parts)}
    scene.extras = {
        "first_rows": np.concatenate([part.extras["first_rows"] for part in parts])[earliest],
        "sensor_frames": np.zeros(len(scene), np.int64),
    }
    if scene.poses is not None:
        scene.poses = np.concatenate([p.poses for p in parts if p.poses is not None])[earliest]
    frames, boxes = np.searchsorted(scene.timestamps_us, times, "right") - 1, []
    ends = np.cumsum([len(part) for part in parts])
    for index, (part, own) in enumerate(zip(parts, np.split(frames, ends[:-1]), strict=True)):
        scene.extras["sensor_frames"][own] |= 1 << index
        bits = np.full(len(part.detections), 1 << index)
        boxes.append(part.detections.with_(frames=own[part.detections.frames], sensor_bits=bits))
    scene.detections = Boxes.concatenate(boxes).in_frame_order()
    if "frame_numbers" in parts[0].extras:  # they hold only if all sensors count alike
        numbers = np.concatenate([part.extras["frame_numbers"] for part in parts])
        shared = numbers[earliest]
        if (numbers == shared[frames]).all() and (np.diff(shared) > 0).all():
            scene.extras["frame_numbers"] = shared
    return scene
