"""The offline tracker: a whole sequence in, and every frame's tracks out.

1. The online tracker runs forwards and backwards in time (`passes.py`).
2. What both passes agree on makes tracklets (`tracklets.py`), which a network links (`linking.py`).
3. Each track gets a row for every frame of its life (`lives.py`), with features (`features.py`).
4. A network weighs the rows for a smoother (`smoothing.py`), and two score them (`refiner.py`).
5. The likely rows are output, and those that the floor lifts (`output.py`).
6. A person's boxes take the place of the rows on their objects (`locked.py`, `keyframes.py`).

With several sensors, each goes through these steps alone, and their rows are fused (`sensors.py`).
"""

from collections.abc import Iterable, Mapping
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
from grae3dmot.tracking.offline.passes import PASS_RULES, Observations, observations_of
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
        if not scene.detections.flagged(LOCKED).any():
            return self._tracked(scene, progress)
        plain = self._tracked(without_locked(scene), progress)
        tracks = with_locked(plain, scene, keeps_all=not self.settings.min_output_score)
        is_kept = np.isin(plain.sources, tracks.sources) | (plain.sources < 0)
        self.left_out["overruled"] = int((~is_kept).sum())
        return tracks

    def _tracked(self, scene: Scene, progress: Progress) -> Boxes:
        self.left_out, given = dict.fromkeys(("weak", "duplicate", "unlikely"), 0), scene.detections
        numbered = replace(scene, detections=given.with_(sources=np.arange(len(given))))
        if len(scene.sensor_names) > (0 if self.settings.sensors else 1):
            tracks = self._fused(numbered, progress)
        else:
            refined = self._refined(on_looked_frames(numbered), progress)
            tracks = on_all_frames(output_rows(*refined[:2]) if refined else Boxes.of(), scene)
            tracks.sensor_bits[:] = len(scene.sensor_names)
        detected = np.flatnonzero(tracks.sources >= 0)
        tracks.flags[detected] = given.flags[tracks.sources[detected]]
        tracks.sources[detected] = given.sources[tracks.sources[detected]]
        return tracks.in_frame_order()

    def _refined(
        self, scene: Scene, progress: Progress
    ) -> tuple[JudgedRows, Verdicts, Observations] | None:
        """Judge one sensor's frames, if the passes keep any box, and count what is left out."""
        seen = observations_of(scene, self._online, progress)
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

    def _fused(self, scene: Scene, progress: Progress) -> Boxes:
        """Refine each sensor's tracks alone, and fuse them frame by frame."""
        fusion, estimates = Fusion(self.settings, self._class_map), {}
        for sensor, whole in scene.by_sensor().items():
            own = from_mount(whole, self.settings.of_sensor(scene.sensor_names[sensor]).position)
            own = on_looked_frames(own)
            frames = np.flatnonzero(whole.extras["looked"]).tolist()
            rows = estimates_by_frame(own, self._refined(own, progress))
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
