"""The four small networks of the offline mode, and their file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.terms import Terms
from grae3dmot.tracking.offline.recording import Features

FORMAT_VERSION = 1
_KIND = "offline judge"
_NETWORKS = ("joins", "shapes", "confidence", "presence")

Layers = list[tuple[np.ndarray, np.ndarray]]


def as_matrix(features: Features, names: list[str]) -> np.ndarray:
    """(N, names). A feature may be one number for all rows."""
    matrix = np.empty((len(names), max(np.size(features[name]) for name in names)), np.float32)
    for row, name in enumerate(names):
        matrix[row] = features[name]
    return matrix.T


def perceptron(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Linear layers with a ReLU between each two."""
    for weight, bias in layers[:-1]:
        x = x @ weight.T
        x += bias
        np.maximum(x, 0, out=x)
    return x @ layers[-1][0].T + layers[-1][1]


def chances(layers: Layers, x: np.ndarray) -> np.ndarray:
    return expit(perceptron(layers, x)[:, 0].astype(float))


@dataclass
class Judge:
    join_features: list[str]
    row_features: list[str]
    trained_on: list[str]  # keys of scenes
    terms: Terms
    joins: Layers  # to the logit that two pieces are one object
    shapes: Layers  # to a row's weights in `shaping.py`
    confidence: Layers  # to the logit that a row is on an object
    presence: Layers  # to that of its closeness, 1 − distance / 2 m, if its track is real

    def save(self, path: Path) -> None:
        header = {k: v for k, v in vars(self).items() if k not in _NETWORKS}
        arrays = {
            f"{network}.{index}.{part}": array
            for network in _NETWORKS
            for index, layer in enumerate(getattr(self, network))
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }
        save_arrays(path, _KIND, FORMAT_VERSION, arrays, header)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, header = load_arrays(path, _KIND, FORMAT_VERSION)

        def layers(network: str) -> Layers:
            count = sum(name.startswith(network) for name in arrays) // 2
            stems = (f"{network}.{index}" for index in range(count))
            return [(arrays[f"{stem}.weight"], arrays[f"{stem}.bias"]) for stem in stems]

        stated = (header[name] for name in ("join_features", "row_features", "trained_on", "terms"))
        return cls(*stated, *map(layers, _NETWORKS))
