"""How sure a table's tracks are of their places, from the columns that --details writes."""

from dataclasses import replace

import numpy as np

from grae3dmot.core.details import turned_covariances
from grae3dmot.core.errors import GraeError
from grae3dmot.core.spatial.geometry import yaw_of
from grae3dmot.formats.table.columns import key
from grae3dmot.formats.table.reader import Table


def read_covariances(table: Table) -> None:
    """Give the scenes their `place_covariances`, if the table has such columns of numbers."""
    conventions = table.conventions
    # Their axes that are our x and y, and the product of those two's signs.
    x, y, sign = ("z", "x", -1) if conventions.camera else ("x", "y", 1)
    pairs = (x, x), sorted((x, y)), (y, y)
    names = [f"cov_{a}_{b}" for a, b in pairs]
    theirs = {key(name): name for name in table.cells.others}
    if not set(names) <= set(theirs):
        return
    try:
        values = replace(table.cells, names=theirs).stack(*names)
    except GraeError:  # they are the user's own, which need not be numbers
        return
    values *= [conventions.scales[a] * conventions.scales[b] for a, b in pairs]
    for scene in table.scenes.values():
        boxes, (xx, xy, yy) = scene.detections, values[scene.detections.sources].T
        full = np.zeros((len(boxes), 4, 4))
        full[:, 0, 0], full[:, 0, 1], full[:, 1, 0], full[:, 1, 1] = xx, sign * xy, sign * xy, yy
        if scene.poses is not None and conventions.in_ego_frame:
            full = turned_covariances(full, yaw_of(scene.poses)[boxes.frames])
        entries = full[:, 0, 0], full[:, 0, 1], full[:, 1, 1]
        times_us = scene.timestamps_us[boxes.frames]
        scene.extras["place_covariances"] = np.column_stack([times_us, boxes.ids, *entries])
