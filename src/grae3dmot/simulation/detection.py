"""What a detector reports of a scene.

Real objects and decoys pass through one process. Each gives some evidence in every frame. That is
the logit of its score, and the weaker it is, the worse the box. Evidence and errors drift, the
faster the more the view changes.
"""

import numpy as np
from scipy.special import expit, logit

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.spatial.geometry import as_complex, as_xy, wrap
from grae3dmot.simulation.box_errors import with_errors, with_faults, with_jitter
from grae3dmot.simulation.detector import SMALL_M, Detector, View, lifelong, lot
from grae3dmot.simulation.traffic import Rng

_FADING_M = 50.0  # the range over which `Detector.fading` is lost
_WALL_SPREAD_M = 40.0  # of the range at which a wall hides an object
_MOST_DECOY_EVIDENCE = 1.0
_VAN_M = 6.5  # a shorter truck or bus is taken for a car


def detect(rng: Rng, view: View, detector: Detector) -> Boxes:
    """Return the detections of all frames, in frame order and without identities."""
    things, evidence, _ = perceive(rng, view, detector)
    return report(rng, view, detector, things, evidence)


def perceive(rng: Rng, view: View, detector: Detector) -> tuple[Boxes, np.ndarray, np.ndarray]:
    """Return the N boxes of objects and decoys, their (N,) evidence, and which (N,) are real."""
    labels, ranges_m, kinds = view.labels, abs(view.rays(view.labels)), view.kinds
    by_class = rng.normal(0, detector.class_spread, len(kinds.names)) - detector.rarity * kinds.rare
    evidence = detector.evidence + by_class[labels.classes] - detector.fading * ranges_m / _FADING_M
    evidence += lifelong(rng, labels, detector.object_spread)
    if detector.shading:
        walls = view.drift(rng, labels, 4.0) + (ranges_m - detector.walls_m) / _WALL_SPREAD_M
        visible = view.visibility(detector.opacity) * expit(-4 * walls)
        evidence += detector.shading * np.log10(visible + 0.01)
    decoys, decoy_evidence = _decoys(rng, view, detector)
    things, evidence = Boxes.concatenate([labels, decoys]), np.r_[evidence, decoy_evidence]
    # Some decoys stand in the rows and go with the traffic, or company would give the real away.
    _, first, objects = np.unique(things.ids, return_index=True, return_inverse=True)
    chance = detector.impostors * np.where(abs(as_complex(things.velocities[first])) > 0.5, 0.5, 1)
    is_object = np.arange(len(things)) < len(labels)
    is_impostor = is_object & (lot(rng, things) < chance[objects])
    evidence = np.where(is_impostor, 0.2 * evidence - 1.7 + lifelong(rng, things, 0.45), evidence)
    is_real = is_object & ~is_impostor
    drift = detector.drift * np.where(is_real, 1, 0.7) * view.drift(rng, things, detector.drift_s)
    return things, evidence + drift, is_real


def report(rng: Rng, view: View, detector: Detector, things: Boxes, evidence: np.ndarray) -> Boxes:
    """Return the detections of what `perceive` gave, in frame order and without identities."""
    odds = detector.faint_misses * np.exp(-1.3 * evidence)
    seen = rng.random(len(things)) < (1 - detector.dropouts) / (1 + odds)
    flicker = detector.flicker * view.drift(rng, things, detector.flicker_s)
    evidence = evidence + detector.boldness + flicker
    seen &= (evidence > detector.floor) & ~things.flagged(NO_POINTS)
    boxes = things.with_(scores=expit(evidence))[seen]
    boxes = with_faults(rng, view, detector, with_errors(rng, view, detector, boxes))
    false = [*_duplicates(rng, view, detector, boxes), _speckle(rng, view, detector)]
    boxes = Boxes.concatenate([_with_rivals(rng, view, detector, boxes), *false])
    boxes = _rescored(rng, view, detector, boxes)
    boxes = boxes[rng.permutation(len(boxes))].in_frame_order()
    return Boxes.of(
        boxes.geometry, boxes.classes, boxes.scores, boxes.velocities, frames=boxes.frames
    )


def _scenery(rng: Rng, view: View, detector: Detector, around: np.ndarray) -> Boxes:
    """Draw a box that stands in range of each of the (N,) complex points."""
    count, kinds = len(around), view.kinds
    ranges_m = view.range_m * rng.uniform(0.01, 1, count) ** 0.6
    places = around + ranges_m * np.exp(2j * np.pi * rng.random(count))
    classes = rng.choice(len(kinds.names), count, p=rng.dirichlet(np.where(kinds.rare, 2.0, 4.0)))
    sizes = kinds.sizes_m[classes] * rng.lognormal(-0.02, 0.06, (count, 3))
    z = sizes[:, 2] / 2 + rng.normal(0, 0.25, count)
    yaw = rng.normal(rng.choice(np.r_[view.labels.geometry[:, 6], 0], count), detector.disorder_rad)
    geometry = np.column_stack([as_xy(places), z, sizes, wrap(yaw)])
    return Boxes.of(geometry, classes, velocities=0.0, sources=-1)


def _decoys(rng: Rng, view: View, detector: Detector) -> tuple[Boxes, np.ndarray]:
    """Draw things that stand still, in the frames that have them in range, and their evidence."""
    ego = view.ego
    count = rng.poisson(detector.decoys * (1 + abs(np.diff(ego)).sum() / (1.6 * view.range_m)))
    beyond = 0.3 * (ego[-1] - ego[0])  # so that the way's ends have as many as its middle
    way = (ego + np.linspace(ego[0] - beyond, ego[-1] + beyond, len(ego))) / 2
    decoys = _scenery(rng, view, detector, way[rng.integers(len(ego), size=count)])
    decoys.ids = view.labels.ids.max(initial=0) + 1 + np.arange(count)
    # Poles and bushes pass for people and bicycles more easily than anything does for a vehicle.
    deceit = detector.deceit * np.where(decoys.geometry[:, 3] < 3, rng.uniform(0.9, 1.4), 0.95)
    evidence = (detector.decoy_evidence + rng.exponential(deceit)).clip(max=_MOST_DECOY_EVIDENCE)
    rows, frames = np.nonzero(abs(as_complex(decoys.geometry)[:, None] - ego) < view.range_m)
    return decoys[rows].with_(frames=frames), evidence[rows]


def _speckle(rng: Rng, view: View, detector: Detector) -> Boxes:
    """Draw false boxes that come once, or a few times in frames close to each other."""
    last = len(view.ego) - 1
    count = rng.poisson(detector.speckle * len(view.ego) / (1 + detector.speckle_repeats))
    frames = rng.integers(last + 1, size=count)
    rows = np.repeat(np.arange(count), 1 + rng.poisson(detector.speckle_repeats, count))
    boxes = _scenery(rng, view, detector, view.ego[frames])[rows]
    shifted = frames[rows] + rng.integers(-2, 3, len(rows)) * (np.diff(rows, prepend=-1) == 0)
    boxes.frames = shifted.clip(0, last)
    boxes.geometry[:, 6] = wrap(rng.normal(boxes.geometry[:, 6], 0.3))
    boxes.velocities = 0.3 * rng.standard_t(3, (len(rows), 2)).clip(-20, 20)
    evidence = detector.speckle_evidence + rng.exponential(
        detector.speckle_deceit * detector.deceit, len(rows)
    )
    boxes.scores = expit(rng.normal(evidence, detector.speckle_spread))
    return with_jitter(rng, detector, boxes[abs(view.rays(boxes)) < view.range_m])


def _duplicates(rng: Rng, view: View, detector: Detector, boxes: Boxes) -> list[Boxes]:
    """Draw the weaker boxes that NMS leaves beside a first one, or at another depth."""
    parts = []
    for chance in np.arange(detector.duplicates, 0, -1):
        copies = boxes[rng.random(len(boxes)) < chance]
        x, y, depth, loss = (view.drift(rng, copies, 0.4) for _ in range(4))
        geometry, is_small = copies.geometry, copies.geometry[:, 3] < SMALL_M
        reach_m = detector.duplicate_reach * (0.3 + 0.35 * geometry[:, 3])
        shift = reach_m * (0.4 * (x + 1j * y) + 0.6 * np.exp(1j * np.arctan2(y, x)))
        geometry[:, :2] += as_xy(shift + 2 * detector.depth_error * view.rays(copies) * depth)
        geometry[:, 3:6] *= rng.lognormal(0, 0.04, (len(copies), 3))
        geometry[:, 6] = wrap(rng.normal(geometry[:, 6], np.where(is_small, 0.15, 0.05)))
        loss = np.where(is_small, *detector.duplicate_loss) * np.exp(0.35 * loss)
        evidence = logit(copies.scores.clip(max=0.85)) - loss * (0.5 + 0.8 * copies.scores)
        parts.append(copies.with_(scores=expit(evidence)))
    return parts


def _with_rivals(rng: Rng, view: View, detector: Detector, boxes: Boxes) -> Boxes:
    """Add a box of the class that looks alike, beside the right one or in its place."""
    if not detector.rivals and not detector.twins:
        return boxes
    kinds, length = view.kinds, boxes.geometry[:, 3]
    person, two_wheeler = np.argsort(kinds.sizes_m[:, 0])[:2]
    is_vehicle, is_rare = kinds.sizes_m[boxes.classes, 0] > SMALL_M, kinds.rare[boxes.classes]
    classes = kinds.lookalikes[boxes.classes]
    classes[is_vehicle & is_rare & (length < _VAN_M)] = kinds.shares.argmax()
    classes[~is_vehicle & (lot(rng, boxes) < 0.31)] = person
    classes[boxes.classes == person] = two_wheeler
    loss = detector.rival_loss * (0.45 + 0.9 * boxes.scores)
    loss *= np.where(is_rare, 0.65, 1) * np.where(boxes.sources < 0, 0.7, 1)
    doubt = lifelong(rng, boxes, 0.8) + 0.6 * view.drift(rng, boxes, 0.5)
    is_twin = is_vehicle & (lot(rng, boxes) < detector.twins)
    loss = np.where(is_twin, 0.3 * doubt - 0.1, loss + doubt)
    contested = (is_twin | (rng.random(len(boxes)) < detector.rivals)) & (classes != boxes.classes)
    geometry, evidence = boxes.geometry.copy(), logit(boxes.scores)
    # The rival has some of its own class's shape, along the same long side.
    usual = kinds.sizes_m[classes]
    turned = is_vehicle & (geometry[:, 4] > length)
    usual[turned, :2] = usual[turned, 1::-1]
    geometry[:, 3:6] *= (usual / geometry[:, 3:6]) ** rng.uniform(0.1, 0.5)
    geometry[:, :2] += rng.normal(0, 0.03, (len(boxes), 2)) * geometry[:, 3:4]
    # Where the rival wins, it is the right class that loses evidence.
    scores = expit(evidence - loss.clip(0) - 0.2)
    rivals = boxes.with_(geometry=geometry, classes=classes, scores=scores)
    boxes = boxes.with_(scores=expit(evidence + contested * loss.clip(max=0)))
    if detector.one_class:
        contested &= rivals.scores > boxes.scores
        boxes = boxes[~contested]
    return Boxes.concatenate([boxes, rivals[contested]])


def _rescored(rng: Rng, view: View, detector: Detector, boxes: Boxes) -> Boxes:
    """Put the scores on the detector's own scale, and leave out the boxes below its floor."""
    evidence = logit(boxes.scores)
    evidence -= np.logaddexp(0, 1.5 * (evidence - detector.ceiling)) / 1.5
    # A class may be scored more timidly than the others, whether its boxes are real or false.
    most = detector.timidity * np.where(view.kinds.sizes_m[:, 0] < SMALL_M, 0.5, 0.12)
    evidence -= (most * rng.random(len(most)) ** 3)[boxes.classes] * (evidence + 3)
    scores = expit(detector.sharpness * (evidence + detector.offset))
    if detector.scores != "evidence":
        drawn = lot(rng, boxes) if detector.scores == "by_object" else rng.random(len(boxes))
        room = (1 - detector.least_score) * (detector.scores != "constant")
        scores = detector.least_score + room * drawn
    return boxes.with_(scores=scores)[evidence > detector.floor]
