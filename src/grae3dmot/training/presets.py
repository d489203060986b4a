"""The networks, each with its recipe."""

from dataclasses import dataclass
from typing import Any

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.models.settings import ModelSettings
from grae3dmot.tracking.settings import PAPER_METHOD, Method
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.training.settings import AugmentSettings, TrainSettings


@dataclass(frozen=True)
class Preset:
    """An architecture with the recipe that trains it."""

    model: ModelSettings
    train: TrainSettings  # its rollout holds the preset's tracking rules

    def continuing(self, card: Card) -> "Preset":
        """This recipe for fine-tuning the weights that `card` describes."""
        changes: dict[str, Any] = {"rollout": card.tracker.model_dump()}
        if not card.tracker.rank_scores:  # such weights know only one scale of scores
            names = "benchmark_rules warp_scores cut_scores only_real phantoms blur echoes gaps"
            changes["augment"] = dict.fromkeys(names.split(), 0.0)
        model = card.model.changed({"dropout": self.model.dropout})
        return Preset(model, self.train.changed(changes))


_NO_AUGMENTATION = AugmentSettings(**dict.fromkeys(AugmentSettings.model_fields, 0.0))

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
        # A recipe for a CPU. The paper's own is in experiments/nuscenes_full_paper.yaml.
        TrainSettings(
            epochs=8,
            steps_per_epoch=1500,
            clips_per_batch=1,
            clip_frames=8,
            window_frames=10,
            window_stride=3,
            reverse=True,
            learning_rate=7.5e-4,  # C = 32 takes four times this, at which 128 fails to learn
            weight_decay=0.1,
            gradient_clip=0.25,
            identities="overlap",
            focal_gamma=1.0,
            attention_loss=0.1,
            class_balance=0.0,
            augment=_NO_AUGMENTATION,
            rollout=Method().changed(PAPER_METHOD),
        ),
    ),
    "3dmotformer": Preset(
        ModelSettings(
            family="3dmotformer", width=128, heads=8, rounds=3, spatial_radius=5.0, dropout=0.1
        ),
        # As many frames as above. docs/explanation/papers.md has the published recipe.
        TrainSettings(
            epochs=8,
            steps_per_epoch=250,
            clips_per_batch=1,
            frames_per_step=6,
            clip_frames=6,
            window_frames=6,
            window_stride=1,
            learning_rate=1e-3,
            weight_decay=0.01,
            gradient_clip=0.0,
            identities="overlap",
            focal_gamma=1.0,
            augment=_NO_AUGMENTATION,
            rollout=Method().changed(
                PAPER_METHOD
                | {
                    "min_score": 0.0,
                    "birth_score": 0.0,
                    "distance_weight": 0.0,
                    "high_score": 0.0,
                    "high_affinity": 0.01,
                    "low_affinity": 0.01,
                    "max_track_age": 0,
                    "max_track_age_s": 1.75,  # three frames at 2 Hz
                    "output_misses": 2,
                }
            ),
        ),
    ),
}


def preset(name: str) -> Preset:
    """Look a preset up, and refuse an unknown name with the choices."""
    if name not in PRESETS:
        raise GraeError(f"unknown preset '{name}'; choose {listing(PRESETS)}")
    return PRESETS[name]
