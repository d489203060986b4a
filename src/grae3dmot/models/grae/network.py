"""The whole network. The assignment lies between its two stages."""

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.association import Associated, Association
from grae3dmot.models.grae.spatial import SpatialEncoder
from grae3dmot.models.grae.track_head import TrackHead
from grae3dmot.models.segments import segment_ops
from grae3dmot.models.settings import Features, ModelSettings, SegmentOps


class Network(nn.Module):
    """`forward` scores the pairs, and `track_head` judges the tracks after the assignment."""

    def __init__(
        self,
        settings: ModelSettings,
        features: Features,
        class_count: int,
        ops: SegmentOps = "torch",
    ) -> None:
        super().__init__()
        self.settings, self.features, self.class_count = settings, features, class_count
        segments = segment_ops(ops)
        self.spatial = SpatialEncoder(
            settings, len(features.node) + class_count, len(features.edge) + class_count
        )
        self.association = Association(settings, len(features.pair), segments)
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

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def device(self) -> torch.device:
        return self.spatial.pooled.weight.device

    def adopt(self, other: "Network", kinds: list[int]) -> None:
        """Take the weights of a network for other classes; `kinds` gives its index of each of ours.

        A class that it lacks (-1) starts as it treats any class that it doesn't know.
        """
        state = other.state_dict()
        # Where each layer's one-hot columns end, counted from the right.
        class_inputs = {
            "spatial.node.first.weight": 0,
            "track_head.record.weight": 0,
            "track_head.confidence.0.weight": 0,
        }
        if self.settings.edge in ("g_i", "g_j-g_i"):
            class_inputs["spatial.edge.first.weight"] = 1
        for name in class_inputs.keys() & state.keys():
            sizes = other.class_count, class_inputs[name]
            before, classes, after = state[name].split(
                [state[name].shape[1] - sum(sizes), *sizes], 1
            )
            state[name] = torch.cat(
                [before, nn.functional.pad(classes, (0, 1))[:, kinds], after], 1
            )
        self.load_state_dict(state)
