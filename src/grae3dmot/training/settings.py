"""The settings of training. The defaults are those of the `default` preset."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from grae3dmot.core.settings import Count, Finite, Natural, Positive, Settings, Share
from grae3dmot.models.settings import SegmentOps
from grae3dmot.tracking.settings import Method


class AugmentSettings(Settings):
    """The share of clips that get each change."""

    mirror: Share = 0.5
    resize: Share = 0.8
    benchmark_rules: Share = 0.3  # trusted scores and a track for each class
    warp_scores: Share = 0.85  # by a rising function, which is mild for trusted scores
    cut_scores: Share = 0.4  # as by a user who has filtered the boxes
    phantoms: Share = 0.6  # false boxes that persist, after a cut; under a third of it otherwise
    blur: Share = 0.2  # errors like a camera's
    echoes: Share = 0.4  # several boxes on one object
    one_class: Share = 0.15
    gaps: Share = 0.15  # in the detections of any object
    cut_range: Share = 0.4
    only_real: Share = 0.06  # no false box, and scores that say little or nothing
    retime: Share = 0.05  # another frame rate, from 2 to 20 Hz
    stand_in_velocity: Share = 0.3  # simulated, for detections that have none
    sensor_frame: Share = 0.5  # the ego's moving frame, at 10 Hz; a quarter of it for slower data
    hide_ego: Share = 0.06
    hide_classes: Share = 0.05
    swap_classes: Share = 0.1  # so that a class is never strong evidence by itself


class TrainSettings(Settings):
    """The recipe of a training, as the `train` section sets it."""

    seed: Natural = 0
    init: str = ""  # weights to fine-tune
    epochs: Count = 5
    steps_per_epoch: Natural = 2000  # 0 for one pass over all clips
    clips_per_batch: Count = 8
    frames_per_step: Count = 1  # gradients add up over this many frames
    clip_frames: Annotated[int, Field(ge=2)] = 120
    window_frames: Annotated[int, Field(ge=2)] = 120
    window_stride: Count = 40
    reverse: bool = False
    shares: dict[str, Positive] = {}  # of the frames, by source; without any, all clips are equal
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: Finite = 0.05
    confidence_decay: Finite = 0.3  # the weight decay of the confidence
    gradient_clip: Finite = 1.0
    identities: Literal["overlap", "object"] = "object"
    focal_gamma: Finite = 0.0
    attention_loss: Finite = 0.0
    replay_samples: Natural = 1536  # stored records per step that train the confidence
    replay_share: Share = 0.8  # scales the chance to store one; less makes the store reach further
    class_balance: Share = 0.3  # a class's loss is weighted by its label count to minus this
    validation_folds: Natural = 5  # drives are dealt into folds; 0 trains on all, keeps the last
    validation_fold: Natural = 0
    validation_scenes: Count = 60  # at most; the rest of the fold is left unused
    augment: AugmentSettings = AugmentSettings()
    rollout: Method = Method()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window_frames < self.clip_frames:
            raise ValueError("window_frames must be at least clip_frames")
        if self.validation_folds == 1 or self.validation_fold >= max(self.validation_folds, 1):
            raise ValueError("validation_folds must be 0, or above both 1 and validation_fold")
        return self


def cosine_rate(step: int, steps: float) -> float:
    """The cosine schedule's share of the learning rate, after a short rise."""
    return min((step + 1) / (0.03 * steps), (1 + math.cos(math.pi * step / steps)) / 2)


class ComputeSettings(Settings):
    """Where a network runs and in what precision, as the `compute` section sets it."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "cpu"
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"
    devices: Count = 1  # processes per node; above one, training uses DDP
    nodes: Count = 1
    threads: Count = 1
    segment_ops: SegmentOps = "torch"
