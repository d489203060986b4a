"""One box from an object's views.

With each view's centre x and its weight W = trust · C^−sharpness, where C is its covariance,

    centre = (Σ W)⁻¹ Σ W x

So a camera places an object across its ray, and hardly along it. Sizes and yaw are means by each
view's share, which is its √det W. The front is where most detections have said: a slow vote, since
the shares change with every frame.
"""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.names import UNKNOWN
from grae3dmot.core.scalars import norm, wrap
from grae3dmot.tracking.engine.state import CLASS_SLOTS, REPORT, Row
from grae3dmot.tracking.engine.voting import UNKNOWN_SHARE, add_vote
from grae3dmot.tracking.sensors.views import solved

_ALIGNED_RAD = np.pi / 4  # a view that is turned further from the best has other sides
_LEAST_SHARE = 0.01
_OWN_CLASS_VOTE = 0.1  # beside its votes, for the class that a view's sensor has settled on


@kernel
def combined(
    views: np.ndarray, groups: np.ndarray, says: np.ndarray, spellings: np.ndarray, asked: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give a row of REPORT for each group, without its id and score, and each view's share in it.

    `says` are (groups, sensors) rows of SAY. A `source` comes from the sensors with `asked` bits.
    """
    reports, shares = np.zeros(len(groups), REPORT), np.full(len(views), 0.0)
    members = np.full(groups.shape[1], 0)
    for group, report in enumerate(reports):
        count = 0
        for row in groups[group]:
            members[count] = row
            count += row >= 0
            if count == len(members):
                break
        rows = members[:count]
        best = _place(report, views, rows, says[group], shares)
        _shape(report, views, rows, shares, views[best])
        _move(report, views, rows, shares)
        _vote(report, views, rows, spellings)
        _note_sightings(report, views, rows, shares, asked)
    return reports, shares


@step
def _place(
    report: Row, views: np.ndarray, rows: np.ndarray, says: np.ndarray, shares: np.ndarray
) -> int:
    """Set the centre and the views' shares. Gives the row of the largest."""
    origin, best = views[rows[0]].centre, rows[0]
    mean, skew, pull, total = 0.0, 0j, 0j, 0.0
    for row in rows:
        view, say = views[row], says[views[row].sensor]
        trust, lean = math.exp(say.log_trust), norm(view.skew)
        long = trust * (view.variance + lean) ** -say.sharpness
        short = trust * (view.variance - lean) ** -say.sharpness
        own_mean, own_skew = (long + short) / 2, (long - short) / 2 * view.skew / (lean + 1e-30)
        offset = view.centre - origin
        mean, skew = mean + own_mean, skew + own_skew
        pull += own_mean * offset + own_skew * offset.conjugate()
        shares[row] = math.sqrt(long * short)
        total += shares[row]
        best = row if shares[row] > shares[best] else best
    for row in rows:
        shares[row] /= total
    centre = origin + solved(mean, skew, pull)
    report.box[0], report.box[1] = centre.real, centre.imag
    return best


@step
def _shape(report: Row, views: np.ndarray, rows: np.ndarray, shares: np.ndarray, best: Row) -> None:
    """Sensors' errors are not independent, so the covariance stays that of the `best` view."""
    yaw, turn, facing, aligned = best.estimate.report.box[6], 0.0, 0.0, 0.0
    for row in rows:
        own, share = views[row].estimate.report, shares[row]
        report.box[2] += share * (own.box[2] + own.climb * views[row].elapsed_s)
        report.climb += share * own.climb
        report.yaw_rate += share * own.yaw_rate
        if abs(wrap(own.box[6] - yaw, np.pi)) < _ALIGNED_RAD:
            turn += share * wrap(own.box[6] - yaw, np.pi)
            votes = (own.hits + views[row].precedence) * (0.1 + views[row].estimate.is_output)
            facing += math.copysign(votes * views[row].freshness, math.cos(own.box[6] - yaw))
            aligned += share
            for side in range(3, 6):
                report.box[side] += share * own.box[side]
    for side in range(3, 6):
        report.box[side] /= aligned
    report.box[6] = yaw + turn / aligned + np.pi * (facing < 0)
    for error in range(3):
        report.variances[error] = best.estimate.report.variances[error]
        report.skews[error] = best.estimate.report.skews[error]


@step
def _move(report: Row, views: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> None:
    """A new track may be well placed and know nothing of its velocity, so that has own weights."""
    total = 0.0
    for row in rows:
        own = views[row].estimate.report
        variance = own.variances[1] + own.variances[2] * views[row].unseen_s
        weight = math.sqrt(shares[row] + _LEAST_SHARE) * min(own.hits - 0.99, 2.0) / variance
        report.velocity, total = report.velocity + weight * own.velocity, total + weight
    report.velocity *= 1 / total


@step
def _vote(report: Row, views: np.ndarray, rows: np.ndarray, spellings: np.ndarray) -> None:
    for row in rows:
        view, own, total = views[row], views[row].estimate.report, 1e-300
        weight = (view.confidence + 0.01) * (UNKNOWN_SHARE if view.role == UNKNOWN else 1.0)
        add_vote(report, view.class_id, weight * _OWN_CLASS_VOTE)
        for slot in range(CLASS_SLOTS):
            total += own.class_votes[slot]
        for slot in range(CLASS_SLOTS):
            vote = weight * own.class_votes[slot] / total
            add_vote(report, spellings[own.class_ids[slot]], vote)
    most = 0.0
    for slot in range(CLASS_SLOTS):
        if report.class_votes[slot] > most:
            most, report.class_id = report.class_votes[slot], report.class_ids[slot]


@step
def _note_sightings(
    report: Row, views: np.ndarray, rows: np.ndarray, shares: np.ndarray, asked: int
) -> None:
    """A sensor saw the object last if it did in its latest frame, or if none has since."""
    report.unseen_s, report.source, most = np.inf, -1, 0.0
    for row in rows:
        report.unseen_s = min(report.unseen_s, views[row].unseen_s)
    for row in rows:
        view, own = views[row], views[row].estimate.report
        report.hits += own.hits
        report.age_s = max(report.age_s, own.age_s + view.elapsed_s)
        if view.unseen_s == report.unseen_s or (not own.unseen_s and view.freshness == 1):
            report.sensor_bits |= 1 << view.sensor
        if asked >> view.sensor & 1 and own.source >= 0 and shares[row] >= most:
            report.source, report.flags, most = own.source, own.flags, shares[row]
