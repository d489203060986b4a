"""The settings of training. The defaults are those of the `default` preset."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from grae3dmot.core.settings import Count, Finite, Natural, Positive, Settings, Share
from grae3dmot.models.settings import SegmentOps
from grae3dmot.tracking.settings import Method


class AugmentSettings(Settings):
    """The share of clips that get each change."""

    mirror: Share = 0.5  # the clip is mirrored
    resize: Share = 0.8  # the clip is scaled
    # trusted scores and a track for each class, as on nuScenes; the clip keeps its detector's boxes
    benchmark_rules: Share = 0.3
    warp_scores: Share = 0.85  # scores pass through a rising function, a mild one if trusted
    cut_scores: Share = 0.4  # weak boxes are cut, as by a user who has filtered them
    # weakly detected objects lose their labels, and so are false boxes that persist; under a third
    # of this share if the scores were not cut
    phantoms: Share = 0.6
    blur: Share = 0.2  # errors like a camera's
    echoes: Share = 0.4  # near duplicates: weaker boxes beside the real ones
    one_class: Share = 0.15  # only one class is kept
    gaps: Share = 0.15  # objects lose their detections for a moment
    cut_range: Share = 0.4  # far boxes are cut
    only_real: Share = 0.06  # no false box, and scores that say little or nothing
    retime: Share = 0.05  # another frame rate, from 2 to 20 Hz
    stand_in_velocity: Share = 0.3  # simulated velocities, for detections that have none
    sensor_frame: Share = 0.5  # the ego's moving frame, at 10 Hz; a quarter of it for slower data
    hide_ego: Share = 0.06  # no poses
    hide_classes: Share = 0.05  # no known classes
    swap_classes: Share = 0.1  # classes change places, so that none is strong evidence by itself


class TrainSettings(Settings):
    """The recipe of a training, as the `train` section sets it."""

    seed: Natural = 0  # the same one gives the same weights
    # weights to fine-tune: the name of shipped ones, or a file. They bring their own network and
    # rules
    init: str = ""
    epochs: Count = 5  # each ends with a validation and a checkpoint
    steps_per_epoch: Natural = 2000  # 0 for one pass over all clips
    clips_per_batch: Count = 8  # clips that are tracked side by side
    frames_per_step: Count = 1  # gradients add up over this many frames
    clip_frames: Annotated[int, Field(ge=2)] = 120  # the length of a clip
    window_frames: Annotated[int, Field(ge=2)] = 120  # a clip is drawn from each window
    window_stride: Count = 40  # frames from one window to the next
    reverse: bool = False  # each window is also played backwards
    # each source's share of the frames; without any, all clips are equal. A source is a detector,
    # NAME/DETECTOR for further files, or the name of simulated scenes
    shares: dict[str, Positive] = {}
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-3  # at its peak
    schedule: Literal["constant", "cosine"] = "cosine"  # of the learning rate
    weight_decay: Finite = 0.05  # of all but the confidence
    confidence_decay: Finite = 0.3  # the weight decay of the confidence
    gradient_clip: Finite = 1.0  # the largest norm of a gradient; 0 for no limit
    # a detection has the identity of the `object` that it is on, or the paper's by `overlap`
    identities: Literal["overlap", "object"] = "object"
    focal_gamma: Finite = 0.0  # of the affinity's focal loss; the paper has 1
    attention_loss: Finite = 0.0  # the weight of the loss on attention; the paper has 0.1
    replay_samples: Natural = 1536  # stored records per step that train the confidence
    replay_share: Share = 0.8  # scales the chance to store one; less makes the store reach further
    class_balance: Share = 0.3  # a class's loss is weighted by its label count to minus this
    validation_folds: Natural = 5  # drives are dealt into folds; 0 trains on all, keeps the last
    validation_fold: Natural = 0  # the fold that is set aside
    validation_scenes: Count = 60  # at most this many validate; the rest of the fold is unused
    augment: AugmentSettings = AugmentSettings()
    rollout: Method = Method()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window_frames < self.clip_frames:
            raise ValueError("window_frames must be at least clip_frames")
        if self.validation_folds == 1 or self.validation_fold >= max(self.validation_folds, 1):
            raise ValueError("validation_folds must be 0, or above both 1 and validation_fold")
        return self

    @property
    def step_frames(self) -> int:
        """The frames that one process tracks in a step, over all its clips."""
        return self.clips_per_batch * self.frames_per_step


def cosine_rate(step: int, steps: float) -> float:
    """The cosine schedule's share of the learning rate, after a short rise."""
    return min((step + 1) / (0.03 * steps), (1 + math.cos(math.pi * step / steps)) / 2)


class ComputeSettings(Settings):
    """Where a network runs and in what precision, as the `compute` section sets it."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "cpu"  # `auto` takes a GPU if there is one
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"  # as Lightning names it
    devices: Count = 1  # processes per node; above one, training uses DDP
    nodes: Count = 1  # machines; above one, training uses DDP
    threads: Count = 1  # on a CPU
    segment_ops: SegmentOps = "torch"  # `torch_scatter` needs `make scatter`
