"""A detector as hard as real ones, from a sharp lidar to a single camera.

Real objects and decoys, the walls, poles and bushes that resemble them, pass through one process.
Each gives some evidence in every frame. That is the logit of its score, and the weaker it is, the
worse the box. Evidence and errors drift, the faster the more the view changes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtr

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.geometry import as_complex, as_xy, wrap
from grae3dmot.datasets.simulator.detector import _visibility
from grae3dmot.datasets.simulator.practice_detectors import (
    _LOOKALIKES,
    View,
    _drift,
    _per_object,
    _with_faults,
)
from grae3dmot.datasets.simulator.worlds import _SIZES_M, CLASS_NAMES

Rng = np.random.Generator
_CAR, _PERSON = CLASS_NAMES.index("car"), CLASS_NAMES.index("pedestrian")
_IS_RARE = ~np.isin(np.arange(len(CLASS_NAMES)), [_CAR, _PERSON])


@dataclass(frozen=True)
class Sensor:
    """The habits of one detector. Evidence is in logits."""

    is_camera: bool
    fading: float  # the evidence that an object loses over 50 m
    shading: float  # and that it loses when nine tenths of it are hidden
    flicker: float  # the spread of evidence from frame to frame
    floor: float  # the least evidence that gives a box
    decoys: float  # in range at a time
    deceit: float  # the mean evidence that a decoy has above the plainest
    impostors: float  # the share of the standing objects that are decoys
    modesty: float  # how much plainer a real object is to those who label it
    boldness: float  # added to all evidence, which makes the scores too high
    lobe_loss: float  # the evidence that a second box on a small thing lacks
    noise: float  # scales all errors of a box
    freshness: float  # scales those that are new in every frame
    depth_error: float  # as a share of the range

    @classmethod
    def drawn(cls, rng: Rng, rate_hz: float) -> "Sensor":
        is_fast = rate_hz >= 10
        is_camera = bool(rng.random() < (0.2 if is_fast else 0.45))
        floor = rng.choice([0.05, 0.1, rng.uniform(0.12, 0.4)], p=[0.1, 0.5, 0.4])
        return cls(
            is_camera,
            fading=rng.uniform(2.8, 5.2) if is_camera else rng.uniform(1.6, 3.6),
            shading=rng.uniform(1.5, 3.5) if is_camera else rng.uniform(1.2, 3.0),
            flicker=rng.uniform(0.15, 0.5) if is_camera else rng.uniform(0.25, 0.65),
            floor=logit(floor),
            decoys=min(rng.lognormal(np.log(14 if is_camera else 60), 0.7), 160),
            deceit=rng.uniform(0.38, 0.62),
            impostors=rng.uniform(0, 0.08) if is_camera else rng.uniform(0.1, 0.4),
            modesty=rng.uniform(2, 4) if is_camera else rng.uniform(0.5, 1.6),
            boldness=rng.uniform(-0.2, 0.9 if is_fast else 0.2),
            lobe_loss=rng.uniform(0.6, 2.2) if is_camera else rng.uniform(1.5, 3.2),
            noise=rng.lognormal(0.2 * is_camera, 0.25),
            freshness=rng.lognormal(-0.05, 0.45),
            depth_error=rng.uniform(0.012, 0.04) * is_camera,
        )


def _visible_shares(rng: Rng, view: View) -> np.ndarray:
    """Of each label: what other objects leave in view, and the walls that no label shows."""
    labels, rays = view.labels, view.rays(view.labels)
    walls = _drift(rng, view, labels, 4.0) + abs(rays) / 40 - rng.uniform(1.6, 3.2)
    return _visibility(labels, rays, view.ego, rng.uniform(0.6, 1)) * expit(-4 * walls)


def detect_roughly(rng: Rng, view: View, sensor: Sensor) -> tuple[Boxes, Boxes]:
    """The detections, and the labels that they are scored against."""
    labels, far = view.labels, abs(view.rays(view.labels)) / 50
    by_class = rng.normal(0, 0.25, len(CLASS_NAMES)) - rng.uniform(0.1, 0.8) * _IS_RARE
    evidence = rng.uniform(2.2, 3.6) + by_class[labels.classes] - sensor.fading * far
    evidence += sensor.shading * np.log10(_visible_shares(rng, view) + 0.01) + _own(
        rng, labels, 0.6
    )
    decoys, decoy_evidence = _decoys(rng, view, sensor)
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
    boxes = _measured(rng, view, sensor, things.with_(scores=expit(evidence)))
    boxes = _with_faults(rng, view, boxes, 0.1)
    extra = [_side_lobes(rng, view, sensor, boxes), _speckle(rng, sensor, decoys)]
    boxes = Boxes.concatenate([_with_rival_classes(rng, view, boxes), *extra])
    # The best scores crowd below a ceiling, and some detectors are far surer than they should be.
    ceiling, evidence = rng.uniform(1.4, 4), logit(boxes.scores)
    evidence = ceiling - np.logaddexp(0, 1.5 * (ceiling - evidence)) / 1.5
    # A class may be scored more timidly than the others, whether its boxes are real or false.
    timidity = rng.uniform(0, 1, len(CLASS_NAMES)) ** 3 * np.where(_SIZES_M[:, 0] < 2.5, 0.5, 0.12)
    boxes = boxes.with_(scores=evidence - timidity[boxes.classes] * (evidence + 3))
    boxes = boxes[boxes.scores > sensor.floor]
    if rng.random() < 0.15:
        boxes.scores = rng.uniform(1.5, 4.5) * (boxes.scores + rng.uniform(0, 2))
    return boxes.with_(scores=expit(boxes.scores)), labels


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
    ids = things.ids
    labels = things[
        (things.frames >= (first - before)[ids]) & (things.frames <= (last + after)[ids])
    ]
    wobble = np.column_stack([_drift(rng, view, labels, 5.0) for _ in range(2)])
    labels.geometry[:, :2] += rng.uniform(0.01, 0.06) * wobble
    return labels.in_frame_order()


def _own(rng: Rng, boxes: Boxes, spread: float) -> np.ndarray:
    """Normal noise that each object keeps for good."""
    return rng.normal(0, spread, boxes.ids.max(initial=0) + 1)[boxes.ids]


def _decoys(rng: Rng, view: View, sensor: Sensor) -> tuple[Boxes, np.ndarray]:
    """Things that stand still, in the frames that have them in range; and their evidence."""
    ego, range_m = view.ego, view.range_m
    count = rng.poisson(sensor.decoys * (1 + abs(np.diff(ego)).sum() / (1.6 * range_m)))
    way = np.linspace(*(ego[[0, -1]] + np.array([-0.3, 0.3]) * (ego[-1] - ego[0])), len(ego))
    places = ((ego + way) / 2)[rng.integers(len(ego), size=count)]
    places += range_m * rng.uniform(0.01, 1, count) ** 0.6 * np.exp(2j * np.pi * rng.random(count))
    shares = rng.dirichlet(np.where(_IS_RARE, 2.0, 4.0))
    classes = rng.choice(len(CLASS_NAMES), count, p=shares)
    sizes = _SIZES_M[classes] * rng.lognormal(-0.02, 0.06, (count, 3))
    z = sizes[:, 2] / 2 + rng.normal(0, 0.25, count)
    yaw = rng.choice(view.labels.geometry[:, 6], count) + rng.normal(0, 0.2, count)
    geometry = np.column_stack([as_xy(places), z, sizes, yaw])
    ids = view.labels.ids.max() + 1 + np.arange(count)
    decoys = Boxes.of(geometry, classes, velocities=0.0, ids=ids, sources=-1)
    rows, frames = np.nonzero(abs(places[:, None] - ego) < range_m)
    # Poles and bushes pass for people and bicycles more easily than anything does for a vehicle.
    deceit = sensor.deceit * np.where(sizes[:, 0] < 3, rng.uniform(0.9, 1.4), 0.95)
    likeness = rng.exponential(deceit) - 3.0
    return decoys[rows].with_(frames=frames), likeness.clip(max=1.0)[rows]


def _measured(rng: Rng, view: View, sensor: Sensor, things: Boxes) -> Boxes:
    """With errors that grow as the score falls, and that mostly last."""
    geometry, rays, weak = things.geometry.copy(), view.rays(things), 1 - things.scores
    speed, length = abs(as_complex(things.velocities)), geometry[:, 3].copy()
    scale = sensor.noise * np.exp(_own(rng, things, 0.35))
    memory_s = rng.uniform(2, 12)

    def error(lasting: np.ndarray | float, fresh: np.ndarray | float) -> np.ndarray:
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
    depth = error(0.5 + 0.6 * weak, rng.uniform(0.08, 0.5) * (0.4 + weak)) + 1j * error(0.13, 0.06)
    geometry[:, :2] += as_xy(shift * heading + sensor.depth_error * abs(rays) * depth * sight)
    geometry[:, 2] += error(0.05 + 0.12 * weak, 0.025 + 0.08 * weak)

    # Which way a thing faces is hard to see while it stands, above all if it is a person.
    is_round = (length < 2.5) * (0.7 + 0.8 * (speed < 0.4))
    geometry[:, 6] += (
        error(0.02 + 0.05 * weak, 0.012 + 0.14 * weak**2)
        * (1 + 2.5 * is_round)
        * np.exp(_own(rng, things, 0.5))
    )
    doubt = 0.8 * _drift(rng, view, things, 3.0) + 0.6 * _drift(rng, view, things, 0.1)
    flipped = doubt > rng.uniform(1.7, 2.6) - 1.8 * weak + 0.8 * (speed > 1)
    geometry[:, 6] = wrap(geometry[:, 6] + np.pi * flipped)

    blur = rng.lognormal(0.7 * sensor.is_camera, 0.5) * (0.5 + weak) * (0.1 + 0.06 * speed)
    blur += (length < 1.2) * 0.2 * weak
    velocities = as_complex(things.velocities) * (1 - rng.uniform(0, 0.7) * weak**2)
    velocities += blur * (error(0.7, 0.7) + 0.5j * error(0.7, 0.7)) * heading
    return things.with_(geometry=geometry, velocities=as_xy(velocities))


def _side_lobes(rng: Rng, view: View, sensor: Sensor, boxes: Boxes) -> Boxes:
    """Weaker boxes beside a first one that NMS leaves: on small things, or at another depth."""
    is_small, parts = boxes.geometry[:, 3] < 2.5, [Boxes.of()]
    rays, loss = view.rays(boxes), sensor.lobe_loss
    spread, large_factor = rng.uniform(0.7, 1.3), rng.uniform(1.4, 3.5)
    for _ in range(rng.choice(4, p=[0.25, 0.3, 0.25, 0.2])):
        aside = _drift(rng, view, boxes, 0.4) + 1j * _drift(rng, view, boxes, 0.4)
        shift = (
            spread
            * (0.3 + 0.35 * boxes.geometry[:, 3])
            * (aside * 0.4 + np.exp(1j * np.angle(aside)) * 0.6)
        )
        shift += 2 * sensor.depth_error * rays * _drift(rng, view, boxes, 0.4)
        margin = loss * np.exp(0.35 * _drift(rng, view, boxes, 0.4)) * (0.5 + 0.8 * boxes.scores)
        margin *= np.where(is_small, 1, large_factor)
        geometry = boxes.geometry.copy()
        geometry[:, :2] += as_xy(shift)
        geometry[:, 3:6] *= rng.lognormal(0, 0.04, (len(boxes), 3))
        geometry[:, 6] += rng.normal(0, np.where(is_small, 0.15, 0.05))
        parts.append(
            boxes.with_(
                geometry=geometry, scores=expit(logit(boxes.scores.clip(max=0.85)) - margin)
            )
        )
    return Boxes.concatenate(parts)


def _speckle(rng: Rng, sensor: Sensor, decoys: Boxes) -> Boxes:
    """False boxes that never come back."""
    boxes = decoys[rng.random(len(decoys)) < rng.uniform(0.1, 0.9)]
    boxes.geometry[:, :2] += rng.normal(0, 4, (len(boxes), 2))
    boxes.geometry[:, 6] += rng.normal(0, 0.3, len(boxes))
    boxes.velocities += rng.standard_t(3, (len(boxes), 2)).clip(-20, 20) * 0.3
    return boxes.with_(scores=expit(rng.exponential(0.85 * sensor.deceit, len(boxes)) - 2.45))


def _with_rival_classes(rng: Rng, view: View, boxes: Boxes) -> Boxes:
    """A box of the class that looks alike, beside the right one or, if better, in its place."""
    classes = _LOOKALIKES[boxes.classes]
    is_vehicle = _SIZES_M[boxes.classes, 0] > 4
    other = is_vehicle & _IS_RARE[boxes.classes] & (boxes.geometry[:, 3] < 6.5)
    classes = np.where(other, _CAR, classes)
    classes = np.where(~is_vehicle & (_own(rng, boxes, 1) > 0.5), _PERSON, classes)
    classes[boxes.classes == _PERSON] = CLASS_NAMES.index("bicycle")
    margin = rng.uniform(2.4, 4.4) * (0.45 + 0.9 * boxes.scores)
    margin *= np.where(_IS_RARE[boxes.classes], 0.65, 1) * np.where(boxes.sources < 0, 0.7, 1)
    margin += _own(rng, boxes, 0.8) + 0.6 * _drift(rng, view, boxes, 0.5)
    geometry = boxes.geometry.copy()
    geometry[:, 3:6] *= (_SIZES_M[classes] / geometry[:, 3:6]) ** rng.uniform(0.1, 0.5)
    geometry[:, :2] += rng.normal(0, 0.03, (len(boxes), 2)) * geometry[:, 3:4]
    evidence = logit(boxes.scores)
    # Where the rival wins, it is the right class that loses evidence.
    rivals = replace(boxes, geometry=geometry, classes=classes)
    rivals.scores = expit(evidence - margin.clip(0) - 0.2)
    boxes = boxes.with_(scores=expit(evidence + margin.clip(max=0)))
    if rng.random() < 0.25:  # one class a box
        return Boxes.concatenate([boxes[margin > -0.2], rivals[margin <= -0.2]])
    return Boxes.concatenate([boxes, rivals])
