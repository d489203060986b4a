"""One frame of several streams, whose graphs go through the network as one."""

from collections.abc import Sequence

import numpy as np

from grae3dmot.models.batches import collated, offsets, spans
from grae3dmot.models.stages import PAIR_INDICES, TrackInputs
from grae3dmot.tracking.associators.grae.associator import GraeStream, apply_track_head
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.engine.state import Pairs


class Batch:
    """The steps of a `GraeStream`, for streams whose engines have selected their detections.

    Tracking and training each run the network between these steps in their own way.
    """

    def __init__(self, streams: Sequence[GraeStream], engines: Sequence[Engine]) -> None:
        self._members = [(own, e, e.frame) for own, e in zip(streams, engines, strict=True)]
        graphs = [own.pair_inputs(frame, engine.tracks) for own, engine, frame in self._members]
        self._nodes, self._pair_tracks = [g.nodes for g in graphs], [g.pair_tracks for g in graphs]
        self.pair_inputs = collated(graphs, PAIR_INDICES)

    def pairs(self, logits: np.ndarray) -> list[Pairs]:
        """Turn all pairs' (E, 1) logits into each stream's affinities."""
        members = zip(self._members, spans(self._pair_tracks), strict=True)
        return [own.pairs(frame, e.tracks, logits[rows]) for (own, e, frame), rows in members]

    def remember(self, m: np.ndarray) -> None:
        """Give each stream its detections' m_i, once its engine has updated the tracks."""
        for (own, engine, frame), rows in zip(self._members, spans(self._nodes), strict=True):
            own.remember(frame, engine.tracks, m[rows])

    def track_inputs(self) -> tuple[TrackInputs, np.ndarray]:
        """Gather what the track head reads, and each pair's row among the updated tracks."""
        graphs = [own.track_inputs(frame, engine.tracks) for own, engine, frame in self._members]
        inputs, tracks = collated(graphs, {}), [graph.tracks for graph in graphs]
        inputs.taken[:] += offsets(tracks, self._nodes) * (inputs.taken > 0)  # 0 stands for none
        return inputs, np.concatenate(self._pair_tracks) + offsets(self._pair_tracks, tracks)

    def apply_track_head(self, outputs: Sequence[np.ndarray]) -> None:
        """Give each stream's tracks their rows of the track head's outputs."""
        tracks = [engine.tracks for _, engine, _ in self._members]
        for (_, engine, frame), rows in zip(self._members, spans(tracks), strict=True):
            apply_track_head(engine.tracks, frame.stream, frame.rules, *[x[rows] for x in outputs])
