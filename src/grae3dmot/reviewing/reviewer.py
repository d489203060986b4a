"""The two small networks of a review, and their file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.terms import Terms
from grae3dmot.tracking.offline.recording import Features
from grae3dmot.tracking.offline.refiner import (
    Layers,
    as_matrix,
    layers_in,
    named_arrays,
    perceptron,
    probabilities,
)

FORMAT_VERSION = 1
FAULTS = ("false", "switched", "broken", "class", "backwards")
_KIND = "reviewer"
_HEADER, _NETWORKS = ("track_features", "untracked_features", "terms"), ("tracks", "untracked")


@dataclass
class Reviewer:
    """The networks, with the names of the features that each reads."""

    track_features: list[str]
    untracked_features: list[str]
    terms: Terms
    tracks: Layers  # to the logits that a track has any fault, and each of FAULTS
    untracked: Layers  # to the logit that a group of detections is an object without a track

    def track_chances(self, features: Features) -> np.ndarray:
        """Give (T, 6) chances: of any fault, and then of each."""
        logits = perceptron(self.tracks, as_matrix(features, self.track_features))
        return expit(logits.astype(float))

    def untracked_chances(self, features: Features) -> np.ndarray:
        """Give each group's chance of being an object."""
        return probabilities(self.untracked, as_matrix(features, self.untracked_features))

    def save(self, path: Path) -> None:
        """Write a safetensors file."""
        arrays = named_arrays({name: getattr(self, name) for name in _NETWORKS})
        save_arrays(path, _KIND, FORMAT_VERSION, arrays, {k: getattr(self, k) for k in _HEADER})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` has written. It needs no torch."""
        arrays, header = load_arrays(path, _KIND, FORMAT_VERSION)
        fields = {name: header[name] for name in _HEADER}
        fields |= {name: layers_in(arrays, name) for name in _NETWORKS}
        return cls(**fields)
