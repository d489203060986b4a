"""Typed settings. The defaults here are the `default` preset; `presets.py` holds the others."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from grae3dmot.core.errors import GraeError

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Finite = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
SegmentOps = Literal["torch", "torch_scatter"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def changed(self, changes: Mapping[str, Any], place: str = "settings") -> Self:
        """A validated copy. A change to None keeps the present value."""
        return parse(type(self), merge(self.model_dump(), changes), place)


S = TypeVar("S", bound=Settings)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge(merged[key], value)
        elif value is not None or key not in merged:
            merged[key] = value
    return merged


def parse(kind: type[S], values: object, place: str) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                faults.append(f"unknown key '{key}'")
            elif fault["type"] in ("missing", "value_error"):
                faults.append(f"{key}: {fault['msg']}".removeprefix(": "))
            else:
                faults.append(f"{key} = {fault['input']!r}: {fault['msg']}")
        raise GraeError(f"{place}: {'; '.join(faults)}") from None


def fold(name: str) -> str:
    """What is left of a name without its letter case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


class ReadSettings(Settings):
    """How to read a detector's output."""

    score_scale: Literal["probability", "logit", "percent"] | None = None  # None: the format's
    time_unit: Literal["s", "ms", "us", "ns"] = "s"  # tables only
    class_map: dict[str, str] = {}

    def class_name(self, name: str) -> str:
        mapped = (new for old, new in self.class_map.items() if fold(old) == fold(name))
        return fold(next(mapped, name))


class CacheSettings(Settings):
    min_score: Share = 0.1
    nms_iou: Share = 0.1
    neighbours: Annotated[int, Field(ge=1, le=64)] = 8  # stored per detection


class ModelSettings(Settings):
    geometry: Literal["object", "map"] = "object"  # the frame that features are measured in
    width: Annotated[int, Field(ge=8, le=1024)] = 64  # C
    heads: Annotated[int, Field(ge=1, le=64)] = 4
    rounds: Annotated[int, Field(ge=1, le=8)] = 1
    edge: Literal["g_i", "f_i", "f_j-f_i", "g_j-g_i"] = "g_j-g_i"
    spatial_radius: Positive = math.inf  # d_S, metres
    neighbours: Natural = 5  # per detection, itself included; 0 for all
    candidates: Natural = 5  # gated detections of its class per track; 0 for every pair
    other_class_candidates: Natural = 0
    track_feature: bool = True
    track_head: bool = True  # learned confidence and filter gains
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.width % 4 or self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of 4 and of heads")
        return self


class TrackerSettings(Settings):
    min_score: Share = 0.1
    nms_iou: Share = 0.1
    check_velocities: bool = True  # detected ones are left out while they predict motion badly
    motion: Literal["kalman", "displacement"] = "kalman"
    distance_weight: Share = 0.0  # of exp(-distance) in the affinity
    high_score: Share = 0.0  # detections above it are assigned first
    high_affinity: Share = 0.1
    low_affinity: Share = 0.1
    feature_rate: Share = 0.5  # h moves this share of the affinity towards m_i
    birth_score: Share = 0.0
    max_track_age: Natural = 0  # λ, frames unmatched; 0 leaves it to max_track_age_s
    max_track_age_s: Positive = 6.0
    end_confidence: Share = 0.005  # a missed track below this ends
    duplicate_share: Share = 0.2  # of a close track's confidence, below which one is its duplicate
    detector_share: Share = 0.0  # of the output score; the rest is the learned confidence
    hint_weight: Share = 0.5  # of the deep features' share in the confidence, which overfits first
    smooth_boxes: bool = True
    output_misses: Natural = 1000  # a missed track is output for at most this many frames
    missed_score_factor: Share = 0.1  # on the detector's score of a missed track
    min_missed_confidence: Share = 0.5  # a missed track needs this learned confidence to be output
    grace_misses: Natural = 1  # except for this many frames
    min_output_score: Share = 0.0

    @property
    def age_limits(self) -> tuple[float, float]:
        """In frames and in seconds."""
        if self.max_track_age:
            return self.max_track_age, math.inf
        return math.inf, self.max_track_age_s


class AugmentSettings(Settings):
    """The share of clips that get each change."""

    mirror: Share = 0.5
    resize: Share = 0.8
    warp_scores: Share = 0.5
    retime: Share = 0.08  # another frame rate, from 2 to 20 Hz
    stand_in_velocity: Share = 0.3  # simulated, for detections that have none
    sensor_frame: Share = 0.08  # 10 Hz, in the moving frame of the ego, whose pose is hidden
    hide_ego: Share = 0.06
    hide_classes: Share = 0.05


class TrainSettings(Settings):
    seed: Natural = 0
    init: str = ""  # weights to fine-tune
    epochs: Count = 5
    steps_per_epoch: Natural = 1100  # 0 for one pass over all clips
    clips_per_batch: Count = 8
    frames_per_step: Count = 1  # gradients add up over this many frames
    clip_frames: Annotated[int, Field(ge=2)] = 40
    window_frames: Annotated[int, Field(ge=2)] = 40
    window_stride: Count = 20
    reverse: bool = False
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: Finite = 0.05
    gradient_clip: Finite = 1.0
    identities: Literal["overlap", "object"] = "object"
    focal_gamma: Finite = 0.0
    attention_loss: Finite = 0.0
    replay_samples: Natural = 1024  # stored records per step that train the confidence
    class_balance: Share = 0.3  # a class's loss is weighted by its label count to minus this
    validation_folds: Natural = 5  # drives are dealt into folds; 0 trains on all, keeps the last
    validation_fold: Natural = 0
    validation_scenes: Count = 60  # at most; the rest of the fold is left unused
    augment: AugmentSettings = AugmentSettings()
    rollout: TrackerSettings = TrackerSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window_frames < self.clip_frames:
            raise ValueError("window_frames must be at least clip_frames")
        if self.validation_folds == 1 or self.validation_fold >= max(self.validation_folds, 1):
            raise ValueError("validation_folds must be 0, or above both 1 and validation_fold")
        return self


class ComputeSettings(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "cpu"
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"
    devices: Count = 1  # processes per node; above one, training uses DDP
    nodes: Count = 1
    threads: Count = 1
    segment_ops: SegmentOps = "torch"
