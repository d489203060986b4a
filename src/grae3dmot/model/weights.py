"""Weights files: safetensors that carry their settings, classes and training scenes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from grae3dmot.core.errors import GraeError
from grae3dmot.core.files import load_arrays, save_arrays
from grae3dmot.core.settings import ModelSettings, Settings, TrackerSettings, parse
from grae3dmot.model.network import Network

FORMAT_VERSION = 2


class Card(Settings):
    """All that a weights file says about itself."""

    model: ModelSettings
    tracker: TrackerSettings
    classes: list[str]
    trained_on: list[str] = []  # keys of the scenes that trained or chose these weights


@dataclass
class Weights:
    network: Network
    card: Card

    def save(self, path: Path) -> None:
        arrays = {k: v.detach().cpu().numpy() for k, v in self.network.state_dict().items()}
        header = {"card": self.card.model_dump(), "checksum": _checksum(arrays)}
        save_arrays(path, "weights", FORMAT_VERSION, arrays, header)

    @classmethod
    def load(cls, path: Path) -> "Weights":
        arrays, header = load_arrays(path, "weights", FORMAT_VERSION)
        card = parse(Card, header.get("card"), str(path))
        if header.get("checksum") != _checksum(arrays):
            raise GraeError(f"{path}: corrupt: its tensors don't match its checksum")
        if header["format_version"] == 1:
            card = _from_format_1(arrays, card)
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's seed alone
            network = Network(card.model, len(card.classes))
        shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        if shapes != {name: array.shape for name, array in arrays.items()}:
            raise GraeError(f"{path}: corrupt: its tensors don't fit the settings that it states")
        network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return cls(network.eval(), card)


def _from_format_1(arrays: dict[str, np.ndarray], card: Card) -> Card:
    """Switch off what format 1 lacks: three inputs and two outputs of the track head, two rules."""
    for name, array in arrays.items():
        if name in ("track_head.record.weight", "track_head.confidence.0.weight"):
            record, classes = np.split(array, [-len(card.classes)], axis=1)
            arrays[name] = np.hstack([record, np.zeros((len(array), 3), array.dtype), classes])
        elif name.startswith("track_head.output."):
            arrays[name] = np.concatenate([array, np.zeros_like(array[:2])])
    return card.changed({"tracker": {"check_velocities": False, "duplicate_share": 0.0}})


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()
