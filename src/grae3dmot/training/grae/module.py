"""How GRAE is trained: a frame at a time, since no gradient crosses frames."""

from typing import Any

import lightning as L
import numpy as np
import torch
from torch import Tensor

from grae3dmot.models.grae.network import Network
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.data.datamodule import GraphCacheData
from grae3dmot.training.data.streams import LabelledFrame
from grae3dmot.training.grae.losses import association_loss, confidence_loss, motion_loss
from grae3dmot.training.grae.replay import Replay
from grae3dmot.training.grae.rollout import GraeRollout
from grae3dmot.training.module import TrackingModule, Validation
from grae3dmot.training.settings import ComputeSettings, TrainSettings


class GraeModule(TrackingModule):
    """Trains the association and the track head together, with more weight on rare classes."""

    def __init__(
        self,
        network: Network,
        card: Card,
        settings: TrainSettings,
        compute: ComputeSettings,
        data: GraphCacheData,
        validation: Validation,
    ) -> None:
        super().__init__(network, card, settings, compute, data, validation)
        counts = np.array(data.index.label_counts)
        weights = np.maximum(counts, 0.01 * counts.max() + 1) ** -settings.class_balance
        by_object = settings.identities == "object"
        # Complete graphs cannot be joined, so each of their clips has a rollout of its own.
        self.rollouts = [
            GraeRollout(network, card, weights / weights.max(), by_object)
            for _ in range(settings.clips_per_batch if card.model.has_complete_graphs else 1)
        ]
        self.replay = Replay(settings.replay_share)

    def stores(self) -> list[L.Callback]:
        """Put the replay store into checkpoints."""
        return [self.replay]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The confidence meets each stored record often, and would learn the clips by heart."""
        own: dict[bool, list[Tensor]] = {False: [], True: []}
        for name, parameter in self.named_parameters():
            own[".confidence." in name].append(parameter)
        decay = self.settings.confidence_decay
        return [{"params": own[False]}, {"params": own[True], "weight_decay": decay}]

    def losses(self, frames: list[list[LabelledFrame]]) -> dict[str, Tensor]:
        """Track the batch's one frame, and give the association's and the track head's losses."""
        (clips,), count = frames, len(self.rollouts)
        parts = [self._losses(own, clips[k::count]) for k, own in enumerate(self.rollouts)]
        return {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}

    def _losses(self, rollout: GraeRollout, clips: list[LabelledFrame]) -> dict[str, Tensor]:
        step, head = rollout.advance(clips), rollout.network.track_head
        losses = {"association": association_loss(step, self.settings)}
        if head is not None and step.head is not None and step.track_targets is not None:
            samples = self.settings.replay_samples
            losses["confidence"] = confidence_loss(step, head.confidence, self.replay, samples)
            losses["motion"] = motion_loss(step.head, step.track_targets)
        return losses
