"""The network as the engine's scorer."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from torch import Tensor

from grae3dmot.core.geometry import as_complex
from grae3dmot.core.settings import TrackerSettings
from grae3dmot.core.state import Frame, Tracks, Update
from grae3dmot.model.association import Associated
from grae3dmot.model.graphs import candidate_pairs
from grae3dmot.model.network import Prepared
from grae3dmot.model.track_head import Judged
from grae3dmot.tracking.engine import Scored


@dataclass
class Outputs:
    """The network's tensors for one frame. Tracks keep copies, so no gradient crosses frames."""

    associated: Associated
    judged: Judged | None = None


class LearnedScorer:
    def __init__(self, network: Prepared, settings: TrackerSettings) -> None:
        self.network, self.settings = network, settings
        self.feature_width = network.settings.width
        self.refines = network.settings.track_head

    def score(self, frame: Frame, tracks: Tracks) -> Scored:
        pairs = candidate_pairs(frame, tracks, self.network.settings)
        associated = self.network.associate(frame, tracks, pairs)
        affinity = expit(_array(associated.logits[-1]).astype(np.float64))
        if self.settings.distance_weight:
            distance = abs(frame.centres[pairs.detections] - tracks.centres[pairs.tracks])
            affinity += self.settings.distance_weight * (np.exp(-distance) - affinity)
        return Scored(pairs, affinity, _array(associated.features), Outputs(associated))

    def refine(self, frame: Frame, tracks: Tracks, update: Update, scored: Scored) -> np.ndarray:
        outputs: Outputs = scored.detail
        judged = self.network.judge(frame, tracks, update, scored.pairs, outputs.associated)
        if judged is None:
            return tracks.sizes
        outputs.judged = judged
        heading = np.exp(1j * tracks.geometry[:, 6])
        tracks.centres += as_complex(_array(judged.shift)) * heading
        tracks.velocities += as_complex(_array(judged.push)) * heading
        matched = update.detections >= 0
        tracks.lag[matched] = _array(judged.lag)[matched]
        logits = judged.prior + self.settings.hint_weight * judged.hint
        tracks.confidence = expit(_array(logits).astype(np.float64))
        weight = _array(judged.size_weight)[:, None]
        return tracks.sizes + weight * (tracks.geometry[:, 3:6] - tracks.sizes)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
