"""Fitting a reviewer to labelled scenes with their tracks."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch

from grae3dmot.core.terms import Terms
from grae3dmot.reviewing.features import Evidence, Usual
from grae3dmot.reviewing.reviewer import FAULTS, Reviewer
from grae3dmot.reviewing.untracked import untracked_features, untracked_of
from grae3dmot.tracking.offline.recording import Features
from grae3dmot.tracking.offline.refiner import Layers, as_matrix
from grae3dmot.training.offline.networks import Rng, classifier, mean_of
from grae3dmot.training.review.faults import faults_of, missed_objects
from grae3dmot.training.review.variants import Results

# In cross-validation over the training drives, twice the steps did worse on the camera.
_MEMBERS, _WIDTH, _DECAY, _STEPS = 4, 48, 0.7, 2000


@dataclass
class Examples:
    """What one network learns from, with an entry for each scene."""

    names: list[str] = field(default_factory=list)  # of the features
    x: list[np.ndarray] = field(default_factory=list)
    targets: list[np.ndarray] = field(default_factory=list)
    weights: list[np.ndarray] = field(default_factory=list)

    def add(self, features: Features, targets: np.ndarray, weight: float) -> None:
        """Add a scene's rows."""
        self.names = list(features)
        self.x.append(as_matrix(features, self.names))
        self.targets.append(targets)
        self.weights.append(np.full(len(targets), weight))

    def fitted(self, members: int, width: int, steps: int, rng: Rng) -> Layers:
        """Train some networks, and give their mean."""
        x, targets, weights = map(np.concatenate, (self.x, self.targets, self.weights))
        return mean_of(
            [classifier(x, targets, weights, width, _DECAY, steps, rng) for _ in range(members)]
        )


def examples_of(files: Iterable[tuple[Results, float]]) -> tuple[Examples, Examples]:
    """Gather tracks and groups of untracked detections. Each file has a weight for its rows."""
    of_tracks, of_groups = Examples(), Examples()
    for results, weight in files:
        usual = Usual([scene for scene, _ in results], [tracks for _, tracks in results])
        for scene, tracks in results:
            if len(tracks):
                evidence = Evidence(scene, tracks, usual)
                faults = faults_of(scene, evidence.paths)
                each = np.column_stack([faults[name] for name in FAULTS])
                of_tracks.add(evidence.features(), np.column_stack([each.any(1), each]), weight)
            if groups := untracked_of(scene, tracks, usual):
                features = untracked_features(groups, tracks, usual)
                of_groups.add(features, missed_objects(groups, tracks), weight)
    return of_tracks, of_groups


def fit_reviewer(
    files: Iterable[tuple[Results, float]], terms: Terms, seed: int, steps: int = _STEPS
) -> Reviewer:
    """Train both networks on files as for `examples_of`, whose data has these `terms`."""
    rng, (of_tracks, of_groups) = np.random.default_rng(seed), examples_of(files)
    torch.manual_seed(seed)
    tracks = of_tracks.fitted(_MEMBERS, _WIDTH, steps, rng)
    untracked = of_groups.fitted(1, 16, steps, rng)
    return Reviewer(of_tracks.names, of_groups.names, terms, tracks, untracked)
