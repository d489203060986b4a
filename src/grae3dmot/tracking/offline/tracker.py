"""The offline tracker: a whole sequence in, and every frame's tracks out.

1. The online tracker runs forwards and backwards in time (`passes.py`).
2. What both passes agree on makes tracklets (`tracklets.py`), which a network links (`linking.py`).
3. Each track gets a row for every frame of its life (`lives.py`), with features (`features.py`).
4. A network weighs the rows for a smoother (`smoothing.py`), and two score them (`refiner.py`).
5. The likely rows are output, and those that the floor lifts (`output.py`).
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import REFINERS
from grae3dmot.tracking.models import Model, load_model
from grae3dmot.tracking.offline.frames import (
    frame_results,
    on_all_frames,
    on_looked_frames,
    scene_of,
)
from grae3dmot.tracking.offline.output import output_rows
from grae3dmot.tracking.offline.passes import PASS_RULES, observations_of
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.refiner import Refiner
from grae3dmot.tracking.result import FrameTracks
from grae3dmot.tracking.settings import Method, laid_over
from grae3dmot.tracking.settings_file import read_rules
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.tracking.whole_scene import Progress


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
        restricted = isinstance(loaded, Weights) and loaded.card.terms == "non-commercial"
        self._refiner = Refiner.load(Path(judge or REFINERS[0 if restricted else 1]))
        self.trained_on = self._online.trained_on | set(self._refiner.trained_on)
        self.left_out: dict[str, int] = {}  # the last sequence's detections in no row, by cause

    def track(self, frames: Iterable[Mapping[str, Any]]) -> list[FrameTracks]:
        """Track one sequence. Each frame holds the arguments of `Tracker.update` by name.

        A frame may also have `ids`, another tracker's for its boxes; those tracks are then refined.
        """
        scene = scene_of(frames, self._check_units)
        return frame_results(scene, self.track_scene(scene))

    def track_scene(self, scene: Scene, progress: Progress = iter) -> Boxes:
        """Track a scene in the world frame. Detections that have ids are refined as tracks."""
        looked, given = on_looked_frames(scene), scene.detections
        seen = observations_of(looked, self._online, progress)
        tracks = Boxes.of()
        if len(seen):
            recording = Recording(looked, seen, self._online)
            names = ((name, self._class_map.get(name, name)) for name in scene.class_names)
            thresholds = np.array([self.settings.output_threshold(*both) for both in names])
            judged = self._refiner.refine(seen, recording, thresholds.min())
            tracks = output_rows(judged, seen, recording, self.settings, thresholds)
        detected = np.flatnonzero(tracks.sources >= 0)
        tracks.flags[detected] = given.flags[tracks.sources[detected]]
        tracks.sources[detected] = given.sources[tracks.sources[detected]]
        duplicates = min(self._online.left_out["duplicate"], len(given) - len(seen))
        self.left_out = {
            "weak": len(given) - len(seen) - duplicates,
            "duplicate": duplicates,
            "unlikely": len(seen) - len(detected),
        }
        return on_all_frames(tracks, scene).in_frame_order()
