"""Tracks that pass exactly through a person's keyframes, and follow the detections between them.

The recording is first tracked without the keyframes. The rows of those tracks that lie on a
keyframed object are its guides: they bend the straight line from one keyframe to the next.
"""

from typing import NamedTuple

import numpy as np

from grae3dmot.core.boxes import IGNORED, LOCKED, Boxes
from grae3dmot.core.spatial.geometry import as_complex, as_xy, wrap
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.tracking.offline.smoother import (
    ACCELERATION,
    POSITION,
    VELOCITY,
    Penalties,
    derivative,
    differences,
    smoothed,
)
from grae3dmot.tracking.offline.spans import Spans

_REACH_M, _DELETED_REACH_M = 2.0, 0.5  # of a guide; a deleted track may lie beside a true one
_SAME_M = 0.01  # a row this near is the very one that the person saw
# The smoother's weights for each second, from a search on the training drives. A guide's falls with
# the square of their usual drift between two keyframes, and the other two with the speed.
_GUIDE_WEIGHT, _TAUTNESS, _STIFFNESS, _KEYFRAME_WEIGHT = 0.03, 0.3, 1.0, 1e7
_LEAST_ERROR_M, _STILL_MPS, _MOVING_MPS = 0.02, 0.12, 3.0
_TURN_ERRORS = 6.0  # a detour of so many such errors doubles the weight
_BETWEEN_SCORE = 0.9  # about the share of such rows that are on a label


class Lives(NamedTuple):
    """A row for each frame from an object's first keyframe to its last, object by object."""

    spans: Spans
    boxes: Boxes  # on the straight line; only the keyframes are LOCKED
    times_s: np.ndarray
    before: np.ndarray  # the rows of the keyframes on either side, which for a keyframe are its own
    after: np.ndarray

    def between(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (N, *) values from those at the keyframes."""
        now, start = self.times_s, values[self.before]
        share = (now - now[self.before]) / np.maximum(now[self.after] - now[self.before], 1e-9)
        return start + ((values[self.after] - start).T * share).T


def lives_of(keyframes: Boxes, times_s: np.ndarray) -> Lives:
    """Join each id's keyframes by straight lines."""
    keys = keyframes[np.lexsort((keyframes.frames, keyframes.ids))]
    own = Spans(np.unique(keys.ids, return_counts=True)[1])
    first = keys.frames[own.first]
    spans = Spans(keys.frames[own.last] - first + 1)
    frames = first[spans.tracks] + spans.steps()
    rows = np.full(len(frames), -1)
    rows[(spans.first - first)[own.tracks] + keys.frames] = np.arange(len(keys))
    is_key, (before, after) = rows >= 0, spans.nearest(rows >= 0)
    boxes = keys[rows[before]].with_(frames=frames, scores=np.where(is_key, 1.0, _BETWEEN_SCORE))
    boxes.flags[~is_key] &= IGNORED
    boxes.sources[~is_key] = -1
    lives, unwrapped = Lives(spans, boxes, times_s[frames], before, after), boxes.geometry.copy()
    unwrapped[:, 6] = np.unwrap(unwrapped[:, 6])
    boxes.geometry += lives.between(unwrapped) - unwrapped
    return lives


def guided(lives: Lives, tracks: Boxes) -> tuple[Boxes, np.ndarray]:
    """Give the lives' boxes as `tracks` guide them, and each one's guide among those, or -1."""
    boxes, is_key = lives.boxes, lives.boxes.flagged(LOCKED)
    guides, straight = np.full(len(boxes), -1), as_complex(boxes.geometry)
    guides[is_key] = _nearest(boxes[is_key], tracks, np.zeros((is_key.sum(), 0)))
    ids = np.append(tracks.ids, -1)[guides]
    ids = np.column_stack([ids[lives.before], ids[lives.after]])
    # A track that passes the keyframes on both sides is followed wherever it goes.
    own = _rows_of(tracks, ids[:, 0], boxes.frames)
    is_known = is_key | ((ids[:, 0] == ids[:, 1]) & (own >= 0))
    guides[is_known] = own[is_known]
    path, bias = _bent(lives, straight, as_complex(tracks.geometry), guides, tracks.scores)
    expected = boxes.with_(geometry=np.column_stack([as_xy(path - bias), boxes.geometry[:, 2:]]))
    free = np.setdiff1d(np.arange(len(tracks)), guides)
    found = _nearest(expected[~is_known], tracks[free], ids[~is_known])
    guides[~is_known] = np.append(free, -1)[found]

    path, _ = _bent(lives, straight, as_complex(tracks.geometry), guides, tracks.scores)
    geometry, guide = boxes.geometry.copy(), Boxes.concatenate([tracks, Boxes.of([0] * 7)])[guides]
    # A guide's front may be its back, so only its axis counts.
    offsets = (
        guide.geometry[:, 2] - geometry[:, 2],
        wrap(guide.geometry[:, 6] - geometry[:, 6], np.pi),
    )
    rows = np.where(guides >= 0, np.arange(len(boxes)), -1)
    attitude, _ = _bent(lives, 0 * path, offsets[0] + 1j * offsets[1], rows, guide.scores)
    geometry[:, :2] = as_xy(path)
    geometry[:, 2] += attitude.real
    geometry[~is_key, 6] = wrap(geometry[:, 6] + attitude.imag)[~is_key]
    velocities = as_xy(_derivative(lives, path, VELOCITY))
    is_lone = (lives.spans.lengths == 1)[lives.spans.tracks] & (guides >= 0)
    velocities[is_lone] = guide.velocities[is_lone]
    sources = np.where((boxes.sources < 0) & (guides >= 0), guide.sources, boxes.sources)
    changed = {"geometry": geometry, "velocities": velocities, "sources": sources}
    return boxes.with_(**changed, sensor_bits=guide.sensor_bits), guides


def _nearest(boxes: Boxes, tracks: Boxes, favoured: np.ndarray) -> np.ndarray:
    """Match boxes to rows of `tracks`, or -1. Each box prefers its row of `favoured` ids."""
    i, j, distance = pairs_within(boxes.xy, boxes.frames, tracks.xy, tracks.frames, _REACH_M)
    gains = (_REACH_M - distance) * (0.5 + tracks.scores[j]) + 10 * (distance < _SAME_M)
    gains += (favoured[i] == tracks.ids[j, None]).sum(1)
    gains *= ~boxes.flagged(IGNORED)[i] | (distance < _DELETED_REACH_M)
    heights = (boxes.geometry[i, 5] + tracks.geometry[j, 5]) / 2
    gains /= 1 + ((boxes.geometry[i, 2] - tracks.geometry[j, 2]) / heights) ** 2
    chosen, rows = best_matching(i, j, gains), np.full(len(boxes), -1)
    rows[i[chosen]] = j[chosen]
    return rows


def _rows_of(tracks: Boxes, ids: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Find the row of `tracks` with each id and frame, or -1."""
    keys = tracks.ids + 1j * tracks.frames
    order = np.argsort(keys)
    rows = np.append(order, -1)[np.searchsorted(keys[order], ids + 1j * frames)]
    return np.where(np.append(keys, np.nan)[rows] == ids + 1j * frames, rows, -1)


def _bent(
    lives: Lives, straight: np.ndarray, places: np.ndarray, guides: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth a complex path through the keyframes, near the `places` of its guides.

    A guide's error lasts, so its `bias` at the keyframes, which is given too, is taken out.
    """
    is_key, is_guided = lives.boxes.flagged(LOCKED), guides >= 0
    offsets = (np.append(places, 0)[guides] - straight) * is_guided
    bias, inside = (
        lives.between(-offsets),
        ~is_key & is_guided[lives.before] & is_guided[lives.after],
    )
    drifts = abs(offsets[lives.after] - offsets[lives.before])[inside]
    error_m = _LEAST_ERROR_M + (np.median(drifts) if len(drifts) else _REACH_M / 4)
    trust = is_guided * np.append(scores, 0)[guides] * _GUIDE_WEIGHT / error_m**2
    # Where the guides leave the line by far more than they err, the object has truly turned.
    detours = np.zeros(len(guides))
    np.maximum.at(detours, lives.before, abs(offsets + bias) * inside * is_guided)
    trust *= 1 + (detours[lives.before] / (_TURN_ERRORS * error_m)).clip(max=5) ** 4
    speeds = abs(_derivative(lives, as_complex(lives.boxes.geometry), VELOCITY))
    calm = 1 / (_STILL_MPS + speeds.clip(max=_MOVING_MPS)) ** 2
    stencils = differences(lives.spans, lives.times_s)
    steps_s = 1 / abs(stencils[:, VELOCITY]).sum(1).clip(1.0)
    weights = np.column_stack([trust, _TAUTNESS * calm, _STIFFNESS * calm]) * steps_s[:, None]
    weights[is_key, 0] = _KEYFRAME_WEIGHT
    bend = _derivative(lives, straight, ACCELERATION)
    penalties = Penalties(
        np.array([POSITION, VELOCITY, ACCELERATION]),
        np.ones((len(straight), 3), complex),
        np.column_stack([offsets + bias, 0 * bend, -bend]),
        weights[..., None].repeat(2, -1),
    )
    return straight + smoothed(penalties, stencils) * ~is_key, bias


def _derivative(lives: Lives, path: np.ndarray, order: int) -> np.ndarray:
    """It is taken of offsets, since map coordinates would cost precision."""
    offsets = path - path[lives.spans.first][lives.spans.tracks]
    return derivative(offsets, differences(lives.spans, lives.times_s), order)
