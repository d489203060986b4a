"""The paper's association losses, and those of the track head."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from grae3dmot.core.assignment import best_matching
from grae3dmot.core.boxes import IGNORED, Boxes
from grae3dmot.core.geometry import as_complex, as_xy, z_and_yaw_gap
from grae3dmot.core.identities import HIT_DISTANCE_M
from grae3dmot.core.search import pairs_within
from grae3dmot.core.settings import TrainSettings
from grae3dmot.core.state import Tracks
from grae3dmot.model.network import Network, to_tensor
from grae3dmot.model.track_head import Judged
from grae3dmot.tracking.engine import Step
from grae3dmot.training.clips import Batch
from grae3dmot.training.replay import Replay


def focal_loss(logits: Tensor, positive: Tensor, gamma: float) -> Tensor:
    """Per pair, without α."""
    surprise = F.binary_cross_entropy_with_logits(
        logits.float(), positive.float(), reduction="none"
    )
    return surprise * (1 - torch.exp(-surprise)).clamp_min(1e-12) ** gamma if gamma else surprise


def attention_loss(weights: Tensor, positive: Tensor) -> Tensor:
    """Positives are pulled to 1; the three hardest negatives per positive are pushed below 0.1."""
    wanted, unwanted = weights[positive], weights[~positive]
    hardest = unwanted.topk(min(3 * len(wanted), len(unwanted))).values
    errors = torch.cat([1 - wanted, (hardest - 0.1).relu()])
    return errors.square().sum() / max(len(errors), 1)


class Losses:
    def __init__(self, network: Network, settings: TrainSettings, label_counts: list[int]) -> None:
        self.network, self.settings = network, settings
        self.replay = Replay()
        self.class_weights = np.maximum(label_counts, 0.01 * max(label_counts) + 1) ** (
            -settings.class_balance
        )

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, self.network.device)

    def __call__(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        losses = {"association": self._association(batch, step)}
        if (judged := step.scored.detail.judged) is not None:
            losses["confidence"] = self._confidence(batch.labels, step.tracks, judged)
            losses["motion"] = self._motion(batch.labels, step, judged)
        return losses

    def _association(self, batch: Batch, step: Step) -> Tensor:
        pairs, associated = step.scored.pairs, step.scored.detail.associated
        tracked = step.earlier_labels[pairs.tracks]
        detected = batch.frame.detections.ids[pairs.detections]
        positive = self.tensor((tracked == detected) & (tracked >= 0))
        weights = self.class_weights[step.tracks.classes[pairs.tracks]]
        if self.settings.identities == "object":
            # Nothing says whether two boxes without a label are one thing. Leaving them out makes
            # the affinity "the same, if real"; whether it is real is the confidence's job.
            weights = weights * ((tracked >= 0) | (detected >= 0))
        # The empty sum keeps the loss differentiable when there is no pair.
        loss = associated.features[:0].sum()
        for logits in associated.logits:
            loss = loss + self._mean(
                focal_loss(logits, positive, self.settings.focal_gamma), weights
            )
        for attention in associated.attention if self.settings.attention_loss else ():
            error = attention_loss(attention.mean(1), positive)
            loss = loss + self.settings.attention_loss * error
        return loss

    def _confidence(self, labels: Boxes, tracks: Tracks, judged: Judged) -> Tensor:
        """A track is right if an evaluator would give it a label of its class."""
        i, j, distance = pairs_within(
            as_xy(tracks.centres), tracks.streams, labels.xy, labels.frames, HIT_DISTANCE_M
        )
        gain = 2.0 - distance / 2 + (tracks.labels[i] == labels.ids[j]) + tracks.confidence[i]
        chosen = best_matching(i, j, gain * (tracks.classes[i] == labels.classes[j]))
        right, counted = np.zeros(len(tracks), bool), (tracks.flags & IGNORED) == 0
        right[i[chosen]] = True
        counted[i[chosen]] = ~labels.flagged(IGNORED)[j[chosen]]
        weights = self.class_weights[tracks.classes] * counted
        target = self.tensor(right)
        hinted = self._mean(focal_loss(judged.prior.detach() + judged.hint, target, 0), weights)
        if not self.settings.replay_samples:
            return 4 * (hinted + self._mean(focal_loss(judged.prior, target, 0), weights))
        outcome = self.tensor(np.column_stack([right, weights / self.class_weights.max()]))
        self.replay.add(torch.cat([judged.own_record, outcome], dim=1))
        rows = self.replay.sample(self.settings.replay_samples)
        assert self.network.track_head is not None
        confidence = self.network.track_head.prepare_confidence()
        errors = focal_loss(confidence(rows[:, :-2]), rows[:, -2], 0)
        return 4 * (hinted + (errors * rows[:, -1]).sum() / rows[:, -1].sum().clamp_min(1e-6))

    def _motion(self, labels: Boxes, step: Step, judged: Judged) -> Tensor:
        tracks = step.tracks
        i, j, _ = pairs_within(as_xy(tracks.centres), tracks.streams, labels.xy, labels.frames, 6.0)
        own = tracks.labels[i] == labels.ids[j]
        i, labels = i[own], labels[j[own]]
        rows, unturn = self.tensor(i), np.exp(-1j * tracks.geometry[i, 6])

        def miss(correction: Tensor, left: np.ndarray, scale: float) -> Tensor:
            """The error's length; `left` is what remained after the correction was applied."""
            moved = correction[rows]
            error = self.tensor(as_xy(np.nan_to_num(left) * unturn)) - (moved - moved.detach())
            return (error.square().sum(1) + scale**2).sqrt()

        velocity_left = as_complex(labels.velocities) - tracks.velocities[i]
        position = miss(judged.shift, as_complex(labels.xy) - tracks.centres[i], 0.05)
        velocity = miss(judged.push, velocity_left, 0.1) * self.tensor(~np.isnan(velocity_left))
        towards = self.tensor(tracks.geometry[i, 3:6] / tracks.sizes[i] - 1)
        wanted = self.tensor(labels.geometry[:, 3:6] / tracks.sizes[i] - 1)
        size = (judged.size_weight[rows, None] * towards - wanted).abs().sum(1)
        lag = self.tensor(z_and_yaw_gap(labels.geometry, tracks.geometry[i], 0.0))
        # In metres: a turn counts by how far it moves the box's ends.
        lever = np.column_stack([np.ones(len(i)), np.minimum(tracks.sizes[i, 0] / 2, 2)])
        lever *= step.update.detections[i, None] >= 0
        pose = ((judged.lag[rows] - lag).abs() * self.tensor(lever)).sum(1)
        weights = self.class_weights[tracks.classes[i]] * (0.2 + tracks.confidence[i])
        return self._mean(position + 0.5 * velocity + size + pose, weights)

    def _mean(self, values: Tensor, weights: np.ndarray) -> Tensor:
        return (values * self.tensor(weights / max(weights.sum(), 1e-12))).sum()
