"""The refiner: four small networks, their file, and the steps that they and their training run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.spatial.geometry import as_xy
from grae3dmot.core.terms import Terms
from grae3dmot.tracking.offline.features import neighbour_features, row_features
from grae3dmot.tracking.offline.linking import Links
from grae3dmot.tracking.offline.lives import TrackRows, TrackSummaries, lives_of
from grae3dmot.tracking.offline.output import JudgedRows, least_score_at
from grae3dmot.tracking.offline.passes import Observations
from grae3dmot.tracking.offline.recording import Features, Recording
from grae3dmot.tracking.offline.smoothing import SmootherInputs, smoothed_boxes, smoother_inputs
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.tracking.offline.tracklets import Tracklets, agreed_tracklets

FORMAT_VERSION = 1
_KIND = "offline judge"
# Each field of `Refiner`, and its name in the file.
_NETWORKS = {
    "links": "joins",
    "smoothing": "shapes",
    "confidence": "confidence",
    "presence": "presence",
}
_HEADER = {
    "link_features": "join_features",
    "row_features": "row_features",
    "trained_on": "trained_on",
    "terms": "terms",
}
_BATCH_ROWS = 4000  # bounds the memory of features, however long the recording is
# A track is left out unjudged if the passes never gave it this share of the least output score,
# and if they believe in less than this share of the boxes that score like its best.
_HOPELESS = 0.1
PRESENT = 0.45  # a row beyond the detections must be expected within about a metre

Layers = list[tuple[np.ndarray, np.ndarray]]


def as_matrix(features: Features, names: list[str]) -> np.ndarray:
    """Lay the named features out as (N, names). A feature may be one number for all rows."""
    matrix = np.empty((len(names), max(np.size(features[name]) for name in names)), np.float32)
    for row, name in enumerate(names):
        matrix[row] = features[name]
    return matrix.T


def perceptron(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Run x (N, features) through linear layers with a ReLU between each two."""
    for weight, bias in layers[:-1]:
        x = x @ weight.T
        x += bias
        np.maximum(x, 0, out=x)
    return x @ layers[-1][0].T + layers[-1][1]


def probabilities(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Run a network whose one output is a logit, and give its sigmoid (N,)."""
    return expit(perceptron(layers, x)[:, 0].astype(float))


def named_arrays(networks: dict[str, Layers]) -> dict[str, np.ndarray]:
    """Name the weights and biases of some networks, as a file holds them."""
    return {
        f"{name}.{index}.{part}": array
        for name, layers in networks.items()
        for index, layer in enumerate(layers)
        for part, array in zip(("weight", "bias"), layer, strict=True)
    }


def layers_in(arrays: dict[str, np.ndarray], network: str) -> Layers:
    """Pick one network's layers from what `named_arrays` gave."""
    count = sum(name.startswith(network) for name in arrays) // 2
    return [(arrays[f"{network}.{k}.weight"], arrays[f"{network}.{k}.bias"]) for k in range(count)]


@dataclass
class Refiner:
    """The offline mode's networks, with the features that they read. Users know it as the judge."""

    link_features: list[str]
    row_features: list[str]
    trained_on: list[str]  # keys of scenes
    terms: Terms
    links: Layers  # to the logit that two tracklets are one object
    smoothing: Layers  # to a row's weights in `smoothing.py`
    confidence: Layers  # to the logit that a row is on an object
    presence: Layers  # to that of its closeness, 1 − distance / 2 m, if its track is real

    def refine(self, seen: Observations, recording: Recording, least_score: float) -> JudgedRows:
        """Place and score every row of the tracks that may reach `least_score` or be strong."""
        tracklets = linked_tracklets(seen, recording, self.links, self.link_features)
        parts, present, count = [Boxes.of()], [np.zeros(0, bool)], 0
        for batch in batches_of(tracklets, recording, least_score):
            spans, rows, x = batch.spans, batch.rows, as_matrix(batch.features, self.row_features)
            outputs = perceptron(self.smoothing, x)
            geometry, velocities = smoothed_boxes(batch.inputs, outputs, spans)
            present.append(rows.detected | (probabilities(self.presence, x) >= PRESENT))
            boxes = Boxes.of(
                geometry,
                classes=batch.tracks.classes[spans.tracks],
                scores=probabilities(self.confidence, x),
                velocities=as_xy(velocities),
                ids=count + spans.tracks,
                frames=rows.frames,
                sources=np.where(rows.detected, batch.seen.rows, -1),
            )
            parts.append(boxes)
            count += len(spans)
        return JudgedRows(Boxes.concatenate(parts), np.concatenate(present))

    def save(self, path: Path) -> None:
        """Write a safetensors file, which `OfflineTracker` takes as its `judge`."""
        header = {stored: getattr(self, field) for field, stored in _HEADER.items()}
        networks = {stored: getattr(self, field) for field, stored in _NETWORKS.items()}
        save_arrays(path, _KIND, FORMAT_VERSION, named_arrays(networks), header)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` has written. It needs no torch."""
        arrays, header = load_arrays(path, _KIND, FORMAT_VERSION)
        fields = {field: header[stored] for field, stored in _HEADER.items()}
        fields |= {field: layers_in(arrays, stored) for field, stored in _NETWORKS.items()}
        return cls(**fields)


class TrackBatch(NamedTuple):
    """Some whole tracks, with all that the networks and the smoother read of their rows."""

    tracks: TrackSummaries
    spans: Spans
    rows: TrackRows
    seen: Observations  # each row's nearest
    features: Features
    inputs: SmootherInputs


def linked_tracklets(
    seen: Observations, recording: Recording, layers: Layers, names: list[str]
) -> Tracklets:
    """Make tracklets, and link them by the network `layers`, which reads the features `names`."""
    tracklets = agreed_tracklets(seen, recording)
    links = Links(tracklets, recording)
    parts = [probabilities(layers, as_matrix(features, names)) for features in links.features()]
    return links.linked(np.concatenate(parts)) if parts else tracklets


def batches_of(
    tracklets: Tracklets, recording: Recording, least_score: float
) -> Iterator[TrackBatch]:
    """Yield the tracks that are not hopeless at an output threshold, some at a time."""
    seen, spans = tracklets
    kept = spans.max(seen.confidences) >= _HOPELESS * least_score
    kept |= spans.max(seen.scores) >= least_score_at(seen.scores, seen.confidences, _HOPELESS)
    tracklets = Tracklets(seen[kept[spans.tracks]], Spans(spans.lengths[kept]))
    all_tracks, all_rows = lives_of(tracklets, recording)
    neighbours = neighbour_features(all_tracks, all_rows, tracklets.seen, recording)
    for some_tracks, some_rows in Spans(all_tracks.lengths).batches(_BATCH_ROWS):
        tracks, rows = all_tracks[some_tracks], all_rows[some_rows]
        seen = tracklets.seen[rows.observations]
        around = {name: values[some_rows] for name, values in neighbours.items()}
        features = row_features(tracks, rows, seen, around, recording)
        inputs = smoother_inputs(tracks, rows, seen, recording)
        yield TrackBatch(tracks, Spans(tracks.lengths), rows, seen, features, inputs)
