"""Weights files: safetensors with a network's tensors, its export, and a card that describes it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import model_validator

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.io.fingerprints import sha256
from grae3dmot.core.settings import Settings, parse
from grae3dmot.core.terms import Terms
from grae3dmot.models.settings import Features, ModelSettings, SegmentOps
from grae3dmot.tracking.associators.grae.features import AVAILABLE as GRAE_FEATURES
from grae3dmot.tracking.associators.motformer.features import AVAILABLE as MOTFORMER_FEATURES
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.storage.migration import migrated

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 5
_GRAPH = "onnx"
_FEATURES: dict[str, Any] = {"grae": GRAE_FEATURES, "3dmotformer": MOTFORMER_FEATURES}


class Card(Settings):
    """All that a weights file says about itself."""

    model: ModelSettings
    features: Features
    tracker: Method
    classes: list[str]
    trained_on: list[str] = []  # keys of the scenes that trained or chose these weights
    terms: Terms = "unknown"

    @model_validator(mode="after")
    def _known_features(self) -> Self:
        available = _FEATURES[self.model.family]
        for table, names in self.features:
            if unknown := [name for name in names if name not in available[table]]:
                raise ValueError(f"this release has no {table} feature {listing(unknown)}")
        return self


@dataclass
class Weights:
    """A network's tensors and card, which need no torch until `network` is called."""

    card: Card
    tensors: dict[str, np.ndarray]
    graph: bytes | None = None  # the ONNX export; without it, the network needs torch
    place: str = "the weights"  # for messages

    @classmethod
    def of(cls, network: "nn.Module", card: Card) -> Self:
        """Copy a network's present tensors."""
        return cls(card, {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()})

    @property
    def parameter_count(self) -> int:
        """The number of values in all tensors."""
        return sum(tensor.size for tensor in self.tensors.values())

    def network(self, ops: SegmentOps = "torch") -> Any:
        """The `nn.Module` of its family, in evaluation mode."""
        import torch

        from grae3dmot.models.families import new_network

        card = self.card
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's seed alone
            network = new_network(card.model, card.features, len(card.classes), ops)
        shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        if shapes != {name: array.shape for name, array in self.tensors.items()}:
            raise GraeError(f"{self.place}: corrupt: its tensors don't fit the settings it states")
        network.load_state_dict({name: torch.tensor(array) for name, array in self.tensors.items()})
        return network.eval()

    def exported(self) -> bytes:
        """The network as ONNX. Exporting it the first time needs torch."""
        if self.graph is None:
            from grae3dmot.models.export import export

            self.graph = export(self.network())
        return self.graph

    def save(self, path: Path) -> None:
        """Write the file, with the export."""
        from grae3dmot.models.onnx_graph import without_tensors

        graph = without_tensors(self.exported(), self.tensors)
        arrays = self.tensors | {_GRAPH: np.frombuffer(graph, np.uint8)}
        header = {"card": self.card.model_dump(), "checksum": _checksum(arrays)}
        save_arrays(path, "weights", FORMAT_VERSION, arrays, header)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read and check a file of any released format."""
        from grae3dmot.models.onnx_graph import with_tensors

        arrays, header = load_arrays(path, "weights", FORMAT_VERSION)
        if header.get("checksum") != _checksum(arrays):
            raise GraeError(f"{path}: corrupt: its tensors don't match its checksum")
        values, graph = header.get("card"), arrays.pop(_GRAPH, None)
        try:
            values, arrays = migrated(int(header["format_version"]), values, arrays)
        except (KeyError, TypeError, IndexError, ValueError):
            raise GraeError(f"{path}: corrupt: its card and tensors don't fit its format") from None
        card = parse(Card, values, str(path))
        export = None if graph is None else with_tensors(graph.tobytes(), arrays, str(path))
        return cls(card, arrays, export, str(path))


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return sha256(arrays[name].tobytes() for name in sorted(arrays))
