"""How well matched rows give their heading and motion, as docs/reference/metrics.md defines.

VNE, VAE, VIR, VSE and VDE are the motion metrics of MCTrack (Wang et al., 2024).
"""

from typing import Any

import numpy as np

from grae3dmot.core.boxes import IGNORED, MAX_SPEED_MPS, NO_POINTS, Boxes
from grae3dmot.core.label_motion import label_velocities
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, wrap
from grae3dmot.evaluation.metrics import hota
from grae3dmot.evaluation.metrics.groups import end_to_end
from grae3dmot.evaluation.report import labels_of

UNITS = {
    "heading_error": "deg",
    "backwards": "%",
    "jitter": "m",
    "vne": "m/s",
    "vae": "deg",
    "vir": "%",
    "vse": "m/s",
    "vde": "s",
}
MOVING_MPS = 1.0
_WINDOW, _ORDER = 15, 3  # of the Savitzky-Golay filter
_LONGEST_LAG_S = 2.0
_FEWEST_LAG_ROWS = 10


def motion_scores(scenes: list[Scene], tracks: list[Boxes]) -> dict[str, Any]:
    """The figures of UNITS and the number of rows `matched`, overall and `by_class`.

    A figure is NaN where nothing measures it, as for tracks without velocities.
    """
    return motion_figures(motion_sums(scenes, tracks), scenes[0].class_names)


def motion_figures(sums: np.ndarray, class_names: list[str]) -> dict[str, Any]:
    """Turn added `motion_sums` into the means that `motion_scores` gives."""

    def figures(own: np.ndarray) -> dict[str, Any]:
        totals, counts = own.T
        means = totals / np.where(counts > 0, counts, np.nan)
        named = dict(zip(UNITS, means.tolist(), strict=True))
        # `heading_flips` is an older name for `backwards`, which scripts and stored scores have.
        first = {"heading_error": named["heading_error"], "heading_flips": named["backwards"]}
        return {"matched": int(counts[0])} | first | named

    by_class = dict(zip(class_names, map(figures, sums), strict=True))
    return figures(sums.sum(0)) | {"by_class": by_class}


def motion_sums(scenes: list[Scene], tracks: list[Boxes]) -> np.ndarray:
    """(classes, UNITS, 2): each figure's total and count, which can be added over scenes."""
    class_count = len(scenes[0].class_names)
    times_s = np.concatenate([scene.times_s for scene in scenes])
    labels = end_to_end(scenes, list(map(labels_of, scenes)))
    labels = labels[np.lexsort((labels.frames, labels.ids))]
    # Waymo's rows at times without labels lie past their scene's last frame.
    timed = (boxes[boxes.frames < len(scene)] for scene, boxes in zip(scenes, tracks, strict=True))
    rows = end_to_end(scenes, list(map(_with_given_velocities, timed)))
    label, row = hota.matches(labels, rows, class_count)
    kept = np.flatnonzero(~labels.flagged(NO_POINTS | IGNORED)[label])
    kept = kept[np.lexsort((rows.frames[row[kept]], rows.ids[row[kept]]))]
    errors = _errors(labels, label[kept], rows[row[kept]], times_s)
    sums = np.zeros((class_count, len(UNITS), 2))
    for index, name in enumerate(UNITS):
        known = ~np.isnan(errors[name])
        classes = labels.classes[label[kept]][known]
        sums[:, index, 0] = np.bincount(classes, errors[name][known], class_count)
        sums[:, index, 1] = np.bincount(classes, minlength=class_count)
    return sums


def _with_given_velocities(rows: Boxes) -> Boxes:
    """Where a format demands velocities, a tracker that has none writes zeros."""
    sound = (abs(rows.velocities) <= MAX_SPEED_MPS).all(1, keepdims=True)
    given = np.where(sound, rows.velocities, 0).any()
    return rows.with_(velocities=np.where(sound & given, rows.velocities, np.nan))


def _errors(
    labels: Boxes, label: np.ndarray, rows: Boxes, times_s: np.ndarray
) -> dict[str, np.ndarray]:
    """Each figure for each matched row, or NaN. Labels and rows are sorted by id and frame."""
    true = label_velocities(labels, times_s)
    peak = np.zeros(len(labels))
    np.fmax.at(peak, labels.ids, abs(true))
    moves = peak[labels.ids[label]] >= MOVING_MPS
    heading = np.degrees(abs(wrap(rows.geometry[:, 6] - labels.geometry[label, 6])))

    offsets = as_complex(rows.xy - labels.xy[label])
    follows = (np.diff(rows.ids, prepend=-1) == 0) & (np.diff(label, prepend=-2) == 1)
    follows &= np.diff(labels.ids[label], prepend=-1) == 0
    jitter = np.where(follows & ~moves, abs(offsets - np.roll(offsets, 1)), np.nan)

    given = as_complex(rows.velocities)
    moving = np.where(moves, given, np.nan)
    turn = moving * true[label].conj()
    direction = np.where(turn == 0, np.nan, np.degrees(abs(np.angle(turn))))
    return {
        "heading_error": heading,
        "backwards": 100.0 * (heading > 90),
        "jitter": jitter,
        "vne": abs(abs(moving) - abs(true[label])),
        "vae": np.where(direction <= 90, direction, np.nan),
        "vir": np.where(np.isnan(direction), np.nan, 100.0 * (direction > 90)),
        "vse": abs(moving - _smoothed(given, rows.ids)),
        "vde": _lags(labels, abs(true), label, abs(moving), times_s),
    }


def _smoothed(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each run of equal ids through a Savitzky-Golay filter, mirrored at its ends.

    This is scipy's `savgol_filter` for all tracks at once, with MCTrack's windows for short ones.
    """
    smoothed = np.full_like(values, np.nan)
    known = np.flatnonzero(~np.isnan(values))
    first = np.searchsorted(ids[known], ids[known])
    last = np.searchsorted(ids[known], ids[known], side="right") - 1
    length = last - first + 1
    halves = np.where(length < 2 * _WINDOW, length // 4, _WINDOW // 2)
    orders = np.where(length < 2 * _WINDOW, halves, _ORDER)
    for half, order in set(zip(halves.tolist(), orders.tolist(), strict=True)) - {(0, 0)}:
        own = np.flatnonzero((halves == half) & (orders == order))
        steps, start, end = np.arange(-half, half + 1), first[own, None], last[own, None]
        mirrored = end - abs(end - start - abs(own[:, None] + steps - start))
        weights = np.linalg.pinv(np.vander(steps / half, order + 1, increasing=True))[0]
        smoothed[known[own]] = values[known[mirrored]] @ weights
    return smoothed


def _lags(
    labels: Boxes, true: np.ndarray, label: np.ndarray, given: np.ndarray, times_s: np.ndarray
) -> np.ndarray:
    """At one row of each object, the lag that brings the `given` speeds closest to the `true`."""
    times, first = times_s[labels.frames], np.searchsorted(labels.ids, labels.ids)
    # Every lag is tried on the same rows: those whose label has a past that long.
    usable = np.flatnonzero(~np.isnan(given) & ((times - times[first])[label] >= _LONGEST_LAG_S))
    lags, label = np.full(len(given), np.nan), label[usable]
    _, shown, objects, counts = np.unique(labels.ids[label], True, True, True)
    least, best = np.full((2, len(shown)), np.inf)
    for back in range(len(labels)):
        earlier = np.maximum(label - back, first[label])
        lag = np.bincount(objects, times[label] - times[earlier]) / counts
        if (lag >= _LONGEST_LAG_S).all():
            break
        gap = np.bincount(objects, abs(given[usable] - true[earlier]))
        better = (gap < least - 1e-9) & (lag < _LONGEST_LAG_S)
        least[better], best[better] = gap[better], lag[better]
    # At a steady speed, any lag fits as well as another.
    high, low = np.zeros(len(shown)), np.full(len(shown), np.inf)
    np.maximum.at(high, objects, true[label])
    np.minimum.at(low, objects, true[label])
    telling = (counts >= _FEWEST_LAG_ROWS) & (high - low >= MOVING_MPS)
    lags[usable[shown[telling]]] = best[telling]
    return lags
