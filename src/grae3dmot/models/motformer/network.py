"""The whole network."""

from copy import deepcopy
from typing import NamedTuple

from torch import Tensor, nn

from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.motformer.layers import Decoder, Encoder
from grae3dmot.models.segments import segment_ops
from grae3dmot.models.settings import Features, ModelSettings, SegmentOps


class Outputs(NamedTuple):
    """What the network gives for the pairs, the detections and the tracks of one frame."""

    logits: Tensor  # (E, 1) of the affinity
    velocities: Tensor  # (N, 2) m/s, on the world's axes
    embeddings: Tensor  # (N, C) the features of a sequence's first tracks
    detection_features: Tensor  # (N, C) d, which a matched or new track takes
    encoded_tracks: Tensor  # (M, C) t, which a missed track keeps


class MotformerNetwork(BaseNetwork):
    """A graph transformer that encodes the tracks, and decodes the detections against them."""

    def __init__(
        self,
        settings: ModelSettings,
        features: Features,
        class_count: int,
        ops: SegmentOps = "torch",
    ) -> None:
        super().__init__(settings, features, class_count)
        width, segments = settings.width, segment_ops(ops)
        self.embed_detection = nn.Linear(len(features.node) + class_count, width)
        self.embed_pair = nn.Linear(len(features.pair), width)
        self.encoder = Encoder(settings, segments)
        decoder = Decoder(settings, segments)  # all start identical
        self.decoders = nn.ModuleList(deepcopy(decoder) for _ in range(settings.rounds))
        self.detection_norm, self.pair_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.affinity, self.velocity = (
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs))
            for outputs in (1, 2)
        )

    def forward(
        self,
        detections: Tensor,
        detection_links: Tensor,
        track_features: Tensor,
        track_links: Tensor,
        pairs: Tensor,
        pair_links: Tensor,
    ) -> Outputs:
        """`detections` (N, ·) and `pairs` (E, ·) hold the card's `node` and `pair` features, the
        first followed by the class, one-hot. A link is two rows: who attends, and to whom. In
        `pair_links` (E, 2), these are a detection and one of the `track_features` (M, C)."""
        embeddings, e = self.embed_detection(detections), self.embed_pair(pairs)
        d, t = embeddings, self.encoder(track_features, track_links)
        for decoder in self.decoders:
            d, e = decoder(d, e, t, detection_links, pair_links)
        d, e = self.detection_norm(d), self.pair_norm(e)
        return Outputs(self.affinity(e), self.velocity(d), embeddings, d, t)

    def class_inputs(self) -> dict[str, int]:
        """Name the detections' embedding, which alone reads the class."""
        return {"embed_detection.weight": 0}
