"""The LightningModule."""

from functools import cached_property

import torch
from torch import Tensor

from grae3dmot.training.clips import Moment
from grae3dmot.training.module import TrackingModule
from grae3dmot.training.motformer.losses import affinity_loss, velocity_loss
from grae3dmot.training.motformer.rollout import Rollout


class MotformerModule(TrackingModule):
    crosses_frames = True

    @cached_property
    def rollout(self) -> Rollout:
        return Rollout(self.network, self.card)

    def losses(self, frames: list[list[Moment]]) -> dict[str, Tensor]:
        steps, gamma = list(map(self.rollout.advance, frames)), self.settings.focal_gamma
        self.rollout.detach()
        affinity = [affinity_loss(step.logits, step.positive, gamma) for step in steps]
        velocity = [velocity_loss(step.velocities, step.wanted_velocities) for step in steps]
        return {"association": torch.stack(affinity).mean(), "motion": torch.stack(velocity).mean()}
