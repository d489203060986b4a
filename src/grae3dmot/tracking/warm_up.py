"""Made-up frames that take every path of a call, so that a real one compiles and loads nothing."""

import numpy as np

from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.inputs import read_frame
from grae3dmot.tracking.sensors.rig import Rig
from grae3dmot.tracking.sequence import TrackedSequence
from grae3dmot.tracking.settings import Method

_CARS = 30


class _Silent(TrackedSequence):
    def _say(self, message: str) -> None:
        pass


def rehearse(associator: Associator, method: Method) -> None:
    """The associator is reset afterwards, and nothing else is kept.

    The fusion of sensors is rehearsed only if the rules name one.
    """
    rig = Rig(_Silent(associator, method, {}))
    boxes = np.array([(8.0 * car, 0.0, 0.8, 4.5, 1.9, 1.6, 0.0) for car in range(_CARS)])
    scores, velocities = np.linspace(0.9, 0.5, _CARS), np.zeros((_CARS, 2))
    for timestamp in (0.0, 0.1):
        given = read_frame(boxes, scores, ["car"] * _CARS, velocities, np.eye(4))
        rig.update(given, timestamp, next(iter(method.sensors), None), check_units=True)
    associator.reset()
