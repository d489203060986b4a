"""The parameters of a simulated detector, and the view that it has of a scene."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.compiled import kernel
from grae3dmot.core.spatial.geometry import as_complex, footprint
from grae3dmot.core.spatial.search import all_pairs
from grae3dmot.simulation.traffic import NUSCENES_KINDS, Kinds, Rng

SMALL_M = 2.5  # people and two-wheelers are shorter than this


@dataclass(frozen=True, kw_only=True)
class Detector:
    """One detector's errors. With the defaults it makes none.

    Evidence is the logit of a score, and a spread is a standard deviation.
    """

    # The evidence that an object gives.
    evidence: float = 3.0  # when it is near and in full view
    fading: float = 0.0  # lost over 50 m
    shading: float = 0.0  # lost when nine tenths of it are hidden
    opacity: float = 1.0  # how fully objects hide each other, from 0 to 1
    walls_m: float = np.inf  # the range at which unlabelled walls hide half of the objects
    rarity: float = 0.0  # lost by the rare classes
    class_spread: float = 0.0
    object_spread: float = 0.0
    drift: float = 0.0  # the spread of the part that changes slowly
    drift_s: float = 3.0  # and how long that part lasts
    flicker: float = 0.0  # the spread from frame to frame
    flicker_s: float = 0.001
    boldness: float = 0.0  # added for objects and decoys alike, which makes scores too high

    # Misses.
    floor: float = -np.inf  # the least evidence that gives a box
    faint_misses: float = 0.0  # the odds of a miss at zero evidence
    dropouts: float = 0.0  # the share of boxes that are missed whatever their evidence

    # Errors of a box.
    noise: float = 0.0  # scales the drifting errors of place, size, yaw and velocity
    memory_s: float = 1.0  # how long their lasting part lasts
    freshness: float = 1.0  # scales their part that is gone in a frame or two
    jitter: float = 0.0  # scales white, heavy-tailed errors of place, size, yaw and velocity
    depth_error: float = 0.0  # a camera's, as a share of the range
    size_prior: float = 0.0  # scales the pull towards the class's usual size
    velocity_noise: float = 1.0  # scales the drifting errors of velocity
    slowing: float = 0.0  # the share of its speed that the faintest object loses
    facing: float = np.inf  # the spreads of doubt that it takes to face backwards for a while
    flips: float = 0.0  # the share of boxes that face backwards for one frame
    wild_yaws: float = 0.0  # the share of boxes with any yaw at all
    quarter_turns: float = 0.0  # the share of objects at times turned by 90°, with sides swapped
    faults: float = 0.0  # the chance that a scene has runs of flips; of wrong classes; of lengths

    # Decoys: the walls, poles and bushes that resemble objects.
    decoys: float = 0.0  # in range at a time
    decoy_evidence: float = -3.0  # of the plainest
    deceit: float = 0.4  # the mean evidence above the plainest, for speckle too
    impostors: float = 0.0  # the share of the standing objects that are decoys
    disorder_rad: float = np.pi  # the spread of a decoy's yaw around the traffic's

    # Speckle: false boxes that do not last.
    speckle: float = 0.0  # boxes a frame
    speckle_evidence: float = -2.45  # of the plainest
    speckle_deceit: float = 0.85  # scales `deceit`
    speckle_spread: float = 0.0
    speckle_repeats: float = 0.0  # the mean count of further boxes in one place, within 5 frames

    # Duplicates: weaker boxes beside the first, and boxes of a class that looks alike.
    duplicates: float = 0.0  # for each box; a fraction is a chance
    duplicate_reach: float = 1.0  # scales their distance
    duplicate_loss: tuple[float, float] = (1.0, 1.0)  # of evidence, on small and on large things
    rivals: float = 0.0  # the share of boxes that have a rival of another class
    rival_loss: float = 0.6  # scales the evidence that it lacks
    twins: float = 0.0  # the share of vehicles whose rival is as strong, for all their life
    one_class: bool = False  # of a box and its rival, only the better is reported

    # The scale of the scores.
    ceiling: float = np.inf  # the evidence below which the best scores crowd
    timidity: float = 0.0  # scales how far some classes are scored below the others
    sharpness: float = 1.0  # multiplies the evidence, after
    offset: float = 0.0  # this is added
    scores: Literal["evidence", "constant", "by_object", "random"] = "evidence"
    least_score: float = 1.0  # the constant, or the least of the scores that are drawn


@dataclass(frozen=True)
class View:
    """What a detector looks at, and from where."""

    labels: Boxes
    ego: np.ndarray  # (F,) complex, in metres
    range_m: float
    step_s: float | np.ndarray  # how much the view changes in a frame, or in each (F,)
    kinds: Kinds = NUSCENES_KINDS

    def rays(self, boxes: Boxes) -> np.ndarray:
        """Return the (N,) complex offsets in metres from the ego to the boxes."""
        return as_complex(boxes.geometry) - self.ego[boxes.frames]

    def drift(self, rng: Rng, boxes: Boxes, memory_s: float) -> np.ndarray:
        """Draw (N,) standard normal noise, which each object forgets in about `memory_s`.

        Each object's boxes must be in the order of their frames.
        """
        clock = np.cumsum(np.full(len(self.ego), self.step_s / memory_s))[boxes.frames]
        return _lasting(rng.standard_normal(len(boxes)), boxes.ids, clock)

    def visibility(self, opacity: float) -> np.ndarray:
        """Return the (N,) share of each label that the nearer ones leave in view."""
        labels, rays = self.labels, self.rays(self.labels)
        corners = footprint(labels.geometry) - self.ego[labels.frames, None]
        half_angle = abs(np.angle(corners / rays[:, None])).max(1)
        ranges, bearings, heights = abs(rays), np.angle(rays), labels.geometry[:, 5]
        i, j = all_pairs(labels.frames, labels.frames)
        apart = np.pi - abs(np.pi - abs(bearings[i] - bearings[j]))
        overlap = half_angle[i] + half_angle[j] - apart
        hides = np.flatnonzero(overlap > 0)
        i, j = i[hides], j[hides]
        covered = (overlap[hides] / (2 * half_angle[i])).clip(max=1) * (ranges[j] < ranges[i])
        covered *= (heights[j] / heights[i]).clip(max=1)
        return (1 - 0.85 * opacity * np.bincount(i, covered, len(labels))).clip(0.02, 1)


@kernel
def _lasting(noise: np.ndarray, ids: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Mix white noise in place, so that two rows of an object correlate by exp(-clock's step)."""
    latest = np.full(ids.max() + 1 if len(ids) else 0, -1)
    for row in range(len(ids)):
        before, latest[ids[row]] = latest[ids[row]], row
        if before >= 0:
            kept = np.exp(clock[before] - clock[row])
            noise[row] = kept * noise[before] + np.sqrt(1 - kept**2) * noise[row]
    return noise


def lifelong(rng: Rng, boxes: Boxes, spread: float) -> np.ndarray:
    """Draw (N,) normal noise that is the same for all boxes of an object."""
    return rng.normal(0, spread, boxes.ids.max(initial=0) + 1)[boxes.ids]


def lot(rng: Rng, boxes: Boxes) -> np.ndarray:
    """Draw (N,) numbers from 0 to 1 that are the same for all boxes of an object."""
    return rng.random(boxes.ids.max(initial=0) + 1)[boxes.ids]


def sometimes(rng: Rng, chance: float, low: float, high: float) -> float:
    """Draw a parameter from `low` to `high` with the given chance, and otherwise give zero."""
    return rng.uniform(low, high) * (rng.random() < chance)
