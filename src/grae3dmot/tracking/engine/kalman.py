"""Constant-velocity motion: a Kalman filter, or the paper's rule.

The state is a centre x and a velocity v on the ground. Both axes share one covariance
[[P, C], [C, V]], so the filter is the same in every orientation. With a step t, a white
acceleration of density q, and a detected centre y of variance R:

    predict   x += v t              P += 2 C t + V t² + q t³ / 3    C += V t + q t² / 2    V += q t
    gains     a = P / (P + R)       b = C / (P + R)
    correct   x += a (y - x)        v += b (y - x)
              V -= b C              P *= 1 - a                      C *= 1 - a

A detected velocity is taken in likewise, with the roles of x and v swapped. The noise follows from
a box's size, so it needs no table of classes.
"""

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import clip, is_known, squared
from grae3dmot.tracking.engine.state import LARGE_M, LENGTH, Row

# A person's value, and what a vehicle has beyond it.
_TOP_SPEED_MPS = 5.0, 70.0  # it covers oncoming traffic as a moving sensor sees it
_FIRST_SPEED_MPS = 1.5, 5.5  # the standard deviation of a new track's velocity
_ACCELERATION = 0.3, 1.2  # q, in m²/s³

_CENTRE_ERROR_M, _ERROR_PER_LENGTH = 0.15, 0.04  # √R
_VELOCITY_VARIANCE = 1.0  # of a detector's velocity, (m/s)²
_USUAL_RESIZE = 0.12  # of the length; a larger jump is taken to have moved the centre
_DISPLACEMENT_RATE = 0.6  # the least share of the newest displacement in the paper's velocity
_BACKWARDS_M = 3.0  # a longer first step backwards is suspect


@step
def bulk(track: Row) -> float:
    """0 for a person, rising to 1 for anything as long as a motorcycle."""
    return clip(track.sizes[LENGTH] - 1.0, 0.0, 1.0)


@step
def top_speed(track: Row) -> float:
    """The most that an object of this size moves, in m/s."""
    return _TOP_SPEED_MPS[0] + _TOP_SPEED_MPS[1] * bulk(track) ** 4


@step
def detection_variance(track: Row) -> float:
    """R, in m²."""
    return (_CENTRE_ERROR_M + _ERROR_PER_LENGTH * track.sizes[LENGTH]) ** 2


@step
def start_filter(track: Row) -> None:
    """Set a new track's covariance."""
    track.position_variance = detection_variance(track)
    track.velocity_variance = (_FIRST_SPEED_MPS[0] + _FIRST_SPEED_MPS[1] * bulk(track)) ** 2


@step
def predict(track: Row, step_s: float) -> None:
    """Move a track on in time."""
    noise = (_ACCELERATION[0] + _ACCELERATION[1] * bulk(track)) * step_s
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
    if not rules.steady_ends or track.sizes[LENGTH] < LARGE_M:
        return offset
    slack = jump / 2 * clip(jump / (_USUAL_RESIZE * length) - 0.5, 0.0, 1.0)
    along = (offset * track.last.heading.conjugate()).real
    return offset - clip(along, -slack, slack) * track.last.heading


@step
def correct(track: Row, box: Row, rules: Row) -> None:
    """Take in a detected centre."""
    track.innovation, track.motion = box.centre - track.centre, explained_motion(track, box, rules)
    if rules.fast_births and track.hits == 1:
        # A first step beyond two sigmas widens the prior, so that the speed is known at once.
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
        measured = (box.centre - track.last.centre) * (1 / track.unseen_s)
        track.velocity += max(1 / track.hits, _DISPLACEMENT_RATE) * (measured - track.velocity)
        track.centre = box.centre
    else:
        track.centre += position_gain * track.innovation
        track.velocity += velocity_gain * track.motion
        track.position_gain, track.velocity_gain = position_gain, velocity_gain


@step
def correct_velocity(track: Row, rules: Row) -> None:
    """Take in the velocity of this frame's detection, if there is one."""
    if track.detection < 0 or not is_known(track.last.velocity):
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
    return track.hits == 1 and along < -_BACKWARDS_M
