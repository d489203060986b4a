"""The network as tracking runs it and the export holds it."""

from torch import Tensor

from grae3dmot.models.exportable import Exportable, Shape
from grae3dmot.models.motformer.inputs import features_for
from grae3dmot.models.motformer.network import MotformerNetwork, Outputs
from grae3dmot.models.settings import Features, ModelSettings


class ExportableMotformer(Exportable):
    """The whole network as a single stage, before the assignment."""

    network_type = MotformerNetwork
    indices = {
        "detection_links": ("detections",),
        "track_links": ("track_features",),
        "pair_links": ("detections", "track_features"),
    }

    @staticmethod
    def features_for(settings: ModelSettings, velocities: bool) -> Features:
        """Choose the paper's features, with blanks for velocities that the data lacks."""
        return features_for(velocities)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Go from `Inputs` to `Outputs`, as a plain tuple."""
        return tuple(self.network(*inputs))

    def inputs(self) -> dict[str, Shape]:
        """Give the shapes of `Inputs`."""
        network = self.network
        return {
            "detections": ("detections", len(network.features.node) + network.class_count),
            "detection_links": ("detection_links", 2),
            "track_features": ("tracks", network.settings.width),
            "track_links": ("track_links", 2),
            "pairs": ("pairs", len(network.features.pair)),
            "pair_links": ("pairs", 2),
        }

    def outputs(self) -> dict[str, str]:
        """Say whether each output has a row for each pair, detection or track."""
        rows = "pairs", "detections", "detections", "detections", "tracks"
        return dict(zip(Outputs._fields, rows, strict=True))
