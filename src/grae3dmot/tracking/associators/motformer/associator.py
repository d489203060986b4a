"""3DMOTFormer's network as an associator."""

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.scalars import sigmoid, squared
from grae3dmot.core.spatial.geometry import as_complex, as_xy
from grae3dmot.core.spatial.sweep import sweep_of, window
from grae3dmot.models.motformer.inputs import Inputs, regresses_velocity
from grae3dmot.models.stages import Runtime
from grae3dmot.tracking.associators.interface import Associator, candidates
from grae3dmot.tracking.associators.motformer.features import node_table, pair_table
from grae3dmot.tracking.engine.state import Frame, Pairs
from grae3dmot.tracking.storage.named_columns import checked
from grae3dmot.tracking.storage.weights import Card


def is_first(frame: Frame) -> bool:
    """Whether this is the sequence's first frame."""
    return bool(frame.stream["age_s"][0] == 0)


class MotformerStream(Associator):
    """One stream's way into and out of the network, with the velocities that it regressed.

    The caller keeps the track features: as arrays in tracking, and with gradients in training.
    """

    changes_in_place = False

    def __init__(self, card: Card) -> None:
        self.rules, self.classes = card.tracker.model_dump(), card.classes
        self._names = card.features
        self._radius, self._regresses = card.model.spatial_radius, regresses_velocity(card.features)
        self.velocities = np.zeros(0, complex)  # NaN where the engine's estimate is used

    def inputs(self, frame: Frame, tracks: np.ndarray) -> Inputs:
        """Gather the inputs, with the track features' rows in what the last frame left."""
        boxes, rows, tracks = frame.detections, tracks["earlier_row"], tracks.copy()
        self.velocities = self.velocities[rows]
        predicted = tracks["last"]["centre"] + self.velocities * tracks["unseen_s"]
        tracks["centre"] = np.where(np.isnan(predicted), tracks["centre"], predicted)
        track_rows, box_rows = candidates(frame, tracks)
        self._links = np.column_stack([box_rows, track_rows])
        return Inputs(
            node_table(frame, self._names.node, len(self.classes)),
            _neighbours(boxes, self._radius),
            rows.copy(),
            _neighbours(tracks["last"].copy(), self._radius),
            pair_table(boxes[box_rows], tracks[track_rows], self._names.pair),
            self._links,
        )

    def matches(self, frame: Frame, logits: np.ndarray) -> Pairs:
        """Only the chosen pairs, which leaves the engine's assignment nothing to decide."""
        order = np.lexsort((-logits[:, 0], self._links[:, 0]))
        links = self._links[order]
        affinity = _greedy(frame.detections, frame.rules, links, logits[order, 0])
        chosen = affinity > 0
        return Pairs(links[chosen, 1], links[chosen, 0], affinity[chosen])

    def remember(self, frame: Frame, tracks: np.ndarray, velocities: np.ndarray) -> np.ndarray:
        """Each track's row among the detections' features, followed by the encoded tracks."""
        boxes, taken = frame.detections, tracks["detection"]
        rows = np.where(taken >= 0, taken, len(boxes) + np.arange(len(tracks)))
        fresh = boxes["velocity"] if is_first(frame) else velocities @ np.array([1, 1j])
        fresh = np.where(self._regresses & ~np.isnan(boxes["velocity"]), fresh, np.nan)
        self.velocities = np.concatenate([fresh, self.velocities])[rows]
        return rows


class Motformer(MotformerStream):
    """Runs 3DMOTFormer on one stream."""

    def __init__(self, card: Card, runtime: Runtime) -> None:
        super().__init__(card)
        self._runtime, self._features = runtime, np.zeros((0, card.model.width), np.float32)

    def associate(self, frame: Frame, tracks: np.ndarray) -> Pairs:
        """Give the pairs that a greedy choice on the network's affinities takes."""
        inputs = self.inputs(frame, tracks)
        inputs = inputs._replace(track_features=self._features[inputs.track_features])
        logits, self._regressed, embeddings, d, t = self._runtime.score_pairs(inputs)
        self._features = np.concatenate([embeddings if is_first(frame) else d, t])
        return self.matches(frame, logits)

    def refine(self, frame: Frame, tracks: np.ndarray) -> None:
        """Give each track the feature of its detection, or else keep its own."""
        self._features = self._features[self.remember(frame, tracks, self._regressed)]

    def get_state(self) -> dict[str, np.ndarray]:
        """Each track's feature and regressed velocity."""
        return {"features": self._features, "velocities": as_xy(self.velocities)}

    def set_state(self, state: dict[str, np.ndarray], tracks: np.ndarray) -> None:
        """Take back what `get_state` gave."""
        like = np.empty((len(tracks), self._features.shape[1]), np.float32)
        velocities = as_complex(checked(state, "velocities", np.empty((len(tracks), 2))))
        self._features, self.velocities = checked(state, "features", like), velocities

    def reset(self) -> None:
        """Forget the sequence."""
        self._features, self.velocities = self._features[:0], self.velocities[:0]


@kernel
def _neighbours(boxes: np.ndarray, radius: float) -> np.ndarray:
    """(L, 2) rows of every two boxes of one class within `radius`, and of each with itself."""
    sweep, rows = sweep_of(boxes), []
    for row, box in enumerate(boxes):
        for place in window(sweep, box.centre, radius + 1):
            near = squared(sweep.centres[place] - box.centre) <= radius**2
            if near and boxes[sweep.rows[place]].class_id == box.class_id:
                rows.append((row, sweep.rows[place]))
    links = np.full((len(rows), 2), 0)
    for link, (row, other) in enumerate(rows):
        links[link, 0], links[link, 1] = row, other
    return links


@kernel
def _greedy(
    boxes: np.ndarray, rules: np.ndarray, links: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Links come by detection, best first. Each keeps its affinity if both ends are still free."""
    affinity, rule, served = np.full(len(links), 0.0), rules[0], -1
    used = np.full(links[:, 1].max() + 1 if len(links) else 0, 0)
    for link in range(len(links)):
        box, track, value = links[link, 0], links[link, 1], sigmoid(float(logits[link]))
        least = rule.high_affinity if boxes[box].score > rule.high_score else rule.low_affinity
        if box != served and value > least and not used[track]:
            affinity[link], served, used[track] = value, box, 1
    return affinity
