"""How a detector's boxes differ from the things that they are on."""

import numpy as np
from scipy.special import expit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex, as_xy, wrap
from grae3dmot.simulation.detector import SMALL_M, Detector, View, lifelong, lot
from grae3dmot.simulation.traffic import Rng

_LONG_M = 6.0  # beyond this length, a detector has to guess where a vehicle ends
_FRESH_S = 0.08  # how long the fresh part of an error lasts
# For each kind of fault: the share of objects that are prone, and the most of their boxes it hits.
_FLIPS, _CONFUSIONS, _LENGTHS, _MOST_TURNED = (0.5, 0.4), (0.4, 0.45), (0.8, 0.6), 0.4


def with_errors(rng: Rng, view: View, detector: Detector, things: Boxes) -> Boxes:
    """Return the boxes with errors that grow as the score falls, and that mostly last."""
    geometry, rays, weak = things.geometry.copy(), view.rays(things), 1 - things.scores
    speed, length = abs(as_complex(things.velocities)), geometry[:, 3].copy()
    scale = detector.noise * np.exp(lifelong(rng, things, 0.35))

    def error(lasting: np.ndarray | float, fresh: np.ndarray | float) -> np.ndarray:
        """Draw an error from the spreads of its lasting part and of its fresh part."""
        new = view.drift(rng, things, _FRESH_S) * rng.lognormal(0, 0.35, len(things))
        kept = lasting * view.drift(rng, things, detector.memory_s)
        return scale * (kept + fresh * detector.freshness * new)

    # A doubtful box has its class's usual size. Its near faces are better placed than its centre.
    usual = np.log(view.kinds.sizes_m[things.classes] / geometry[:, 3:6])
    usual *= detector.size_prior * (0.3 + 0.5 * weak[:, None])
    growth = [error(0.025 + 0.03 * weak, 0.012 + 0.035 * weak) for _ in range(3)]
    growth[0] *= np.where(length > _LONG_M, 2.2, 1)
    geometry[:, 3:6] *= np.exp(usual + np.column_stack(growth))
    heading, sight = np.exp(1j * geometry[:, 6]), np.exp(1j * np.angle(rays))
    grown, aspect = (geometry[:, 3:5] - things.geometry[:, 3:5]) / 2, sight / heading
    shift = 0.7 * (grown[:, 0] * np.tanh(3 * aspect.real) + 1j * grown[:, 1] * np.tanh(aspect.imag))
    lasting_m, fresh_m = 0.08 + 0.1 * weak, 0.03 + 0.36 * weak**4
    along = (0.6 + 0.11 * length) * error(lasting_m, fresh_m) + speed * error(0.008, 0.008)
    shift += along + 1j * (0.6 + 0.05 * length) * error(lasting_m, fresh_m)
    geometry[:, :2] += as_xy(shift * heading)
    geometry[:, 2] += error(0.05 + 0.12 * weak, 0.025 + 0.08 * weak)
    if detector.depth_error:
        depth = error(0.5 + 0.6 * weak, rng.uniform(0.08, 0.5) * (0.4 + weak))
        geometry[:, :2] += as_xy(detector.depth_error * rays * (depth + 1j * error(0.13, 0.06)))

    # Which way a thing faces is hard to see while it stands, above all if it is small.
    roundness = (length < SMALL_M) * (0.7 + 0.8 * (speed < 0.4))
    turn = error(0.02 + 0.05 * weak, 0.012 + 0.14 * weak**2)
    turn *= (1 + 2.5 * roundness) * np.exp(lifelong(rng, things, 0.5))
    doubt = 0.8 * view.drift(rng, things, 3.0) + 0.6 * view.drift(rng, things, 0.1)
    _turn(geometry, turn + np.pi * (doubt > detector.facing - 1.8 * weak + 0.8 * (speed > 1)))

    # A faint object's velocity is taken too low.
    blur_mps = detector.velocity_noise * (0.5 + weak) * (0.1 + 0.06 * speed)
    blur_mps += (length < 1.2) * 0.2 * weak
    velocities = as_complex(things.velocities) * (1 - detector.slowing * weak**2)
    velocities += blur_mps * (error(0.7, 0.7) + 0.5j * error(0.7, 0.7)) * heading
    return with_jitter(rng, detector, things.with_(geometry=geometry, velocities=as_xy(velocities)))


def with_jitter(rng: Rng, detector: Detector, boxes: Boxes) -> Boxes:
    """Return the boxes with heavy-tailed errors that are new in every frame."""
    if not detector.jitter:
        return boxes
    geometry, shape = boxes.geometry.copy(), (len(boxes), 2)
    scale = detector.jitter * (1.5 - boxes.scores[:, None])
    geometry[:, :2] += rng.standard_t(5, shape) * scale * (0.12 + 0.03 * geometry[:, 3:4])
    geometry[:, 3:6] *= np.exp(rng.normal(0, 0.045, (len(boxes), 3)) * scale)
    _turn(geometry, rng.normal(0, 0.06 * scale[:, 0]))
    blur_mps = 0.35 + 0.1 * np.linalg.norm(boxes.velocities, axis=1, keepdims=True)
    velocities = boxes.velocities + rng.standard_t(3, shape) * scale * blur_mps
    return boxes.with_(geometry=geometry, velocities=velocities)


def with_faults(rng: Rng, view: View, detector: Detector, boxes: Boxes) -> Boxes:
    """Return the boxes with gross errors of yaw, class and length."""
    geometry, count = boxes.geometry.copy(), len(boxes)

    def struck(prone: float, most: float, chance: float = detector.faults) -> np.ndarray:
        """Pick some boxes of some objects, singly or in runs."""
        if not prone or rng.random() >= chance:
            return np.zeros(count, bool)
        luck = expit(1.7 * view.drift(rng, boxes, rng.choice([0.01, 0.4])))  # nearly uniform
        return (lot(rng, boxes) < prone) & (luck < most * lot(rng, boxes))

    # The sensor sees the near end, and guesses the far one.
    axis = np.exp(1j * geometry[:, 6])
    growth = struck(*_LENGTHS) * (geometry[:, 3] > _LONG_M) * geometry[:, 3]
    growth *= rng.uniform(-0.5, 0.3, count)
    geometry[:, :2] += as_xy(axis * np.sign((view.rays(boxes) / axis).real) * growth / 2)
    geometry[:, 3] += growth

    turned = struck(detector.quarter_turns, _MOST_TURNED, chance=1)
    geometry[turned, 3:5] = geometry[turned, 4:2:-1]
    turn = np.pi / 2 * turned * np.sign(lifelong(rng, boxes, 1))
    turn += np.pi * (struck(*_FLIPS) | (rng.random(count) < detector.flips))
    turn += rng.uniform(-np.pi, np.pi, count) * (rng.random(count) < detector.wild_yaws)
    _turn(geometry, turn)
    classes = np.where(struck(*_CONFUSIONS), view.kinds.lookalikes[boxes.classes], boxes.classes)
    return boxes.with_(geometry=geometry, classes=classes)


def _turn(geometry: np.ndarray, angles: np.ndarray) -> None:
    """Turn boxes in place. Those that do not turn keep their yaw to the last bit."""
    geometry[:, 6] = np.where(angles == 0, geometry[:, 6], wrap(geometry[:, 6] + angles))
