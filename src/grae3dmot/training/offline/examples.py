"""Augmented clips with the observations of both passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import make_poses, quaternion_from_yaw
from grae3dmot.core.terms import strictest
from grae3dmot.tracking.models import Model, load_model
from grae3dmot.tracking.offline.passes import PASS_RULES, Observations, observations_of
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.data.datamodule import GraphCacheData
from grae3dmot.training.settings import TrainSettings

CLIPS = 1600  # enough for a refiner
# Shares of the clips. Fast sensors are where whole lives differ most from what real data shows.
_RETIMED, _WITH_LONG_GAPS = 0.12, 0.15
_JITTERED = 0.5  # of those with hardly a false box


@dataclass
class Example:
    """A labelled clip, and what the passes made of it."""

    clip: Clip
    seen: Observations
    recording: Recording


class Examples:
    """Endless examples from a graph cache. The `models` take turns at making the passes."""

    def __init__(self, folder: Path, settings: TrainSettings, models: Sequence[Model]) -> None:
        self._settings = settings.changed({"augment": {"retime": _RETIMED}})
        data = GraphCacheData(folder, self._settings)
        self._streams = data.streams
        self._models = list(map(load_model, models))
        cards = [model.card for model in self._models if isinstance(model, Weights)]
        self.trained_on = sorted(set(data.used_keys).union(*(card.trained_on for card in cards)))
        self.terms = strictest([data.terms, *(card.terms for card in cards)])

    def __iter__(self) -> Iterator[Example]:
        for clip, scene, tracker in self.scenes(PASS_RULES):
            if len(seen := observations_of(scene, tracker)):
                yield Example(clip, seen, Recording(scene, seen, tracker))

    def scenes(self, fixed_rules: dict[str, Any]) -> Iterator[tuple[Clip, Scene, Tracker]]:
        """Yield each labelled clip, the same as a scene, and the tracker whose turn it is."""

        @cache
        def tracker_of(model: int, **rules: Any) -> Tracker:
            return Tracker(self._models[model], warm_up=False, **rules | fixed_rules)

        rng = np.random.default_rng(self._settings.seed)
        clips = self._streams.clips(self._streams.shuffled(0), rng)
        for index, (clip, class_names) in enumerate(clips):
            rules = {name: round(value, 1) for name, value in clip.rules.items()}  # few trackers
            if rules.get("trust_scores"):
                rules["end_confidence"] = 0.0
            tracker = tracker_of(index % len(self._models), **rules)
            if (
                20 * (clip.detections.sources < 0).sum() < len(clip.detections)
                and rng.random() < _JITTERED
            ):
                _jitter(clip.detections, rng)
            if rng.random() < _WITH_LONG_GAPS:
                _hide_for_a_while(clip, rng)
            if len(clip.labels):
                yield clip, _scene(clip, class_names), tracker


def _jitter(boxes: Boxes, rng: np.random.Generator) -> None:
    """Errors that are new in every frame, as where somebody has added noise to labels."""
    spread, noise = rng.uniform(0.02, 0.25), rng.normal(size=boxes.geometry.shape)
    boxes.geometry[:, [0, 1, 2, 6]] += spread * noise[:, [0, 1, 2, 6]] * (1, 1, 0.4, 0.3)
    boxes.geometry[:, 3:6] *= np.exp(0.3 * spread * noise[:, 3:6])


def _hide_for_a_while(clip: Clip, rng: np.random.Generator) -> None:
    """Clips are short, so without this few objects in them come back after a long gap."""
    ids = clip.objects
    count, elapsed_s = ids.max(initial=0) + 1, clip.times_s - clip.times_s[0]
    spans_s = rng.uniform(0.2, 0.8, count) * min(elapsed_s[-1], 12) * (rng.random(count) < 0.3)
    since_s = elapsed_s[clip.detections.frames] - rng.uniform(0, elapsed_s[-1] - spans_s)[ids]
    clip.detections = clip.detections[(ids < 0) | (since_s < 0) | (since_s >= spans_s[ids])]


def _scene(clip: Clip, class_names: list[str]) -> Scene:
    places = np.column_stack([clip.ego[:, :2], np.zeros(len(clip.ego))])
    return Scene(
        *("", "", ""),
        class_names if clip.knows_classes else [f"hidden {name}" for name in class_names],
        (clip.times_s * 1e6).round().astype(np.int64),
        make_poses(places, quaternion_from_yaw(clip.ego[:, 2])) if clip.knows_ego else None,
        clip.detections.with_(ids=np.full(len(clip.detections), -1)),
    )
