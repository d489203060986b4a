"""Tracking whole scenes into a file in their data set's format."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.files import is_stream
from grae3dmot.core.io.outputs import Output
from grae3dmot.core.scene import Scene
from grae3dmot.core.settings import merge
from grae3dmot.formats import load_format
from grae3dmot.formats.profiles import PROFILES
from grae3dmot.formats.source import Provenance
from grae3dmot.jobs.progress import progress
from grae3dmot.tracking.settings import Method
from grae3dmot.tracking.tracker import Tracker

log = logging.getLogger(__name__)


@dataclass
class Tally:
    """What became of a file's detections. Tracks and rows are those that the output holds."""

    path: Path
    frames: int = 0
    tracks: int = 0
    rows: int = 0
    predictions: int = 0  # rows that have no detection
    detections: int = 0  # with those that the reader left out
    left_out: Counter[str] = field(default_factory=Counter)  # detections, by the reason
    unwritten: int = 0  # rows that the format has no place for
    no_room: str = ""  # and why
    offline: bool = False

    def add(
        self, scene: Scene, tracks: Boxes, left_out: dict[str, int], written: Boxes | None = None
    ) -> None:
        """Count one scene. `written` are the rows of `tracks` that the format has a place for."""
        written = tracks if written is None else written
        unread = {
            "broken": scene.meta.get("broken", 0),
            "untracked": scene.meta.get("untracked", 0),
        }
        detected = int((written.sources >= 0).sum())
        self.frames += len(scene)
        self.tracks += len(np.unique(written.ids))
        self.rows += len(written)
        self.predictions += len(written) - detected
        self.unwritten += len(tracks) - len(written)
        self.detections += len(scene.detections) + sum(unread.values())
        self.left_out.update(left_out | unread)
        self.left_out["unwritten"] += int((tracks.sources >= 0).sum()) - detected

    def include(self, other: "Tally") -> None:
        """Add another file's counts to these."""
        for name in ("frames", "tracks", "rows", "predictions", "detections", "unwritten"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.left_out.update(other.left_out)
        self.offline |= other.offline


@dataclass
class SceneTracks:
    """All that a tracker has to say of one scene."""

    boxes: Boxes
    left_out: dict[str, int]  # detections, by the reason
    was_trained_on: bool


@dataclass(frozen=True)
class TrackerRecipe:
    """All that defines a tracker, as plain data. Each field reaches workers and fingerprints."""

    dataset: str
    model: str | Path
    rules: dict[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    threads: int = 1
    segment_ops: str = "torch"
    offline: bool = False
    details: bool = False  # covariances, ages and yaw rates

    def build(self, warm_up: bool = False) -> Any:
        """A `Tracker` or an `OfflineTracker` under the data set's rules, which `rules` override.

        Without `warm_up`, a bad file is refused before anything is compiled.
        """
        Method().with_rules(self.rules)  # so that no rule is taken for another keyword
        kind: Any = Tracker
        if self.offline:  # it is slow to import
            from grae3dmot.tracking.offline.tracker import OfflineTracker as kind
        tracker = kind(
            self.model,
            device=self.device,
            threads=self.threads,
            segment_ops=self.segment_ops,
            warm_up=warm_up,
            check_units=False,  # the readers do, and --no-check-units speaks to them
            **merge(PROFILES[self.dataset].rules, self.rules),
        )
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(self.threads)
        return tracker

    def track(self, tracker: Any, scene: Scene, show_frames: bool = False) -> SceneTracks:
        """Track one scene with a `tracker` that `build` gave."""
        frames: Any = partial(progress, what="tracking", unit=" frames") if show_frames else iter
        boxes = tracker.track_scene(scene, frames, **({"details": True} if self.details else {}))
        return SceneTracks(boxes, tracker.left_out, scene.key in tracker.trained_on)


def write_tracks(
    recipe: TrackerRecipe, tracked: Iterable[tuple[Scene, SceneTracks]], model: str, output: Output
) -> Tally:
    """Write the scenes' tracks as they come. The file records `model` as the tracker's name."""
    format_: Any = load_format(recipe.dataset)
    provenance = Provenance(model=model, offline=recipe.offline or UNSET)
    tally = Tally(output.path, no_room=PROFILES[recipe.dataset].no_room, offline=recipe.offline)

    def results() -> Iterator[tuple[Scene, Boxes]]:
        for scene, tracks in progress(tracked, "tracking"):
            if tracks.was_trained_on:
                provenance.trained_on.append(scene.key)
            written = format_.written_rows(scene, tracks.boxes) if tally.no_room else None
            tally.add(scene, tracks.boxes, tracks.left_out, written)
            yield scene, tracks.boxes

    with output.writing() as path:
        format_.write_tracks(path, results(), provenance)
    if provenance.trained_on and is_stream(output.path):
        log.warning("the weights were trained on %d of these scenes", len(provenance.trained_on))
    return tally
