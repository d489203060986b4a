"""3DMOTFormer's LightningModule."""

from functools import cached_property

import torch
from torch import Tensor

from grae3dmot.models.motformer.inputs import regresses_velocity
from grae3dmot.training.data.streams import LabelledFrame
from grae3dmot.training.module import TrackingModule
from grae3dmot.training.motformer.losses import affinity_loss, velocity_loss
from grae3dmot.training.motformer.rollout import MotformerRollout


class MotformerModule(TrackingModule):
    """Trains on several frames at once, with gradients through the track features."""

    crosses_frames = True

    @cached_property
    def rollout(self) -> MotformerRollout:
        """The trackers of the running clips, which last from one batch to the next."""
        return MotformerRollout(self.network, self.card)

    def losses(self, frames: list[list[LabelledFrame]]) -> dict[str, Tensor]:
        """Track the batch's frames, and give the affinity's loss and any velocity's."""
        steps, gamma = list(map(self.rollout.advance, frames)), self.settings.focal_gamma
        self.rollout.detach()
        losses = {"association": [affinity_loss(s.logits, s.positive, gamma) for s in steps]}
        if regresses_velocity(self.card.features):
            losses["motion"] = [velocity_loss(s.velocities, s.wanted_velocities) for s in steps]
        return {name: torch.stack(values).mean() for name, values in losses.items()}
