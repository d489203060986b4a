"""Detectors of three grades for practice scenes. Each draws its habits anew for every scene."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex, as_xy, wrap
from grae3dmot.simulation.detector import _blurred, _clutter, _visibility
from grae3dmot.simulation.traffic import NUSCENES_KINDS
from grae3dmot.simulation.worlds import CLASS_NAMES

_LOOKALIKES = np.array(
    [CLASS_NAMES.index(kind.lookalike or name) for name, kind in NUSCENES_KINDS.items()]
)
_LONG_M = 6.0


@dataclass(frozen=True)
class View:
    """What a detector looks at, and from where."""

    labels: Boxes
    ego: np.ndarray  # (F,) complex
    range_m: float
    step_s: float | np.ndarray  # how much the view changes in a frame, or in each (F,)

    def rays(self, boxes: Boxes) -> np.ndarray:
        return as_complex(boxes.geometry) - self.ego[boxes.frames]


def perfect(rng: np.random.Generator, view: View) -> Boxes:
    """The labels themselves."""
    return view.labels.with_(scores=_arbitrary_scores(rng, view.labels))


def clean(rng: np.random.Generator, view: View) -> Boxes:
    """Small errors, a few misses and no false box."""
    boxes = view.labels[rng.random(len(view.labels)) >= rng.uniform(0, 0.08)]
    quality = rng.uniform(-0.5, 2.5) + _per_object(rng.normal(0, 0.8, len(view.labels)), boxes)
    boxes = _measured(rng, view, boxes, quality, np.exp(rng.uniform(np.log(0.02), np.log(0.5))))
    if rng.random() < 0.3:
        boxes.scores = _arbitrary_scores(rng, boxes)
    # So that these faults are not learned as signs of a false box.
    return _with_faults(rng, view, boxes, chance=0.3)


def noisy(rng: np.random.Generator, view: View) -> Boxes:
    """Lasting errors, misses by range and occlusion, and false boxes."""
    labels, noise = view.labels, rng.uniform(0.4, 1.5)
    rays = view.rays(labels)
    quality = 2.2 * _visibility(labels, rays, view.ego, rng.uniform(0.2, 1))
    quality += rng.uniform(0, 1.2) - 2.0 * abs(rays) / view.range_m
    quality += 0.6 * _drift(rng, view, labels, 3.0)
    seen = rng.random(len(labels)) < expit(1.8 + 1.3 * quality)
    found = _with_faults(rng, view, _measured(rng, view, labels[seen], quality[seen], noise), 0.8)
    false, false_quality = _false_boxes(rng, view)
    return Boxes.concatenate([found, _blurred(false, false_quality, rng, noise)])


def _arbitrary_scores(rng: np.random.Generator, boxes: Boxes) -> np.ndarray:
    """Scores that say nothing: one constant, a constant for each object, or random."""
    drawn = rng.uniform(rng.choice([0.02, 0.3, 0.6]), 1, len(boxes))
    constant = rng.choice([1.0, 1.0, 0.9, 0.8, 0.08, rng.uniform(0.02, 1)])
    styles = [np.full(len(boxes), constant), _per_object(drawn, boxes), drawn]
    return styles[rng.choice(3, p=[0.55, 0.25, 0.2])]


def _per_object(values: np.ndarray, boxes: Boxes) -> np.ndarray:
    """For all boxes of an object, the value of its first."""
    _, first, inverse = np.unique(boxes.ids, return_index=True, return_inverse=True)
    return values[first[inverse]]


def _own(rng: np.random.Generator, boxes: Boxes, spread: float) -> np.ndarray:
    """Normal noise that each object keeps for good."""
    return rng.normal(0, spread, boxes.ids.max(initial=0) + 1)[boxes.ids]


def _drift(rng: np.random.Generator, view: View, boxes: Boxes, memory_s: float) -> np.ndarray:
    """Standard normal noise for each box, which its object forgets in about `memory_s`."""
    kept = np.broadcast_to(np.exp(-view.step_s / memory_s), len(view.ego))
    noise = rng.normal(size=(len(view.ego), boxes.ids.max(initial=0) + 1))
    noise[1:] *= np.sqrt(1 - kept[1:, None] ** 2)
    for frame in range(1, len(noise)):
        noise[frame] += kept[frame] * noise[frame - 1]
    return noise[boxes.frames, boxes.ids]


def _measured(
    rng: np.random.Generator, view: View, boxes: Boxes, quality: np.ndarray, noise: float
) -> Boxes:
    """With errors of which one part is new in every frame, and one part lasts."""
    lasting, memory_s = rng.uniform(0.2, 0.9), rng.uniform(0.3, 2)
    blurred = _blurred(boxes, quality, rng, noise * np.sqrt(1 - lasting**2))
    x, y, size, turn = (noise * lasting * _drift(rng, view, boxes, memory_s) for _ in range(4))
    geometry, yaw = blurred.geometry, boxes.geometry[:, 6]
    geometry[:, :2] += np.column_stack([x, y]) * (0.1 + 0.025 * geometry[:, 3:4])
    geometry[:, 3:6] *= np.exp(0.04 * size)[:, None]
    # Flips are taken out here, since their rate is a habit of each detector.
    geometry[:, 6] = wrap(yaw + wrap(geometry[:, 6] - yaw, np.pi) + 0.04 * turn)
    return blurred


def _with_faults(rng: np.random.Generator, view: View, boxes: Boxes, chance: float) -> Boxes:
    """Flipped headings, flickering classes and jumping lengths, each in a scene by `chance`."""

    def struck(objects: float, most_often: float) -> np.ndarray:
        """Some boxes of some objects, singly or in runs."""
        if rng.random() >= chance:
            return np.zeros(len(boxes), bool)
        prone, often = (_per_object(draws, boxes) for draws in rng.random((2, len(boxes))))
        luck = expit(1.7 * _drift(rng, view, boxes, rng.choice([0.01, 0.4])))  # nearly uniform
        return (prone < objects) & (luck < most_often * often)

    geometry = boxes.geometry.copy()
    flipped, confused, cut = struck(0.5, 0.4), struck(0.4, 0.45), struck(0.8, 0.6)
    cut &= geometry[:, 3] > _LONG_M
    # The sensor sees the near end, and guesses the far one.
    axis = np.exp(1j * geometry[:, 6])
    away = axis * np.sign((view.rays(boxes) / axis).real)
    growth = cut * geometry[:, 3] * rng.uniform(-0.5, 0.3, len(boxes))
    geometry[:, :2] += as_xy(away * growth / 2)
    geometry[:, 3] += growth
    geometry[:, 6] = wrap(geometry[:, 6] + np.pi * flipped)
    classes = np.where(confused, _LOOKALIKES[boxes.classes], boxes.classes)
    return boxes.with_(geometry=geometry, classes=classes)


def _false_boxes(rng: np.random.Generator, view: View) -> tuple[Boxes, np.ndarray]:
    """Fleeting ones, and fixtures that are mistaken again and again; and the quality of each."""
    frames, rate = len(view.ego), rng.uniform(0.05, 0.7)
    count = int(rate * (len(view.labels) + frames))
    fleeting = _clutter(view.ego, rng, NUSCENES_KINDS, count, view.range_m)
    places = _clutter(view.ego, rng, NUSCENES_KINDS, rng.poisson(count / 30), view.range_m)
    places = places[np.unique(places.geometry[:, 0], return_index=True)[1]]
    regular = rng.uniform(0.25, 0.9, (len(places), 1))
    place, frame = np.nonzero(rng.random((len(places), frames)) < regular)
    boxes = Boxes.concatenate([fleeting, places[place].with_(frames=frame)])
    quality = np.concatenate([rng.normal(0, 0.5, count), rng.normal(0.2, 0.4, len(places))[place]])
    near = abs(view.rays(boxes)) < view.range_m
    return boxes[near], quality[near] + rng.uniform(-2.2, -1.2)
