"""Mistakes that the numbers give away in a benchmark's files, whose units and frames are fixed."""

from typing import NoReturn

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.plausibility import in_degrees, telling, too_large

FEWEST_BOXES = 3  # fewer can be odd by chance
SENSOR_RANGE_M = 250.0


def refuse(place: object, cause: str) -> NoReturn:
    """Raise the error for a mistake of unit or frame, with the way to turn the check off."""
    raise GraeError(f"{place}: {cause}. Correct the file or, if it is right, give --no-check-units")


def telling_boxes(boxes: Boxes, rows: np.ndarray | None = None) -> Boxes:
    """The boxes to judge by, of all or of these rows. Broken ones are reported by their row."""
    rows = np.arange(len(boxes)) if rows is None else rows
    boxes = boxes[rows[telling(boxes.scores[rows])]]
    is_finite, is_sized = np.isfinite(boxes.geometry), boxes.geometry[:, 3:6] > 0
    if is_finite.all() and is_sized.all():  # far quicker to tell than row by row
        return boxes
    return boxes[is_finite.all(1) & is_sized.all(1)]


def check_shapes(boxes: Boxes, car: int, place: object, size_order: str) -> None:
    """Refuse `telling_boxes` in other units, or whose `car`s have their sizes in another order."""
    if len(boxes) < FEWEST_BOXES:
        return
    if too_large(boxes.geometry):
        refuse(place, "most boxes are larger than any vehicle; the unit must be metres")
    if in_degrees(boxes.geometry[:, 6]):
        refuse(place, "the headings look like degrees; they must be radians")
    length, width, height = boxes.geometry[boxes.classes == car, 3:6].T
    for other, word in ((width, "wider"), (height, "taller")):
        if len(length) >= FEWEST_BOXES and np.mean(other > 1.3 * length) > 0.75:
            refuse(place, f"the cars are {word} than long; sizes must be {size_order}")


def check_range(offsets: np.ndarray, place: object, frame: str) -> None:
    """Refuse boxes whose (N, 2) offsets from the ego are nearly all beyond any sensor's range."""
    distances = np.hypot(*offsets.T)
    if len(distances) >= FEWEST_BOXES and np.mean(distances > SENSOR_RANGE_M) > 0.9:
        refuse(place, f"the boxes lie {np.median(distances):.0f} m from the ego, so not in {frame}")
