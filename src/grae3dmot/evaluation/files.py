"""Scoring a track file. Scenes that its weights were trained on never make the only score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grae3dmot import evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import Report, labels_of
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source


@dataclass
class Tracked:
    scenes: list[Scene]
    tracks: list[Boxes]
    seen: set[str]  # keys of the scenes that the weights were trained on
    offline: bool = False

    def without(self, keys: set[str]) -> "Tracked":
        kept = [index for index, scene in enumerate(self.scenes) if scene.key not in keys]
        scenes, tracks = [self.scenes[i] for i in kept], [self.tracks[i] for i in kept]
        return Tracked(scenes, tracks, set(), self.offline)


@dataclass
class Scores:
    whole: Report
    scene_count: int
    seen: list[str]  # names
    unseen: Report | None  # when some scenes, but not all, were seen
    offline: bool = False

    def as_json(self) -> dict[str, Any]:
        first: dict[str, Any] = {"offline": True} if self.offline else {}
        if self.seen:
            first |= {"unseen": self.unseen and self.unseen.summary, "trained_on": self.seen}
        return first | self.whole.summary

    def labelled(self, tracker: str) -> str:
        """A tracker's name in a table, where offline tracks must say so."""
        return f"{tracker} (offline)" if self.offline and "offline" not in tracker else tracker


def read_labelled(dataset: str, source: Source) -> list[Scene]:
    scenes = list(load_format(dataset).read_scenes(replace(source, detections=None), True))
    for scene in scenes:
        labels_of(scene)
    return scenes


def read_tracked(dataset: str, path: Path, scenes: list[Scene], source: Source) -> Tracked:
    scenes = [replace(scene, meta=dict(scene.meta)) for scene in scenes]  # readers may add to it
    tracks, provenance = load_format(dataset).read_tracks(path, scenes, source)
    seen = set(provenance.trained_on) & {scene.key for scene in scenes}
    return Tracked(scenes, tracks, seen, bool(provenance.offline))


def score_file(
    dataset: str,
    path: Path,
    scenes: list[Scene],
    source: Source,
    official: bool = False,
    score: Callable[[str, list[Scene], list[Boxes]], Report] = evaluation.score,
) -> Scores:
    tracked = read_tracked(dataset, path, scenes, source)
    if official and dataset in ("nuscenes", "waymo"):  # KITTI's is always the official one
        from grae3dmot.evaluation.official import score_nuscenes, score_waymo

        if dataset == "nuscenes":
            whole = score_nuscenes(path, *source.root_and_split(dataset))
        else:
            whole = score_waymo(path, scenes, source.labels)
    else:
        whole = score(dataset, tracked.scenes, tracked.tracks)
    rest, unseen = tracked.without(tracked.seen), None
    if tracked.seen and rest.scenes:
        unseen = score(dataset, rest.scenes, rest.tracks)
    seen = [scene.name for scene in scenes if scene.key in tracked.seen]
    return Scores(whole, len(scenes), seen, unseen, tracked.offline)
