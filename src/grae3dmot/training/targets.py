"""What the labels say about one stream's pairs of a track and a detection."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.compiled import kernel
from grae3dmot.core.spatial.geometry import as_complex

LABEL = np.dtype(
    [
        ("centre", complex),
        ("velocity", complex),
        ("z", float),
        ("sizes", float, 3),
        ("yaw", float),
        ("id", np.int64),
        ("class_id", np.int64),
        ("flags", np.int64),
    ]
)


def labels_of(boxes: Boxes) -> np.ndarray:
    """Lay labelled boxes out as (N,) rows of LABEL, which kernels can read."""
    labels, geometry = np.zeros(len(boxes), LABEL), boxes.geometry
    labels["centre"], labels["velocity"] = as_complex(geometry), as_complex(boxes.velocities)
    labels["z"], labels["sizes"], labels["yaw"] = geometry[:, 2], geometry[:, 3:6], geometry[:, 6]
    labels["id"], labels["class_id"], labels["flags"] = boxes.ids, boxes.classes, boxes.flags
    return labels


@kernel
def pair_targets(
    boxes: np.ndarray,
    tracks: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    class_weights: np.ndarray,
    by_object: bool,
) -> np.ndarray:
    """(E, 2): whether a pair's two boxes carry the same identity, and its weight.

    With `by_object`, pairs without any label are left out, since nothing says whether they are one
    thing: the affinity then means "the same, if real". And of several tracks on one object only the
    likeliest should take its detection, so that the others end and the id stays.
    """
    targets = np.zeros((len(track_rows), 2), np.float32)
    owners, claims = np.full(len(boxes), -1), np.full(len(boxes), -1.0)
    for pair in range(len(track_rows)):
        row = box_rows[pair]
        track, detected = tracks[track_rows[pair]], boxes[row].source
        if not by_object or max(track.last.source, detected) >= 0:
            targets[pair, 1] = class_weights[track.class_id]
        claim = track.confidence + 0.3 * track.was_likely
        if detected >= 0 and track.last.source == detected and claim > claims[row]:
            if by_object and owners[row] >= 0:
                targets[owners[row], 0] = 0
            targets[pair, 0], owners[row], claims[row] = 1, pair, claim if by_object else -1.0
    return targets
