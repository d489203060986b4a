"""An object's id. Each sensor's track has a claim to the one that it was last output under."""

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.core.spatial.sweep import sorted_rows
from grae3dmot.tracking.engine.state import REPORT

CLAIM = np.dtype(
    [
        ("sensor", np.int64),
        ("track", np.int64),  # the sensor's own id
        ("id", np.int64),  # -1 until it is output
        ("since_s", float),  # when it was first output under that id
    ]
)
_NEW_S, _SETTLED_S = 0.2, 3.0  # a claim's weight grows with its age, between these two


@kernel
def identified(
    reports: np.ndarray,
    shown: np.ndarray,
    views: np.ndarray,
    groups: np.ndarray,
    shares: np.ndarray,
    sensors: np.ndarray,
    earlier: np.ndarray,
    next_id: int,
    now_s: float,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Give the `shown` reports with their ids, a row of CLAIM for each view, and the next id.

    An object without an id needs a view of a sensor that starts tracks, or is no longer `shown`.
    """
    claims = _carried(views, earlier)
    ids = _granted(claims, shown, views, groups, shares, now_s)
    keys, count = np.full((len(groups), 1), np.inf), 0
    for group, rows in enumerate(groups):
        for sensor, row in enumerate(rows):
            if shown[group] and ids[group] < 0 and row >= 0 and sensors[sensor].starts_tracks:
                ids[group], next_id = next_id, next_id + 1
        shown[group] = ids[group] >= 0
        for row in rows:
            if shown[group] and row >= 0 and claims[row].id != ids[group]:
                claims[row].id, claims[row].since_s = ids[group], now_s
        if shown[group]:
            reports[group].id, keys[group, 0], count = ids[group], ids[group], count + 1
    output, order = np.zeros(count, REPORT), sorted_rows(keys)
    for row in range(count):
        output[row] = reports[order[row]]
    return output, claims, next_id


@step
def _carried(views: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Each view's claim. Views and claims both lie by sensor, and then by track."""
    claims, place = np.zeros(len(views), CLAIM), 0
    for row, claim in enumerate(claims):
        claim.sensor, claim.track, claim.id = views[row].sensor, views[row].estimate.report.id, -1
        while place < len(earlier):
            other = earlier[place]
            if (other.sensor, other.track) > (claim.sensor, claim.track):
                break
            if (other.sensor, other.track) == (claim.sensor, claim.track):
                claims[row] = other
            place += 1
    return claims


@step
def _granted(
    claims: np.ndarray,
    shown: np.ndarray,
    views: np.ndarray,
    groups: np.ndarray,
    shares: np.ndarray,
    now_s: float,
) -> np.ndarray:
    """Each group's id, or -1. Where two claim one, it goes with the surer and more exact views."""
    owners, gains = np.full(len(views), 0), np.full(len(views), 0.0)
    for group, rows in enumerate(groups):
        for row in rows:
            if row >= 0 and shown[group] and claims[row].id >= 0:
                for first in rows:  # the group's claims to one id count as one
                    if first >= 0 and claims[first].id == claims[row].id:
                        break
                age_s = _NEW_S + min(abs(now_s - claims[row].since_s), _SETTLED_S)
                gains[first] += (0.2 + shares[row]) * (0.1 + views[row].confidence) * age_s
                owners[first] = group
    keys, columns = np.empty((len(views), 1)), np.full(len(views), 0)
    for row, claim in enumerate(claims):
        keys[row, 0] = claim.id
    order = sorted_rows(keys)
    for place in range(1, len(order)):
        row, before = order[place], order[place - 1]
        columns[row] = columns[before] + (claims[row].id != claims[before].id)
    ids = np.full(len(groups), -1)
    for row in best_matching(owners, columns, gains):
        ids[owners[row]] = claims[row].id
    return ids
