"""How the traffic around a young track moves, which is the best guess at its own motion.

In a moving sensor's frame everything that stands still streams past alike, and in any frame so do
a convoy and a group of walkers.
"""

import math

import numpy as np

from grae3dmot.core.compiled import step
from grae3dmot.core.scalars import norm, squared
from grae3dmot.tracking.engine.state import Row

_YOUNG_HITS = 4
_MOST_GUIDES, _GUIDE_CONFIDENCE = 48, 0.6  # the tracks that show how the traffic moves
_DRIFT_S = 2.0  # how long the drift is remembered


@step
def note_flow(
    tracks: np.ndarray, history: np.ndarray, stream: Row, traffic: Row, wanted: bool
) -> None:
    """Update the stream's drift and, if it is `wanted`, each young track's flow."""
    guides, count, drift = np.full(_MOST_GUIDES, 0), 0, 0.0
    for row, track in enumerate(tracks):
        sure = track.confidence > _GUIDE_CONFIDENCE and track.hits > 2 and not track.misses
        if sure and count < _MOST_GUIDES:
            velocity = track.velocity * track.last.heading.conjugate()
            drift += norm(complex(min(velocity.real, 0.0), velocity.imag))
            guides[count] = row
            count += 1
    if count:
        rate = max(-math.expm1(-stream.step_s / _DRIFT_S), stream.step_s / (stream.age_s + 1e-9))
        traffic.drift_mps += rate * (drift / count - traffic.drift_mps)
    for row in range(len(tracks) if wanted else 0):
        track, total, flow = tracks[row], 0.0, 0j
        for guide in guides[: count if track.hits <= _YOUNG_HITS else 0]:
            weight = _likeness(track, tracks[guide]) * (guide != row)
            total, flow = total + weight, flow + weight * tracks[guide].velocity
        history[row].flow = flow * (1 / total) if total else track.velocity
        history[row].flow_weight = total


@step
def _likeness(track: Row, guide: Row) -> float:
    """Most for one of its class that is close, in its lane and facing its way."""
    unturn = track.last.heading.conjugate()
    offset, turn = (guide.centre - track.centre) * unturn, guide.last.heading * unturn
    apart = 1 + squared(complex(offset.real / 25, offset.imag / 3))
    return (1.2 + turn.real) * (1.0 if guide.class_id == track.class_id else 0.2) / apart**2
