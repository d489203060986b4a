"""The false boxes of a hard detector."""

import numpy as np
from scipy.special import expit, logit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_xy
from grae3dmot.simulation.practice_detectors import _LOOKALIKES, View, _drift, _own
from grae3dmot.simulation.sensor import CAR, IS_RARE, PERSON, Rng, Sensor
from grae3dmot.simulation.worlds import _SIZES_M, CLASS_NAMES


def decoys_in(rng: Rng, view: View, sensor: Sensor) -> tuple[Boxes, np.ndarray]:
    """Things that stand still, in the frames that have them in range; and their evidence."""
    ego, range_m = view.ego, view.range_m
    count = rng.poisson(sensor.decoys * (1 + abs(np.diff(ego)).sum() / (1.6 * range_m)))
    beyond = 0.3 * (ego[-1] - ego[0])  # so that the way's ends have as many as its middle
    way = np.linspace(ego[0] - beyond, ego[-1] + beyond, len(ego))
    places = ((ego + way) / 2)[rng.integers(len(ego), size=count)]
    places += range_m * rng.uniform(0.01, 1, count) ** 0.6 * np.exp(2j * np.pi * rng.random(count))
    shares = rng.dirichlet(np.where(IS_RARE, 2.0, 4.0))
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


def speckle(rng: Rng, sensor: Sensor, decoys: Boxes) -> Boxes:
    """False boxes that never come back."""
    boxes = decoys[rng.random(len(decoys)) < rng.uniform(0.1, 0.9)]
    boxes.geometry[:, :2] += rng.normal(0, 4, (len(boxes), 2))
    boxes.geometry[:, 6] += rng.normal(0, 0.3, len(boxes))
    boxes.velocities += rng.standard_t(3, (len(boxes), 2)).clip(-20, 20) * 0.3
    return boxes.with_(scores=expit(rng.exponential(0.85 * sensor.deceit, len(boxes)) - 2.45))


def side_lobes(rng: Rng, view: View, sensor: Sensor, boxes: Boxes) -> Boxes:
    """Weaker boxes beside a first one that NMS leaves: on small things, or at another depth."""
    is_small, parts = boxes.geometry[:, 3] < 2.5, [Boxes.of()]
    rays, loss = view.rays(boxes), sensor.lobe_loss
    reach_m = rng.uniform(0.7, 1.3) * (0.3 + 0.35 * boxes.geometry[:, 3])
    large_factor = rng.uniform(1.4, 3.5)
    for _ in range(rng.choice(4, p=[0.25, 0.3, 0.25, 0.2])):
        aside = _drift(rng, view, boxes, 0.4) + 1j * _drift(rng, view, boxes, 0.4)
        shift = reach_m * (aside * 0.4 + np.exp(1j * np.angle(aside)) * 0.6)
        shift += 2 * sensor.depth_error * rays * _drift(rng, view, boxes, 0.4)
        margin = loss * np.exp(0.35 * _drift(rng, view, boxes, 0.4)) * (0.5 + 0.8 * boxes.scores)
        margin *= np.where(is_small, 1, large_factor)
        geometry = boxes.geometry.copy()
        geometry[:, :2] += as_xy(shift)
        geometry[:, 3:6] *= rng.lognormal(0, 0.04, (len(boxes), 3))
        geometry[:, 6] += rng.normal(0, np.where(is_small, 0.15, 0.05))
        scores = expit(logit(boxes.scores.clip(max=0.85)) - margin)
        parts.append(boxes.with_(geometry=geometry, scores=scores))
    return Boxes.concatenate(parts)


def with_rival_classes(rng: Rng, view: View, boxes: Boxes) -> Boxes:
    """A box of the class that looks alike, beside the right one or, if better, in its place."""
    classes = _LOOKALIKES[boxes.classes]
    is_vehicle = _SIZES_M[boxes.classes, 0] > 4
    is_van = is_vehicle & IS_RARE[boxes.classes] & (boxes.geometry[:, 3] < 6.5)
    classes = np.where(is_van, CAR, classes)
    classes = np.where(~is_vehicle & (_own(rng, boxes, 1) > 0.5), PERSON, classes)
    classes[boxes.classes == PERSON] = CLASS_NAMES.index("bicycle")
    margin = rng.uniform(2.4, 4.4) * (0.45 + 0.9 * boxes.scores)
    margin *= np.where(IS_RARE[boxes.classes], 0.65, 1) * np.where(boxes.sources < 0, 0.7, 1)
    margin += _own(rng, boxes, 0.8) + 0.6 * _drift(rng, view, boxes, 0.5)
    geometry = boxes.geometry.copy()
    geometry[:, 3:6] *= (_SIZES_M[classes] / geometry[:, 3:6]) ** rng.uniform(0.1, 0.5)
    geometry[:, :2] += rng.normal(0, 0.03, (len(boxes), 2)) * geometry[:, 3:4]
    evidence = logit(boxes.scores)
    # Where the rival wins, it is the right class that loses evidence.
    rivals = boxes.with_(geometry=geometry, classes=classes)
    rivals.scores = expit(evidence - margin.clip(0) - 0.2)
    boxes = boxes.with_(scores=expit(evidence + margin.clip(max=0)))
    if rng.random() < 0.25:  # one class a box
        return Boxes.concatenate([boxes[margin > -0.2], rivals[margin <= -0.2]])
    return Boxes.concatenate([boxes, rivals])
