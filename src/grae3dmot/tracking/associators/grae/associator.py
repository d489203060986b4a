"""GRAE's network as an associator."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.scalars import norm, sigmoid
from grae3dmot.models.stages import PairInputs, Runtime, TrackInputs
from grae3dmot.tracking.associators.grae.features import NAMES
from grae3dmot.tracking.associators.grae.tables import graph_tables, pair_tables, track_tables
from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.calibration.scores import least_confidence
from grae3dmot.tracking.engine.gating import gated_pairs
from grae3dmot.tracking.engine.kalman import starts_backwards
from grae3dmot.tracking.engine.state import Frame, Pairs
from grae3dmot.tracking.storage.named_columns import checked
from grae3dmot.tracking.storage.weights import Card


class GraeStream:
    """One stream's way into and out of the network, with its track features h_j.

    Tracking runs the network between these steps on one stream, and training on several at once.
    """

    def __init__(self, card: Card) -> None:
        model, self._class_count = card.model, len(card.classes)
        columns = {name: np.array([*map(NAMES.index, v)], np.int64) for name, v in card.features}
        on_map = model.geometry == "map"
        graph = self._class_count, model.neighbours, model.spatial_radius, on_map
        self._graph = columns["node"], columns["edge"], *graph
        self._gate = model.candidates, model.other_class_candidates
        self._pair = columns["pair"], on_map
        terms = columns["position_terms"], columns["velocity_terms"]
        self._track = columns["track"], columns["record"], *terms
        self.features = np.zeros((0, model.width), np.float32)

    def pair_inputs(self, frame: Frame, tracks: np.ndarray) -> PairInputs:
        boxes, stream, rules = frame
        self._rows = rows = gated_pairs(boxes, tracks, rules, *self._gate)
        self.features = _surviving(self.features, tracks)
        graph = graph_tables(boxes, stream, rules, *self._graph)
        pairs = pair_tables(boxes, tracks, stream, rules, *rows, *self._pair)
        return PairInputs._make((*graph, self.features, *pairs, *rows))

    def pairs(self, frame: Frame, tracks: np.ndarray, logits: np.ndarray) -> Pairs:
        affinity = _affinities(frame.detections, tracks, frame.rules, *self._rows, logits)
        return Pairs(*self._rows, affinity)

    def remember(self, frame: Frame, tracks: np.ndarray, m: np.ndarray) -> None:
        """Move each track's h_j towards the m_i of the detection that it took."""
        self.features, *self._choices = _remembered(
            self.features, tracks, frame.rules, *self._rows, m
        )

    def track_inputs(self, frame: Frame, tracks: np.ndarray) -> TrackInputs:
        tables = track_tables(tracks, frame.stream, frame.rules, *self._track, self._class_count)
        return TrackInputs._make((*tables, self.features, *self._choices))


class Grae(Associator):
    def __init__(self, card: Card, runtime: Runtime) -> None:
        self.rules, self.classes = card.tracker.model_dump(), card.classes
        self.refines = card.model.track_head
        self._stream, self._runtime = GraeStream(card), runtime

    def associate(self, frame: Frame, tracks: np.ndarray) -> Pairs:
        inputs = self._stream.pair_inputs(frame, tracks)
        logits, *self._encoded = self._runtime.score_pairs(inputs)
        self._encoded.append(inputs.pair_tracks)
        return self._stream.pairs(frame, tracks, logits)

    def refine(self, frame: Frame, tracks: np.ndarray) -> None:
        self._stream.remember(frame, tracks, self._encoded[0])
        if self.refines:
            inputs = self._stream.track_inputs(frame, tracks)
            judged = self._runtime.run_track_head(inputs, *self._encoded)
            apply_track_head(tracks, frame.stream, frame.rules, *judged)

    def get_state(self) -> dict[str, np.ndarray]:
        return {"features": self._stream.features}

    def set_state(self, state: dict[str, np.ndarray], tracks: np.ndarray) -> None:
        like = np.empty((len(tracks), self._stream.features.shape[1]), np.float32)
        self._stream.features = checked(state, "features", like)

    def reset(self) -> None:
        self._stream.features = self._stream.features[:0]


@kernel
def _surviving(features: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    kept = np.zeros((len(tracks), features.shape[1]), np.float32)
    for row, track in enumerate(tracks):
        for column in range(features.shape[1]):
            kept[row, column] = features[track.earlier_row, column]
    return kept


@kernel
def _affinities(
    boxes: np.ndarray,
    tracks: np.ndarray,
    rules: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    logits: np.ndarray,
) -> np.ndarray:
    affinity, weight = np.full(len(track_rows), 0.0), rules[0].distance_weight
    for pair in range(len(track_rows)):
        track, box = tracks[track_rows[pair]], boxes[box_rows[pair]]
        affinity[pair] = sigmoid(float(logits[pair, 0]))
        if weight:
            affinity[pair] += weight * (math.exp(-norm(box.centre - track.centre)) - affinity[pair])
        if rules[0].fast_births and starts_backwards(track, box):
            affinity[pair] *= 0.25
    return affinity


@kernel
def _remembered(
    features: np.ndarray,
    tracks: np.ndarray,
    rules: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    m: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The updated h_j, and the track head's `taken` and `passed`."""
    updated = np.zeros((len(tracks), features.shape[1]), np.float32)
    taken, passed = np.full(len(tracks), 0), np.zeros((len(track_rows), 1), np.float32)
    for row, track in enumerate(tracks):
        taken[row], is_new = track.detection + 1, track.earlier_row < 0
        rate = np.float32(1.0 if is_new else rules[0].feature_rate * track.affinity)
        for column in range(features.shape[1]):
            h = np.float32(0) if is_new else features[row, column]
            updated[row, column] = h + rate * (m[track.detection, column] - h) if taken[row] else h
    for pair in range(len(track_rows)):
        passed[pair, 0] = tracks[track_rows[pair]].detection != box_rows[pair]
    return updated, taken, passed


@kernel
def apply_track_head(
    tracks: np.ndarray,
    streams: np.ndarray,
    rules: np.ndarray,
    confidence_logit: np.ndarray,
    hint: np.ndarray,
    position_correction: np.ndarray,
    velocity_correction: np.ndarray,
    lag: np.ndarray,
    size_weight: np.ndarray,
) -> None:
    """Take in the track head's outputs."""
    for row, track in enumerate(tracks):
        heading = track.last.heading
        track.centre += complex(position_correction[row, 0], position_correction[row, 1]) * heading
        track.velocity += (
            complex(velocity_correction[row, 0], velocity_correction[row, 1]) * heading
        )
        if track.detection >= 0:
            track.z_lag, track.yaw_lag = lag[row, 0], lag[row, 1]
        track.size_weight = size_weight[row, 0]
        judged = sigmoid(confidence_logit[row, 0] + rules[0].hint_weight * hint[row, 0])
        track.confidence = max(judged, least_confidence(track, streams[0], rules[0]))
