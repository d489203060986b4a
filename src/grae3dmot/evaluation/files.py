"""Scoring a track file. Scenes that its weights were trained on never make the only score."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.metrics.groups import check_crowding
from grae3dmot.evaluation.metrics.pool import Map
from grae3dmot.evaluation.report import Report, labels_of
from grae3dmot.evaluation.scoring import score
from grae3dmot.formats import load_format
from grae3dmot.formats.sensors import set_sensors
from grae3dmot.formats.source import Source


@dataclass
class Tracked:
    """Labelled scenes, with the tracks that a file has for each."""

    scenes: list[Scene]
    tracks: list[Boxes]
    seen: set[str]  # keys of the scenes that the weights were trained on
    look_ahead_s: float = 0.0  # as in `Provenance`

    def without(self, keys: set[str]) -> "Tracked":
        """Leave out the scenes that have these keys."""
        kept = [index for index, scene in enumerate(self.scenes) if scene.key not in keys]
        scenes, tracks = [self.scenes[i] for i in kept], [self.tracks[i] for i in kept]
        return Tracked(scenes, tracks, set(), self.look_ahead_s)


@dataclass
class Scores:
    """The report on all scenes, and that on the scenes which the weights have not seen."""

    whole: Report
    scene_count: int
    seen: list[str]  # names
    unseen: Report | None  # when some scenes, but not all, were seen
    look_ahead_s: float = 0.0  # 0 for online tracks, their delay, or infinite for offline ones

    @property
    def offline(self) -> bool:
        """Whether the tracks have used later frames, be it only within a delay."""
        return self.look_ahead_s > 0

    @property
    def headline(self) -> Report:
        """The report on the unseen scenes where only some are, and else that on all."""
        return self.unseen or self.whole

    def as_json(self) -> dict[str, Any]:
        """Lay the scores out as `grae evaluate --json` prints them."""
        first: dict[str, Any] = {"offline": True} if self.offline else {}
        if 0 < self.look_ahead_s < math.inf:
            first["lag_s"] = self.look_ahead_s
        if self.seen:
            first |= {"unseen": self.unseen and self.unseen.summary, "trained_on": self.seen}
        return first | self.whole.summary

    def labelled(self, tracker: str) -> str:
        """Give a tracker's name for a table, where offline tracks must say so."""
        return f"{tracker} (offline)" if self.offline and "offline" not in tracker else tracker


def later_frames_note(look_ahead_s: float) -> str:
    """Say which later frames some tracks have used, given that they have used any."""
    if look_ahead_s < math.inf:
        return f"delayed tracks: they have used later frames, up to {look_ahead_s:g} s ahead."
    return "offline tracks: they have used later frames."


def read_labelled(dataset: str, source: Source) -> list[Scene]:
    """Read the source's scenes without their detections, and refuse one that has no labels."""
    scenes = list(load_format(dataset).read_scenes(replace(source, detections=None), True))
    for scene in scenes:
        labels_of(scene)
    return scenes


def read_tracked(dataset: str, path: Path, scenes: list[Scene], source: Source) -> Tracked:
    """Read the file's tracks onto copies of `scenes`, and refuse frames too crowded to match."""
    scenes = [replace(scene, meta=scene.meta.copy()) for scene in scenes]  # readers may add to it
    tracks, provenance = load_format(dataset).read_tracks(path, scenes, source)
    for scene, boxes in zip(scenes, tracks, strict=True):
        check_crowding(path, scene, boxes)
    seen = set(provenance.trained_on) & {scene.key for scene in scenes}
    return Tracked(scenes, tracks, seen, provenance.look_ahead_s)


def add_detections(
    dataset: str, source: Source, labelled: list[Scene], scenes: list[Scene]
) -> None:
    """Put the source's detections into `scenes`, which are copies of the `labelled` ones.

    They are read apart, since they could add frames that would change the score. A detection's
    frame is -1 if its scene lacks it.
    """
    detected = {s.name: s for s in load_format(dataset).read_detected(source, labelled, scenes)}
    for scene in (scene for scene in scenes if scene.name in detected):
        other = detected[scene.name]
        times = other.timestamps_us
        frames = np.searchsorted(scene.timestamps_us, times)
        frames[~np.isin(times, scene.timestamps_us)] = -1
        scene.detections = other.detections.with_(frames=frames[other.detections.frames])
        set_sensors(scene, other, frames)


def score_tracked(
    dataset: str,
    tracked: Tracked,
    official: tuple[Path, Source] | None = None,
    map_: Map | None = None,
    detected: bool = False,
) -> Scores:
    """Score all scenes, and the unseen ones. `map_` and `detected` are as for `score`.

    With `official`, the tracks' file and its source, the benchmark's own package scores them all.
    """
    benchmark = benchmark_of(dataset)

    def report(own: Tracked) -> Report:
        return score(benchmark, own.scenes, own.tracks, map_, detected)

    if official and not benchmark.is_official:
        whole = benchmark.official(official[0], tracked.scenes, official[1])
        if detected:
            whole.trust = whole.summary["trust"] = report(tracked).trust
    else:
        whole = report(tracked)
    rest = tracked.without(tracked.seen)
    unseen = report(rest) if tracked.seen and rest.scenes else None
    seen = [scene.name for scene in tracked.scenes if scene.key in tracked.seen]
    return Scores(whole, len(tracked.scenes), seen, unseen, tracked.look_ahead_s)
