"""GRAE's network as an associator."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scalars import norm, sigmoid
from grae3dmot.models.stages import PairInputs, Runtime, TrackInputs
from grae3dmot.tracking.associators.grae.features import DECLARED, NAMES, of_flow, of_ray
from grae3dmot.tracking.associators.grae.history import (
    CROWDING,
    HISTORY,
    TRAFFIC,
    after_update,
    before_association,
    crowding_of,
)
from grae3dmot.tracking.associators.grae.tables import graph_tables, pair_tables, track_tables
from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.engine.confidence import least_confidence
from grae3dmot.tracking.engine.gating import gated_pairs
from grae3dmot.tracking.engine.height import HEIGHT_COST, height_miss
from grae3dmot.tracking.engine.kalman import starts_backwards
from grae3dmot.tracking.engine.state import Frame, Pairs, copied, typed
from grae3dmot.tracking.storage.named_columns import checked, joined, split
from grae3dmot.tracking.storage.weights import Card

_BACKWARDS_SHARE = 0.25  # of the affinity, for a new track's leap backwards
_MOST_BOXES, _MOST_PAIRS = 800, 2_000_000  # of complete graphs, which then take several GB


class GraeStream(Associator):
    """One stream's way into and out of the network, with its track features h_j and histories.

    `Grae` runs the network between these steps on one stream, and a `Batch` joins several.
    """

    changes_in_place = False

    def __init__(self, card: Card) -> None:
        model, self.rules, self.classes = card.model, card.tracker.model_dump(), card.classes
        self.refines, self._width = model.track_head, model.width
        self._is_complete = model.has_complete_graphs
        columns = {name: np.array([*map(NAMES.index, v)], np.uint16) for name, v in card.features}
        read = {name for _, names in card.features for name in names}
        self._reads_flow, reads_ray = (not read.isdisjoint(DECLARED[f]) for f in (of_flow, of_ray))
        self._pair: tuple = (
            *(columns[name] for name in ("node", "edge", "pair")),
            *(len(card.classes), model.neighbours, model.spatial_radius, model.geometry == "map"),
            *(model.candidates, model.other_class_candidates, self._reads_flow),
        )
        tables = (columns[name] for name in ("track", "record", "position_terms", "velocity_terms"))
        self._track: tuple = *tables, len(card.classes), self._reads_flow, reads_ray
        self.reset()

    def reset(self) -> None:
        """Forget the sequence."""
        self.features = np.zeros((0, self._width), np.float32)
        self.history, self.traffic = np.zeros(0, HISTORY), np.zeros(1, TRAFFIC)

    def pair_inputs(self, frame: Frame, tracks: np.ndarray) -> PairInputs:
        """Gate the pairs, and gather what the network's first stage reads."""
        if self._is_complete:
            _check_size(len(frame.detections), len(tracks))
        self._predicted, self.traffic = tracks, copied(self.traffic)
        state = self.features, self.history, self.traffic
        tables, history, crowding = _pair_inputs(*frame, tracks, *state, *self._pair)
        inputs = PairInputs._make(tables)
        self.features = inputs.track_features
        self._rows = inputs.pair_tracks, inputs.pair_detections
        self.history, self._crowding = typed(history, HISTORY), typed(crowding, CROWDING)
        return inputs

    def pairs(self, frame: Frame, tracks: np.ndarray, logits: np.ndarray) -> Pairs:
        """Turn the pairs' (E, 1) logits into affinities."""
        affinity = _affinities(frame.detections, tracks, frame.rules, *self._rows, logits)
        return Pairs(*self._rows, affinity)

    def remember(self, frame: Frame, tracks: np.ndarray, m: np.ndarray) -> None:
        """Move each track's h_j towards the m_i of the detection that it took, and its history."""
        state = self.features, self.history, self.traffic, self._crowding, self._predicted
        self.features, history, *self._choices = _remembered(
            *frame, tracks, *state, *self._rows, m, self._reads_flow
        )
        self.history = typed(history, HISTORY)

    def track_inputs(self, frame: Frame, tracks: np.ndarray) -> TrackInputs:
        """Gather what the track head reads."""
        state = tracks, self.history, self.traffic, frame.stream, frame.rules
        tables = track_tables(*state, *self._track)
        return TrackInputs._make((*tables, self.features, *self._choices))

    def get_state(self) -> dict[str, np.ndarray]:
        """The track features, and a column each of the histories and the traffic."""
        tables = split("history", self.history) | split("traffic", self.traffic)
        return tables | {"features": self.features}

    def set_state(self, state: dict[str, np.ndarray], tracks: np.ndarray) -> None:
        """Take back what `get_state` gave."""
        self.features = checked(state, "features", np.empty((len(tracks), self._width), np.float32))
        self.history = joined("history", HISTORY, state, len(tracks))
        self.traffic = joined("traffic", TRAFFIC, state, 1)


class Grae(GraeStream):
    """Runs a network of GRAE's family on one stream."""

    def __init__(self, card: Card, runtime: Runtime) -> None:
        super().__init__(card)
        self.runtime, self.can_batch = runtime, runtime.can_batch and not self._is_complete

    def associate(self, frame: Frame, tracks: np.ndarray) -> Pairs:
        """Score the gated pairs with the network's first stage."""
        inputs = self.pair_inputs(frame, tracks)
        logits, *encoded = self.runtime.score_pairs(inputs)
        self._encoded = *encoded, inputs.pair_tracks
        return self.pairs(frame, tracks, logits)

    def refine(self, frame: Frame, tracks: np.ndarray) -> None:
        """Let the track head, if there is one, set the confidences and correct the filter."""
        self.remember(frame, tracks, self._encoded[0])
        if self.refines:
            head = self.runtime.run_track_head(self.track_inputs(frame, tracks), *self._encoded)
            apply_track_head(tracks, frame.stream, frame.rules, *head)


def _check_size(boxes: int, tracks: int) -> None:
    if boxes > _MOST_BOXES or boxes * tracks > _MOST_PAIRS:
        raise GraeError(
            f"{boxes:,} boxes and {tracks:,} tracks are too many for a network that compares all "
            f"with all, whose limits are {_MOST_BOXES} boxes and {_MOST_PAIRS:,} pairs; raise "
            "min_score, or use the default model"
        )


@kernel
def _pair_inputs(
    boxes: np.ndarray,
    streams: np.ndarray,
    rules: np.ndarray,
    tracks: np.ndarray,
    features: np.ndarray,
    history: np.ndarray,
    traffics: np.ndarray,
    node_columns: np.ndarray,
    edge_columns: np.ndarray,
    pair_columns: np.ndarray,
    class_count: int,
    degree: int,
    radius_m: float,
    on_map: bool,
    count: int,
    other_count: int,
    reads_flow: bool,
) -> tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]:
    """The `PairInputs`, the live tracks' HISTORY and the detections' CROWDING."""
    track_rows, box_rows = gated_pairs(boxes, tracks, rules, count, other_count)
    stream, rule, traffic = streams[0], rules[0], traffics[0]
    h, history = before_association(tracks, features, history, stream, traffic)
    crowding = crowding_of(boxes, rule)
    facts = boxes, stream, rule, crowding, traffic
    graph = graph_tables(facts, node_columns, edge_columns, class_count, degree, radius_m, on_map)
    pairs = pair_tables(
        facts, tracks, history, track_rows, box_rows, pair_columns, on_map, reads_flow
    )
    return (*graph, h, *pairs, track_rows, box_rows), history, crowding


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
        apart = rules[0].use_height * HEIGHT_COST * height_miss(track, box) ** 2
        affinity[pair] = sigmoid(float(logits[pair, 0]) - apart)
        if weight:
            affinity[pair] += weight * (math.exp(-norm(box.centre - track.centre)) - affinity[pair])
        if rules[0].fast_births and starts_backwards(track, box):
            affinity[pair] *= _BACKWARDS_SHARE
    return affinity


@kernel
def _remembered(
    boxes: np.ndarray,
    streams: np.ndarray,
    rules: np.ndarray,
    tracks: np.ndarray,
    features: np.ndarray,
    history: np.ndarray,
    traffic: np.ndarray,
    crowding: np.ndarray,
    predicted: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    m: np.ndarray,
    reads_flow: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The updated h_j and HISTORY, and the track head's `taken` and `passed`."""
    history = after_update(
        history, predicted, tracks, boxes, crowding, traffic[0], streams[0], rules[0], reads_flow
    )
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
    return updated, history, taken, passed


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
