"""Constant-velocity motion: a Kalman filter, or the paper's rule.

Both ground axes share one covariance, so the filter is the same in every orientation. Its noise
follows from a box's size, so it needs no table of classes.
"""

import math

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import clip, is_known, squared
from grae3dmot.tracking.engine.state import LENGTH, Row

_VELOCITY_VARIANCE = 1.0  # of a detector's velocity, (m/s)²
_USUAL_RESIZE = 0.12  # of the length; a larger jump is taken to have moved the centre


@step
def bulk(track: Row) -> float:
    """0 for a person, rising to 1 for anything as long as a motorcycle."""
    return clip(track.sizes[LENGTH] - 1.0, 0.0, 1.0)


@step
def top_speed(track: Row) -> float:
    """In m/s. It covers oncoming traffic as a moving sensor sees it."""
    return 5.0 + 70.0 * bulk(track) ** 4


@step
def detection_variance(track: Row) -> float:
    return (0.15 + 0.04 * track.sizes[LENGTH]) ** 2


@step
def start_filter(track: Row) -> None:
    track.position_variance = detection_variance(track)
    track.velocity_variance = (1.5 + 5.5 * bulk(track)) ** 2


@step
def predict(track: Row, step_s: float) -> None:
    noise = (0.3 + 1.2 * bulk(track)) * step_s  # white acceleration
    cross, velocity = track.cross_variance, track.velocity_variance
    track.centre += track.velocity * step_s
    track.position_variance += step_s * (2 * cross + step_s * (velocity + noise / 3))
    track.cross_variance += step_s * (velocity + noise / 2)
    track.velocity_variance += noise


@step
def explained_motion(track: Row, box: Row, rules: Row) -> complex:
    """The offset from a track to a box, less what a jump in the detected length accounts for.

    A sensor sees one end of a long vehicle well. When the length jumps, the centre moves by half.
    """
    offset = box.centre - track.centre
    length = box.sizes[LENGTH]
    jump = max(abs(length - track.sizes[LENGTH]), abs(length - track.last.sizes[LENGTH]))
    if not rules.steady_ends or track.sizes[LENGTH] < 3:
        return offset
    slack = jump / 2 * clip(jump / (_USUAL_RESIZE * length) - 0.5, 0.0, 1.0)
    along = (offset * track.last.heading.conjugate()).real
    return offset - clip(along, -slack, slack) * track.last.heading


@step
def correct(track: Row, box: Row, rules: Row) -> None:
    """Take in a detected centre."""
    track.innovation, track.motion = box.centre - track.centre, explained_motion(track, box, rules)
    if rules.fast_births and track.hits == 1:
        # A first step beyond the prior widens the prior, so that the speed is known at once.
        excess = 4 * max(squared(track.motion) - 4 * track.position_variance, 0.0)
        track.position_variance += excess
        track.cross_variance += excess / track.unseen_s
        track.velocity_variance += excess / track.unseen_s**2
    spread = track.position_variance + detection_variance(track)
    position_gain, velocity_gain = track.position_variance / spread, track.cross_variance / spread
    track.velocity_variance -= velocity_gain * track.cross_variance
    track.position_variance *= 1 - position_gain
    track.cross_variance *= 1 - position_gain
    if rules.displacement:  # the covariance still sizes the gates
        measured = (box.centre - track.last.centre) / track.unseen_s
        track.velocity += max(1 / track.hits, 0.6) * (measured - track.velocity)
        track.centre = box.centre
    else:
        track.centre += position_gain * track.innovation
        track.velocity += velocity_gain * track.motion
        track.position_gain, track.velocity_gain = position_gain, velocity_gain


@step
def correct_velocity(track: Row, rules: Row) -> None:
    """Take in the velocity of the track's new detection, if it has one."""
    if not is_known(track.last.velocity):
        return
    if rules.displacement:
        track.velocity = track.last.velocity
        return
    spread = track.velocity_variance + _VELOCITY_VARIANCE
    position_gain, velocity_gain = track.cross_variance / spread, track.velocity_variance / spread
    surprise = track.last.velocity - track.velocity
    track.centre += position_gain * surprise
    track.velocity += velocity_gain * surprise
    track.position_variance -= position_gain * track.cross_variance
    track.cross_variance -= position_gain * track.velocity_variance
    track.velocity_variance *= 1 - velocity_gain


@step
def starts_backwards(track: Row, box: Row) -> bool:
    """Whether a new track would leap to a box behind it, which in a convoy is the next car's."""
    along = ((box.centre - track.centre) * track.last.heading.conjugate()).real
    return track.hits == 1 and along < -3.0


@step
def gate(track: Row, rules: Row) -> tuple[float, float]:
    """Half axes, along and across the heading, of the ellipse in which a track may be found."""
    spread = math.sqrt(track.position_variance)
    along = 1.5 + 0.3 * track.sizes[LENGTH] + 3.5 * spread
    if rules.fast_births and track.hits == 1 and track.misses < 2:
        along = max(along, 1.5 + top_speed(track) * min(track.unseen_s, 1.0))
    return along, 2.0 + min(3.5 * spread, 1 + spread)
