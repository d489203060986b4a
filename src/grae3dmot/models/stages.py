"""The inputs and outputs of GRAE's two stages, as tracking and the export name them."""

from typing import NamedTuple, Protocol

import numpy as np


class PairInputs(NamedTuple):
    """In the order of `Network.forward`."""

    nodes: np.ndarray
    edges: np.ndarray
    neighbours: np.ndarray
    edge_distances: np.ndarray
    edge_mask: np.ndarray
    track_features: np.ndarray
    pairs: np.ndarray
    pair_distances: np.ndarray
    pair_tracks: np.ndarray
    pair_detections: np.ndarray


class TrackInputs(NamedTuple):
    """In the order of `TrackHead.forward`, which also reads three tensors of the first stage."""

    tracks: np.ndarray
    records: np.ndarray
    position_terms: np.ndarray
    velocity_terms: np.ndarray
    surprises: np.ndarray
    jumps: np.ndarray
    updated_features: np.ndarray
    taken: np.ndarray
    passed: np.ndarray


# The `PairInputs` that hold rows, each with the input that they are rows of.
PAIR_INDICES: dict[str, tuple[str, ...]] = {
    "neighbours": ("nodes",),
    "pair_tracks": ("track_features",),
    "pair_detections": ("nodes",),
}
PAIR_OUTPUTS = ("logits", "detection_features", "pair_features")  # the last only with a track head
TRACK_OUTPUTS = (
    *("confidence_logit", "hint", "position_correction", "velocity_correction"),
    *("lag", "size_weight"),
)


class Runtime(Protocol):
    """Runs a network on arrays."""

    can_batch: bool  # whether a graph's outputs are the same bits whatever is joined with it

    def score_pairs(self, inputs: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        """From a family's inputs to its outputs; GRAE's are `PairInputs` and PAIR_OUTPUTS."""

    def run_track_head(
        self, inputs: TrackInputs, m: np.ndarray, z: np.ndarray, pair_tracks: np.ndarray
    ) -> list[np.ndarray]:
        """Go from the updated tracks, m_i (N, C), z_ij (E, C) and each pair's track (E,) to
        `TRACK_OUTPUTS`."""
