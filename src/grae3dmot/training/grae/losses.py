"""The paper's association losses, and those of the track head."""

from functools import reduce

import torch
from torch import Tensor, nn

from grae3dmot.models.grae.track_head import TrackHeadOutput
from grae3dmot.training.grae import targets as t
from grae3dmot.training.grae.replay import Replay
from grae3dmot.training.grae.rollout import GraeStep
from grae3dmot.training.losses import focal_loss
from grae3dmot.training.settings import TrainSettings


def attention_loss(weights: Tensor, positive: Tensor) -> Tensor:
    """Positives are pulled to 1; the three hardest negatives per positive are pushed below 0.1."""
    wanted, unwanted = weights[positive], weights[~positive]
    hardest = unwanted.topk(min(3 * len(wanted), len(unwanted))).values
    errors = torch.cat([1 - wanted, (hardest - 0.1).relu()])
    return errors.square().sum() / max(len(errors), 1)


def association_loss(step: GraeStep, settings: TrainSettings) -> Tensor:
    """Sum the weighted focal loss and the attention loss over the rounds."""
    associated, (positive, weights) = step.associated, step.pair_targets.unbind(1)
    focal = (focal_loss(x[:, 0], positive, settings.focal_gamma) for x in associated.logits)
    loss = _mean(reduce(torch.add, focal), weights)
    for attention in associated.attention if settings.attention_loss else ():
        loss = loss + settings.attention_loss * attention_loss(attention.mean(1), positive > 0)
    # Beside the track head's losses, which would otherwise shape the shared features.
    return loss * (1 if step.head is None else 5)


def confidence_loss(step: GraeStep, confidence: nn.Module, replay: Replay, samples: int) -> Tensor:
    """The confidence learns from stored records, and the hint from this frame's."""
    assert step.head is not None and step.records is not None and step.track_targets is not None
    right, weights = step.track_targets[:, t.RIGHT], step.track_targets[:, t.COUNTED]
    logits = step.head.confidence_logit[:, 0]
    hinted = _mean(focal_loss(logits.detach() + step.head.hint[:, 0], right, 0), weights)
    if samples:
        replay.add(step.records, right, weights, logits.detach().float())
        records, right, weights = replay.sample(samples)
        logits = confidence(records)[:, 0]
    return 4 * (hinted + _mean(focal_loss(logits, right, 0), weights))


def motion_loss(head: TrackHeadOutput, targets: Tensor) -> Tensor:
    """In metres, for the tracks that follow a labelled object."""

    def miss(correction: Tensor, columns: slice, scale: float) -> Tensor:
        """The error's length. The targets hold what remained after the correction was applied."""
        error = targets[:, columns] - (correction - correction.detach())
        return (error.square().sum(1) + scale**2).sqrt()

    position = miss(head.position_correction, t.POSITION_ERROR, 0.05)
    velocity = miss(head.velocity_correction, t.VELOCITY_ERROR, 0.1) * targets[:, t.HAS_VELOCITY]
    size = (head.size_weight * targets[:, t.SIZE_JUMP] - targets[:, t.SIZE_ERROR]).abs().sum(1)
    pose = ((head.lag - targets[:, t.LAG]).abs() * targets[:, t.LEVER]).sum(1)
    return _mean(position + 0.5 * velocity + size + pose, targets[:, t.FOLLOWED])


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return values.float() @ (weights / weights.sum().clamp_min(1e-12))
