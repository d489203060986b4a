"""The other tracks that claim the same place as a row."""

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.scalars import squared
from grae3dmot.tracking.engine.state import LENGTH, WIDTH
from grae3dmot.tracking.offline.lives import Rows, Tracks
from grae3dmot.tracking.offline.runs import Runs
from grae3dmot.tracking.offline.sightings import Sightings

# Each is the most among the neighbours. The first three pairs grow with the place that is shared.
NAMES = (
    *("own_class_worth", "other_class_worth"),
    *("own_class_lead", "other_class_lead"),  # in the track's mean rank
    *("own_class_score", "other_class_score"),  # its share of both tracks' mean scores
    "own_class_near",
)
_REACH_M = 6.0
_BOX = np.dtype(
    [
        *((name, complex) for name in ("centre", "heading")),
        *((name, np.int64) for name in ("frame", "class_id")),
        *((name, np.float32) for name in ("length", "width", "worth", "rank", "score")),
    ],
    align=True,
)


def neighbours_of(tracks: Tracks, rows: Rows, seen: Sightings) -> np.ndarray:
    """(N, NAMES). A neighbour counts less where it is not detected."""
    order = np.lexsort((rows.centres.real, rows.frames))
    owners, rows, boxes = Runs(tracks.lengths).tracks[order], rows[order], np.zeros(len(rows), _BOX)
    boxes["centre"], boxes["frame"] = rows.centres, rows.frames
    boxes["heading"], boxes["class_id"] = seen.headings[rows.sightings], tracks.classes[owners]
    boxes["length"], boxes["width"] = tracks.sizes[owners, LENGTH], tracks.sizes[owners, WIDTH]
    boxes["worth"] = tracks.worth[owners] * np.where(rows.detected, 1, 0.4)
    boxes["rank"] = tracks.ranks[owners] * np.where(rows.detected, 1, 0.6)
    boxes["score"] = tracks.scores[owners] * np.where(rows.detected, 1, 0.6)
    return _neighbours(boxes, order)


@kernel
def _neighbours(boxes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`boxes` are sorted by frame and then x, and `rows` says where each one's result goes."""
    found = np.zeros((len(boxes), len(NAMES)), np.float32)
    for place, box in enumerate(boxes):
        out = found[rows[place]]
        for direction, end in ((1, len(boxes)), (-1, -1)):
            for other_place in range(place + direction, end, direction):
                other = boxes[other_place]
                offset = other.centre - box.centre
                if other.frame != box.frame or abs(offset.real) > _REACH_M:
                    break
                if squared(offset) > _REACH_M**2:
                    continue
                local, foreign = offset * box.heading.conjugate(), other.class_id != box.class_id
                shared = max(1 - 1.5 * abs(local.real) / (box.length + other.length), 0.0)
                shared *= max(1 - 1.5 * abs(local.imag) / (box.width + other.width), 0.0)
                values = (
                    4 * shared * other.worth,
                    8 * shared * (other.rank - box.rank + 0.2),
                    3 * min(3 * shared, 1.0) * other.score / (other.score + box.score + 1e-9),
                )
                for pair, value in enumerate(values):
                    out[2 * pair + foreign] = max(out[2 * pair + foreign], value)
                out[6] = max(out[6], 3 * other.worth * (not foreign) / (1 + squared(offset) / 2))
    return found
