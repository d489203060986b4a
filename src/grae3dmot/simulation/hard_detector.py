"""A detector as hard as real ones.

Real objects and decoys, the walls, poles and bushes that resemble them, pass through one process.
Each gives some evidence in every frame. That is the logit of its score, and the weaker it is, the
worse the box. Evidence and errors drift, the faster the more the view changes.
"""

import numpy as np
from scipy.special import expit, logit, ndtr

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.simulation.box_errors import with_errors
from grae3dmot.simulation.detector import _visibility
from grae3dmot.simulation.false_boxes import (
    decoys_in,
    side_lobes,
    speckle,
    with_rival_classes,
)
from grae3dmot.simulation.practice_detectors import (
    View,
    _drift,
    _own,
    _per_object,
    _with_faults,
)
from grae3dmot.simulation.sensor import IS_RARE, Rng, Sensor
from grae3dmot.simulation.worlds import _SIZES_M, CLASS_NAMES


def detect_and_label(rng: Rng, view: View, sensor: Sensor) -> tuple[Boxes, Boxes]:
    """The detections, and the labels that they are scored against."""
    labels, far = view.labels, abs(view.rays(view.labels)) / 50
    by_class = rng.normal(0, 0.25, len(CLASS_NAMES)) - rng.uniform(0.1, 0.8) * IS_RARE
    evidence = rng.uniform(2.2, 3.6) + by_class[labels.classes] - sensor.fading * far
    hiding = sensor.shading * np.log10(_visible_shares(rng, view) + 0.01)
    evidence += hiding + _own(rng, labels, 0.6)
    decoys, decoy_evidence = decoys_in(rng, view, sensor)
    things, evidence = Boxes.concatenate([labels, decoys]), np.r_[evidence, decoy_evidence]
    # Some decoys stand in the rows and go with the traffic, or company would give the real away.
    chance = sensor.impostors * np.where(abs(as_complex(things.velocities)) > 0.5, 0.5, 1)
    is_impostor = (things.sources >= 0) & _per_object(ndtr(_own(rng, things, 1)) < chance, things)
    evidence = np.where(is_impostor, 0.2 * evidence - 1.7 + _own(rng, things, 0.45), evidence)
    is_real = (things.sources >= 0) & ~is_impostor
    evidence += np.where(is_real, 0.5, 0.35) * _drift(rng, view, things, rng.uniform(0.7, 2.5))
    labels = _labelled(rng, view, things, evidence + sensor.modesty * is_real)
    evidence += sensor.boldness + sensor.flicker * _drift(rng, view, things, 0.12)
    seen = evidence > sensor.floor
    things, evidence = things[seen], evidence[seen]
    things.ids = np.unique(things.ids, return_inverse=True)[1]
    boxes = with_errors(rng, view, sensor, things.with_(scores=expit(evidence)))
    boxes = _with_faults(rng, view, boxes, 0.1)
    extra = [side_lobes(rng, view, sensor, boxes), speckle(rng, sensor, decoys)]
    boxes = Boxes.concatenate([with_rival_classes(rng, view, boxes), *extra])
    return _on_own_scale(rng, sensor, boxes), labels


def _on_own_scale(rng: Rng, sensor: Sensor, boxes: Boxes) -> Boxes:
    """With the scores that the detector reports, and without those below its floor."""
    # The best scores crowd below a ceiling, and some detectors are far surer than they should be.
    ceiling, evidence = rng.uniform(1.4, 4), logit(boxes.scores)
    evidence = ceiling - np.logaddexp(0, 1.5 * (ceiling - evidence)) / 1.5
    # A class may be scored more timidly than the others, whether its boxes are real or false.
    timidity = rng.uniform(0, 1, len(CLASS_NAMES)) ** 3 * np.where(_SIZES_M[:, 0] < 2.5, 0.5, 0.12)
    boxes = boxes.with_(scores=evidence - timidity[boxes.classes] * (evidence + 3))
    boxes = boxes[boxes.scores > sensor.floor]
    if rng.random() < 0.15:
        boxes.scores = rng.uniform(1.5, 4.5) * (boxes.scores + rng.uniform(0, 2))
    return boxes.with_(scores=expit(boxes.scores))


def _visible_shares(rng: Rng, view: View) -> np.ndarray:
    """Of each label: what other objects leave in view, and the walls that no label shows."""
    labels, rays = view.labels, view.rays(view.labels)
    walls = _drift(rng, view, labels, 4.0) + abs(rays) / 40 - rng.uniform(1.6, 3.2)
    return _visibility(labels, rays, view.ego, rng.uniform(0.6, 1)) * expit(-4 * walls)


def _labelled(rng: Rng, view: View, things: Boxes, evidence: np.ndarray) -> Boxes:
    """A thing is labelled while it is plain to see, and for some time before and after.

    So, as with a trained detector, a box's score is the best sign of whether it has a label.
    """
    count, frames = things.ids.max() + 1, len(view.ego)
    plain = things[evidence + _own(rng, things, 0.4) > 0.3]
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(first, plain.ids, plain.frames)
    np.maximum.at(last, plain.ids, plain.frames)
    before, after = rng.exponential(0.15 * frames, (2, count))
    first, last = (first - before)[things.ids], (last + after)[things.ids]
    labels = things[(first <= things.frames) & (things.frames <= last)]
    wobble = np.column_stack([_drift(rng, view, labels, 5.0) for _ in range(2)])
    labels.geometry[:, :2] += rng.uniform(0.01, 0.06) * wobble
    return labels.in_frame_order()
