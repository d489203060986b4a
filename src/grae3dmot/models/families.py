"""The families of networks. A new one needs its own files and an entry here."""

import pkgutil
from typing import Any, Literal

Part = Literal["exportable", "inputs", "features", "associator", "module"]

# Parts are named rather than imported, since only some need torch or Lightning.
#   exportable  a subclass of `Exportable`, which builds the network and lays it out for the export
#   inputs      the NamedTuple of arrays that scoring the pairs takes
#   features    the names that a card may list, by table
#   associator  an `Associator` made from a card and a `Runtime`
#   module      a subclass of `TrackingModule`, with the rollout and the losses
FAMILIES: dict[str, dict[Part, str]] = {
    "grae": {
        "exportable": "models.grae.exportable:ExportableGrae",
        "inputs": "models.stages:PairInputs",
        "features": "tracking.associators.grae.features:AVAILABLE",
        "associator": "tracking.associators.grae.associator:Grae",
        "module": "training.grae_module:GraeModule",
    },
    "3dmotformer": {
        "exportable": "models.motformer.exportable:ExportableMotformer",
        "inputs": "models.motformer.inputs:Inputs",
        "features": "tracking.associators.motformer.features:AVAILABLE",
        "associator": "tracking.associators.motformer.associator:Motformer",
        "module": "training.motformer.module:MotformerModule",
    },
}


def part_of(family: str, part: Part) -> Any:
    return pkgutil.resolve_name(f"grae3dmot.{FAMILIES[family][part]}")
