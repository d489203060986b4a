"""How a hard detector's boxes differ from the things that they are on."""

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex, as_xy, wrap
from grae3dmot.simulation.practice_detectors import View, _drift, _own
from grae3dmot.simulation.sensor import Rng, Sensor
from grae3dmot.simulation.worlds import _SIZES_M


def with_errors(rng: Rng, view: View, sensor: Sensor, things: Boxes) -> Boxes:
    """With errors that grow as the score falls, and that mostly last."""
    geometry, rays, weak = things.geometry.copy(), view.rays(things), 1 - things.scores
    speed, length = abs(as_complex(things.velocities)), geometry[:, 3].copy()
    scale = sensor.noise * np.exp(_own(rng, things, 0.35))
    memory_s = rng.uniform(2, 12)

    def error(lasting: np.ndarray | float, fresh: np.ndarray | float) -> np.ndarray:
        """From the spreads of a part that lasts for seconds and of one that is new each frame."""
        new = _drift(rng, view, things, 0.08) * rng.lognormal(0, 0.35, len(things))
        kept = lasting * _drift(rng, view, things, memory_s)
        return scale * (kept + fresh * sensor.freshness * new)

    # A doubtful box has its class's usual size. Its near faces are better placed than its centre.
    usual = np.log(_SIZES_M[things.classes] / geometry[:, 3:6]) * (0.3 + 0.5 * weak[:, None])
    growth = [error(0.025 + 0.03 * weak, 0.012 + 0.035 * weak) for _ in range(3)]
    growth[0] *= np.where(length > 6, 2.2, 1)
    geometry[:, 3:6] *= np.exp(usual + np.column_stack(growth))
    heading, sight = np.exp(1j * geometry[:, 6]), np.exp(1j * np.angle(rays))
    grown, aspect = (geometry[:, 3:5] - things.geometry[:, 3:5]) / 2, sight / heading
    shift = 0.7 * (grown[:, 0] * np.tanh(3 * aspect.real) + 1j * grown[:, 1] * np.tanh(aspect.imag))
    lasting, fresh = 0.08 + 0.1 * weak, 0.03 + 0.36 * weak**4
    along = (0.6 + 0.11 * length) * error(lasting, fresh) + speed * error(0.008, 0.008)
    shift += along + 1j * (0.6 + 0.05 * length) * error(lasting, fresh)
    # A camera errs along its line of sight above all.
    depth = error(0.5 + 0.6 * weak, rng.uniform(0.08, 0.5) * (0.4 + weak)) + 1j * error(0.13, 0.06)
    geometry[:, :2] += as_xy(shift * heading + sensor.depth_error * abs(rays) * depth * sight)
    geometry[:, 2] += error(0.05 + 0.12 * weak, 0.025 + 0.08 * weak)

    # Which way a thing faces is hard to see while it stands, above all if it is small.
    roundness = (length < 2.5) * (0.7 + 0.8 * (speed < 0.4))
    turn = error(0.02 + 0.05 * weak, 0.012 + 0.14 * weak**2)
    geometry[:, 6] += turn * (1 + 2.5 * roundness) * np.exp(_own(rng, things, 0.5))
    doubt = 0.8 * _drift(rng, view, things, 3.0) + 0.6 * _drift(rng, view, things, 0.1)
    flipped = doubt > rng.uniform(1.7, 2.6) - 1.8 * weak + 0.8 * (speed > 1)
    geometry[:, 6] = wrap(geometry[:, 6] + np.pi * flipped)

    # A faint object's velocity is taken too low.
    blur = rng.lognormal(0.7 * sensor.is_camera, 0.5) * (0.5 + weak) * (0.1 + 0.06 * speed)
    blur += (length < 1.2) * 0.2 * weak
    velocities = as_complex(things.velocities) * (1 - rng.uniform(0, 0.7) * weak**2)
    velocities += blur * (error(0.7, 0.7) + 0.5j * error(0.7, 0.7)) * heading
    return things.with_(geometry=geometry, velocities=as_xy(velocities))
