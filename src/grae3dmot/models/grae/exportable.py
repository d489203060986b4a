"""GRAE's two stages, as tracking runs them and the export holds them."""

from torch import Tensor

from grae3dmot.models.exportable import Exportable, Shape
from grae3dmot.models.grae.inputs import features_for
from grae3dmot.models.grae.network import Network
from grae3dmot.models.settings import Features, ModelSettings
from grae3dmot.models.stages import (
    PAIR_INDICES,
    PAIR_OUTPUTS,
    TRACK_OUTPUTS,
    PairInputs,
    TrackInputs,
)


class ExportableGrae(Exportable):
    """Both stages as one graph, which a runtime cuts at the assignment."""

    network_type = Network
    indices = PAIR_INDICES | {"taken": ("nodes",)}

    @staticmethod
    def features_for(settings: ModelSettings, velocities: bool) -> Features:
        """Choose by the geometry alone, since a feature says whether there are velocities."""
        return features_for(settings.geometry)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """From `PairInputs` and then `TrackInputs`, to `PAIR_OUTPUTS` and then `TRACK_OUTPUTS`."""
        first = dict(zip(PairInputs._fields, inputs, strict=False))
        logits, *encoded = self.score_pairs(*first.values())
        if self.network.track_head is None:
            return logits, *encoded
        head = self.run_track_head(*inputs[len(first) :], *encoded, first["pair_tracks"])
        return logits, *encoded, *head

    def score_pairs(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Give the last round's logits (E, 1), m_i (N, C) and, for a track head, z_ij (E, C)."""
        logits, _, m, z = self.network(*inputs)
        return logits[-1], m, *([z] if self.network.track_head else [])

    def run_track_head(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Go from `TrackInputs`, m_i, z_ij and each pair's track to `TRACK_OUTPUTS`."""
        return self.network.track_head(*inputs)

    def inputs(self) -> dict[str, Shape]:
        """Give the shapes of `PairInputs` and, with a track head, of `TrackInputs`."""
        network = self.network
        settings, features, classes = network.settings, network.features, network.class_count
        degree = settings.neighbours or "detections"
        pairs = "pairs" if settings.candidates else "live_tracks*detections"
        shapes: dict[str, Shape] = {
            "nodes": ("detections", len(features.node) + classes),
            "edges": ("detections", degree, len(features.edge) + classes),
            "neighbours": ("detections", degree),
            "edge_distances": ("detections", degree, 1),
            "edge_mask": ("detections", degree, 1),
            "track_features": ("live_tracks", settings.width),
            "pairs": (pairs, len(features.pair)),
            "pair_distances": (pairs, 1),
            "pair_tracks": (pairs,),
            "pair_detections": (pairs,),
            "tracks": ("tracks", len(features.track) + classes),
            "records": ("tracks", len(features.record) + classes),
            "position_terms": ("tracks", len(features.position_terms)),
            "velocity_terms": ("tracks", len(features.velocity_terms)),
            "surprises": ("tracks", 2),
            "jumps": ("tracks", 2),
            "updated_features": ("tracks", settings.width),
            "taken": ("tracks",),
            "passed": (pairs, 1),
        }
        names = PairInputs._fields + (TrackInputs._fields if settings.track_head else ())
        return {name: shapes[name] for name in names}

    def outputs(self) -> dict[str, str]:
        """Say whether each output has a row for each pair, detection or track."""
        rows = dict(zip(PAIR_OUTPUTS, ("pairs", "detections", "pairs"), strict=True))
        names = PAIR_OUTPUTS + TRACK_OUTPUTS if self.network.track_head else PAIR_OUTPUTS[:2]
        return {name: rows.get(name, "tracks") for name in names}
