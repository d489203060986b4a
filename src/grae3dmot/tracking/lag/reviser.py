"""The reviser: three small networks that score and place the due frame's tracks, and their file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.terms import Terms
from grae3dmot.tracking.engine.state import typed
from grae3dmot.tracking.lag.features import FEATURES, features_of
from grae3dmot.tracking.lag.lives import Lives, Snapshot, lives_in
from grae3dmot.tracking.lag.proposals import PLACE, mixed, placed, proposed
from grae3dmot.tracking.offline.refiner import (
    Layers,
    layers_in,
    named_arrays,
    perceptron,
    probabilities,
)

FORMAT_VERSION = 1
_KIND = "lag judge"
_NETWORKS = "mixing", "confidence", "presence"


class Evidence(NamedTuple):
    """All that the networks read and act on, for the T tracks of a due frame."""

    window: Lives
    places: np.ndarray  # (T,) of PLACE
    proposals: np.ndarray  # (T, PROPOSALS, QUANTITIES)
    x: np.ndarray  # (T, FEATURES)


class Revision(NamedTuple):
    """What the networks make of those tracks."""

    boxes: np.ndarray  # (T, 7)
    velocities: np.ndarray
    confidences: np.ndarray
    presences: np.ndarray


def evidence_in(frames: Sequence[Snapshot], due: int, rules: np.ndarray) -> Evidence | None:
    """Gather the evidence on frame number `due`; None if no track may be in it."""
    if (window := lives_in(frames, due)) is None:
        return None
    stream = frames[due].stream
    places, proposals = proposed(window, stream)
    places = typed(places, PLACE)
    x = features_of(window, places, proposals, stream, rules)
    return Evidence(window, places, proposals, x)


@dataclass
class Reviser:
    """The networks of a `LagTracker`, which read the FEATURES. Users know it as the judge."""

    trained_on: list[str]  # keys of scenes
    terms: Terms
    mixing: Layers  # to the gains in `proposals.py`
    confidence: Layers  # these two as in the offline mode's `Refiner`
    presence: Layers

    def revise(self, evidence: Evidence) -> Revision:
        """Place and score each track."""
        x = evidence.x
        changes = mixed(evidence.proposals, perceptron(self.mixing, x))
        scores = probabilities(self.confidence, x), probabilities(self.presence, x)
        return Revision(*placed(evidence.places, changes), *scores)

    def save(self, path: Path) -> None:
        """Write a safetensors file, which `LagTracker` takes as its `judge`."""
        header = {"features": FEATURES, "trained_on": self.trained_on, "terms": self.terms}
        arrays = named_arrays({name: getattr(self, name) for name in _NETWORKS})
        save_arrays(path, _KIND, FORMAT_VERSION, arrays, header)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` has written. It needs no torch."""
        arrays, header = load_arrays(path, _KIND, FORMAT_VERSION)
        if header.get("features") != FEATURES:
            raise GraeError(f"{path}: reads other features than this release has; train it again")
        networks = (layers_in(arrays, name) for name in _NETWORKS)
        return cls(header["trained_on"], header["terms"], *networks)
