"""The offline tracker: a whole sequence in, and every frame's tracks out.

1. The online tracker runs forwards and backwards in time (`passes.py`).
2. What both passes agree on makes tracklets (`tracklets.py`), which a network links (`linking.py`).
3. Each track gets a row for every frame of its life (`lives.py`), with features (`features.py`).
4. A network weighs the rows for a smoother (`smoothing.py`), and two score them (`refiner.py`).
5. The likely rows are output, and those that the floor lifts (`output.py`).
6. A person's boxes take the place of the rows on their objects (`locked.py`, `keyframes.py`).

With several sensors, each goes through these steps alone, and their rows are fused (`sensors.py`).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import REFINERS
from grae3dmot.tracking.engine.state import CLASS
from grae3dmot.tracking.models import Model, class_row, is_restricted, load_model
from grae3dmot.tracking.offline.frames import (
    frame_results,
    on_all_frames,
    on_looked_frames,
    scene_of,
)
from grae3dmot.tracking.offline.locked import with_locked, without_locked
from grae3dmot.tracking.offline.output import JudgedRows, Verdicts, output_rows, verdicts_on
from grae3dmot.tracking.offline.passes import PASS_RULES, Observations, all_observations
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.refiner import Refiner
from grae3dmot.tracking.offline.sensors import estimates_by_frame, from_mount
from grae3dmot.tracking.result import FrameTracks
from grae3dmot.tracking.sensors.fusion import Fusion
from grae3dmot.tracking.sensors.scenes import fused_frames
from grae3dmot.tracking.settings import Method, laid_over
from grae3dmot.tracking.settings_file import read_rules
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.tracking.whole_scene import Progress, boxes_of

_Refined = tuple[JudgedRows, Verdicts, Observations] | None  # None if the passes keep no box


class OfflineTracker:
    """Tracks a whole recording, with later frames as well as earlier ones.

    It takes the arguments of `Tracker`. `judge` is a file from `grae stage judge`. Without one, a
    shipped judge is taken whose terms are no stricter than the model's.
    """

    def __init__(
        self, model: Model = "default", *, judge: str | Path | None = None, **options: Any
    ) -> None:
        loaded = load_model(model)
        self._online = Tracker(loaded, **dict[str, Any](warm_up=False) | options | PASS_RULES)
        # `settings` are the passes' rules, with the user's own in place of PASS_RULES.
        rules = loaded.card.tracker.model_dump() if isinstance(loaded, Weights) else loaded.rules
        filed = {} if options.get("settings") is None else read_rules(options["settings"])
        asked = laid_over(laid_over({**Method().model_dump(), **rules}, filed), options)
        self.settings = self._online.settings.with_rules({name: asked[name] for name in PASS_RULES})
        self._class_map = dict(options.get("class_map") or {})
        self._check_units = options.get("check_units", True)
        self._refiner = Refiner.load(Path(judge or REFINERS[0 if is_restricted(loaded) else 1]))
        self.trained_on = self._online.trained_on | set(self._refiner.trained_on)
        self.left_out: dict[str, int] = {}  # the last sequence's detections in no row, by cause

    def track(self, frames: Iterable[Mapping[str, Any]]) -> list[FrameTracks]:
        """Track one sequence. Each frame holds the arguments of `Tracker.update` by name.

        A frame may also have `ids`, another tracker's for its boxes; those tracks are then refined.
        Boxes that its `locked` marks come out as they are, with their ids.
        Frames of several sensors that share a timestamp get the same tracks.
        """
        scene, calls, given_ids = scene_of(frames, self._check_units)
        tracks = self.track_scene(scene)
        if "track_names" in scene.meta:
            ids = [*given_ids, *range(tracks.ids.max(initial=0) + 1)]
            tracks.ids = np.array(ids, int if all(isinstance(one, int) for one in ids) else object)[
                tracks.ids
            ]
        return frame_results(scene, calls, tracks)

    def track_scene(self, scene: Scene, progress: Progress = iter) -> Boxes:
        """Track a scene in the world frame. Detections that have ids are refined as tracks."""
        return next(self.track_scenes([scene], progress))

    def track_scenes(self, scenes: Sequence[Scene], progress: Progress = iter) -> Iterator[Boxes]:
        """Yield what `track_scene` gives for each of a few scenes, which share the passes' work.

        At each yield, `left_out` is that scene's.
        """
        plain = [without_locked(s) if _has_locks(s) else s for s in scenes]
        parts = list(map(self._parts, plain))
        wanted = [part for own in parts for part in own.values()]
        seen = all_observations(wanted, self._online, progress)
        for scene, unlocked, own in zip(scenes, plain, parts, strict=True):
            self.left_out = dict.fromkeys(("weak", "duplicate", "unlikely"), 0)
            refined = {sensor: self._refined(part, next(seen)) for sensor, part in own.items()}
            tracks = self._tracks(unlocked, own, refined)
            yield self._with_locked(tracks, scene) if _has_locks(scene) else tracks

    def _fuses(self, scene: Scene) -> bool:
        return len(scene.sensor_names) > (0 if self.settings.sensors else 1)

    def _parts(self, scene: Scene) -> dict[int, Scene]:
        """Each sensor's own frames, by its index. Their `sources` are rows of the detections."""
        scene = _numbered(scene)
        if not self._fuses(scene):
            return {0: on_looked_frames(scene)}
        mounts = [self.settings.of_sensor(name).position for name in scene.sensor_names]
        wholes = scene.by_sensor().items()
        return {k: on_looked_frames(from_mount(whole, mounts[k])) for k, whole in wholes}

    def _tracks(self, scene: Scene, parts: dict[int, Scene], refined: dict[int, _Refined]) -> Boxes:
        if self._fuses(scene):
            tracks = self._fused(_numbered(scene), parts, refined)
        else:
            rows = output_rows(*refined[0][:2]) if refined[0] else Boxes.of()
            tracks = on_all_frames(rows, scene)
            tracks.sensor_bits[:] = len(scene.sensor_names)
        given, detected = scene.detections, np.flatnonzero(tracks.sources >= 0)
        tracks.flags[detected] = given.flags[tracks.sources[detected]]
        tracks.sources[detected] = given.sources[tracks.sources[detected]]
        return tracks.in_frame_order()

    def _with_locked(self, plain: Boxes, scene: Scene) -> Boxes:
        tracks = with_locked(plain, scene, keeps_all=not self.settings.min_output_score)
        is_kept = np.isin(plain.sources, tracks.sources) | (plain.sources < 0)
        self.left_out["overruled"] = int((~is_kept).sum())
        return tracks

    def _refined(self, scene: Scene, seen: Observations) -> _Refined:
        """Judge one sensor's frames, if the passes keep any box, and count what is left out."""
        duplicates = min(self._online.left_out["duplicate"], len(scene.detections) - len(seen))
        self.left_out["duplicate"] += duplicates
        self.left_out["weak"] += len(scene.detections) - len(seen) - duplicates
        if not len(seen):
            return None
        recording = Recording(scene, seen, self._online)
        thresholds = self._classes(scene)["min_output_score"]
        judged = self._refiner.refine(seen, recording, thresholds.min())
        verdicts = verdicts_on(judged, seen, recording, self.settings, thresholds)
        detected = verdicts.is_output & (judged.boxes.sources >= 0)
        self.left_out["unlikely"] += len(seen) - int(np.count_nonzero(detected))
        return judged, verdicts, seen

    def _fused(self, scene: Scene, parts: dict[int, Scene], refined: dict[int, _Refined]) -> Boxes:
        """Fuse the sensors' refined tracks frame by frame."""
        fusion, estimates = Fusion(self.settings, self._class_map), {}
        for sensor, part in parts.items():
            frames = np.flatnonzero(part.extras["looked"]).tolist()
            rows = estimates_by_frame(part, refined[sensor])
            estimates[sensor] = dict(zip(frames, rows, strict=True))
        output = fused_frames(
            scene, range(len(scene)), fusion, self._classes(scene), lambda k, at: estimates[k][at]
        )
        tracks = boxes_of(((reports, 0.0) for reports in output), scene, details=False)
        self.left_out = fusion.recounted(self.left_out)
        return tracks

    def _classes(self, scene: Scene) -> np.ndarray:
        rows = (class_row(name, self._class_map, [], self.settings) for name in scene.class_names)
        return np.array(list(rows), CLASS)


def _has_locks(scene: Scene) -> bool:
    return bool(scene.detections.flagged(LOCKED).any())


def _numbered(scene: Scene) -> Scene:
    given = scene.detections
    return replace(scene, detections=given.with_(sources=np.arange(len(given))))
