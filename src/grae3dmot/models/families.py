"""Builds the network of each family. This needs torch, which an exported network does not."""

from typing import Any

from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.exportable import Exportable
from grae3dmot.models.grae.exportable import ExportableGrae
from grae3dmot.models.motformer.exportable import ExportableMotformer
from grae3dmot.models.settings import Features, ModelSettings, SegmentOps

_EXPORTABLE: dict[str, type[Exportable]] = {
    "grae": ExportableGrae,
    "3dmotformer": ExportableMotformer,
}


def exportable(network: BaseNetwork) -> Exportable:
    """Wrap a network in its family's layout of flat, named inputs and outputs."""
    return _EXPORTABLE[network.settings.family](network)


def new_features(settings: ModelSettings, velocities: bool) -> Features:
    """Choose what a new network reads. `velocities` says whether its training data has any."""
    return _EXPORTABLE[settings.family].features_for(settings, velocities)


def new_network(
    settings: ModelSettings, features: Features, class_count: int, ops: SegmentOps = "torch"
) -> Any:
    """Build an untrained `nn.Module` of the settings' family."""
    return _EXPORTABLE[settings.family].network_type(settings, features, class_count, ops)
