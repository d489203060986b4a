"""The whole network. The assignment lies between its two stages."""

from torch import Tensor

from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.grae.association import Associated, Association
from grae3dmot.models.grae.dense import DenseAssociation, DenseSpatialEncoder
from grae3dmot.models.grae.spatial import SpatialEncoder
from grae3dmot.models.grae.track_head import TrackHead
from grae3dmot.models.segments import segment_ops
from grae3dmot.models.settings import Features, ModelSettings, SegmentOps


class Network(BaseNetwork):
    """`forward` scores the pairs, and `track_head` the tracks after the assignment."""

    def __init__(
        self,
        settings: ModelSettings,
        features: Features,
        class_count: int,
        ops: SegmentOps = "torch",
    ) -> None:
        super().__init__(settings, features, class_count)
        segments = segment_ops(ops)
        spatial = SpatialEncoder if settings.neighbours else DenseSpatialEncoder
        association = Association if settings.candidates else DenseAssociation
        self.spatial = spatial(
            settings, len(features.node) + class_count, len(features.edge) + class_count
        )
        self.association = association(settings, len(features.pair), segments)
        self.track_head = (
            TrackHead(settings, features, class_count, segments) if settings.track_head else None
        )

    def forward(
        self,
        nodes: Tensor,
        edges: Tensor,
        neighbours: Tensor,
        edge_distances: Tensor,
        edge_mask: Tensor,
        track_features: Tensor,
        pairs: Tensor,
        pair_distances: Tensor,
        pair_tracks: Tensor,
        pair_detections: Tensor,
    ) -> Associated:
        """The first five are `SpatialEncoder`'s inputs, and the rest `Association`'s."""
        r = self.spatial(nodes, edges, neighbours, edge_distances, edge_mask)
        return self.association(
            r, track_features, pairs, pair_distances, pair_tracks, pair_detections
        )

    def class_inputs(self) -> dict[str, int]:
        """Name the first layers of the nodes, the edges and the track head."""
        inputs = {"spatial.node.first.weight": 0}
        if self.track_head is not None:
            inputs |= {"track_head.record.weight": 0, "track_head.confidence.0.weight": 0}
        if self.settings.edge in ("g_i", "g_j-g_i"):
            inputs["spatial.edge.first.weight"] = 1  # the distance follows
        return inputs
