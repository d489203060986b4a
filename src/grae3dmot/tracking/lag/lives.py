"""Each track's life within a window, with a row at the due frame even if it is born after that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.tracking.engine.state import LENGTH, TRACK, typed
from grae3dmot.tracking.offline.lives import LEAST_WEIGHT, first_paths
from grae3dmot.tracking.offline.spans import Spans

_HOPELESS = 0.1  # an undetected track is left out if its confidence never reaches this
_PRIOR_WEIGHT = 0.5  # of the filter's centre, where a life in the window starts with a miss

# One track in one frame.
MOMENT = np.dtype(
    [
        ("row", np.int64),  # in the window's tracks; before its birth, the track's first
        ("time_s", float),  # from the due frame
        ("detected", np.bool_),
        ("centre", complex),  # these three are what the smoother is asked for
        ("weight", float),
        ("hint", complex),
    ],
    align=True,
)
# One track in the window.
LIFE = np.dtype(
    [
        # Rows of MOMENT, which reach from the first detection to the last, and to the due frame.
        ("first", np.int64),
        ("due", np.int64),
        ("stop", np.int64),
        ("newest", np.int64),  # the row in the window's tracks that knows most of its box
        ("last_confidence", float),  # at the window's end; 0 if the track has ended
        ("is_born", np.bool_),  # by the due frame
        ("length_m", float),
    ],
    align=True,
)


class Snapshot(NamedTuple):
    """The engine's tables after one frame. It never changes them again, so these are no copies."""

    time_s: float
    tracks: np.ndarray
    stream: np.ndarray
    histogram: np.ndarray
    given: np.ndarray  # the frame's boxes


class Lives(NamedTuple):
    """The tracks that may be output in the due frame, by rising id."""

    lives: np.ndarray  # (T,) of LIFE
    moments: np.ndarray  # (N,) of MOMENT
    centres: np.ndarray  # (N,) the first paths
    velocities: np.ndarray
    tracks: np.ndarray  # of TRACK: all frames' tables, one after the other
    times_s: np.ndarray  # (F,) of the frames, from the due one


def lives_in(frames: Sequence[Snapshot], due: int) -> Lives | None:
    """Follow the tracks of frame number `due` and the later ones; None if there are none."""
    tracks = typed(bytearray().join([frame.tracks.tobytes() for frame in frames]), TRACK)
    bounds = np.cumsum([0, *(len(frame.tracks) for frame in frames)])
    times_s = np.array([frame.time_s - frames[due].time_s for frame in frames])
    found = _followed(tracks, bounds, times_s, due)
    lives, moments = typed(found[0], LIFE), typed(found[1], MOMENT)
    if not len(lives):
        return None
    asked = moments["time_s"], moments["centre"], moments["weight"], moments["hint"]
    paths = first_paths(Spans(lives["stop"] - lives["first"]), *asked, lives["length_m"])
    return Lives(lives, moments, *paths, tracks, times_s)


@kernel
def _followed(
    tracks: np.ndarray, bounds: np.ndarray, times_s: np.ndarray, due: int
) -> tuple[np.ndarray, np.ndarray]:
    table = _rows_by_frame(tracks, bounds, due)
    lives, moments, count, stop = np.zeros(len(table), LIFE), np.zeros(table.size, MOMENT), 0, 0
    for rows in table:
        first, last, birth, best = due, due, -1, 0.0
        for frame, row in enumerate(rows):
            if row >= 0 and tracks[row].detection >= 0:
                first, last = min(first, frame), max(last, frame)
            if row >= 0 and frame >= due:
                best = max(best, tracks[row].confidence, tracks[row].seen_confidence)
                birth = row if birth < 0 else birth
        if best < _HOPELESS and (rows[due] < 0 or tracks[birth].detection < 0):
            continue
        life, newest = lives[count], tracks[rows[last]]
        life.first, life.due, life.stop = stop, stop + due - first, stop + last - first + 1
        life.newest, life.is_born, life.length_m = rows[last], rows[due] >= 0, newest.sizes[LENGTH]
        life.last_confidence = tracks[rows[-1]].confidence if rows[-1] >= 0 else 0.0
        for frame in range(first, last + 1):
            moment = moments[stop + frame - first]
            moment.row, moment.time_s = rows[frame] if rows[frame] >= 0 else birth, times_s[frame]
            track, moment.hint = tracks[moment.row], newest.velocity
            moment.detected = rows[frame] >= 0 and track.detection >= 0
            moment.centre = track.last.centre if moment.detected else track.centre
            if moment.detected:
                moment.weight = LEAST_WEIGHT + track.confidence * (0.1 + track.last.strength)
            elif frame == first and life.is_born:
                moment.weight = _PRIOR_WEIGHT / (1 + track.unseen_s**2)
        count, stop = count + 1, life.stop
    return lives[:count], moments[:stop]


@step
def _rows_by_frame(tracks: np.ndarray, bounds: np.ndarray, due: int) -> np.ndarray:
    """Give each track's row in each frame, or -1, as (T, F). A frame's ids rise."""
    ids, count = np.full(len(tracks) + 1, -1), 0
    for track in tracks[bounds[due] :]:
        if track.id > ids[count - 1]:
            ids[count], count = track.id, count + 1
    table = np.full((count, len(bounds) - 1), -1)
    for frame in range(len(bounds) - 1):
        place = 0
        for row in range(bounds[frame], bounds[frame + 1]):
            while place < count and ids[place] < tracks[row].id:
                place += 1
            if ids[place] == tracks[row].id:
                table[place, frame] = row
    return table
