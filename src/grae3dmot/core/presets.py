"""Named sets of settings: the two networks and the two baselines."""

from dataclasses import dataclass

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.settings import AugmentSettings, ModelSettings, TrackerSettings, TrainSettings


@dataclass(frozen=True)
class Preset:
    model: ModelSettings
    train: TrainSettings  # its rollout holds the preset's tracking rules


PAPER_RULES = TrackerSettings(
    check_velocities=False,
    motion="displacement",
    distance_weight=0.5,
    high_score=0.24,
    high_affinity=0.1,
    low_affinity=0.2,
    feature_rate=1.0,
    birth_score=0.12,
    max_track_age=12,
    end_confidence=0.0,
    duplicate_share=0.0,
    detector_share=1.0,
    smooth_boxes=False,
    output_misses=1,
)

PRESETS = {
    "default": Preset(ModelSettings(), TrainSettings()),
    "paper": Preset(
        ModelSettings(
            geometry="map",
            width=128,
            heads=8,
            rounds=3,
            neighbours=0,
            candidates=0,
            track_head=False,
            dropout=0.1,
        ),
        # A short recipe. The paper's own is in experiments/nuscenes_full_paper.yaml.
        TrainSettings(
            epochs=3,
            steps_per_epoch=800,
            clips_per_batch=1,
            clip_frames=8,
            window_frames=10,
            window_stride=3,
            reverse=True,
            learning_rate=6e-4,
            schedule="constant",
            weight_decay=2e-3,
            gradient_clip=0.0,
            identities="overlap",
            focal_gamma=1.0,
            attention_loss=0.1,
            class_balance=0.0,
            augment=AugmentSettings(**dict.fromkeys(AugmentSettings.model_fields, 0.0)),
            rollout=PAPER_RULES,
        ),
    ),
}

_UNLEARNED = {"distance_weight": 0.0, "birth_score": 0.0, "max_track_age": 0}
BASELINES = {
    "greedy": PAPER_RULES.changed(
        _UNLEARNED | {"high_score": 0.0, "max_track_age_s": 1.75, "output_misses": 0}
    ),
    "kalman": PAPER_RULES.changed(
        _UNLEARNED
        | {"motion": "kalman", "smooth_boxes": True, "max_track_age_s": 2.25}
        | {"high_affinity": 0.0, "low_affinity": 0.0}
    ),
}


def preset(name: str) -> Preset:
    if name not in PRESETS:
        raise GraeError(f"unknown preset '{name}'; choose {listing(PRESETS)}")
    return PRESETS[name]
