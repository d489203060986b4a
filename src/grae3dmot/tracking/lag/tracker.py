"""The public tracker with a delay: one frame in, and the frames that are now that old out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import REVISERS
from grae3dmot.tracking.engine.detections import NO_POSE
from grae3dmot.tracking.inputs import read_frame, read_seconds
from grae3dmot.tracking.lag.delay import Delay, Due
from grae3dmot.tracking.lag.reviser import Reviser
from grae3dmot.tracking.lag.window import MAX_LAG_S
from grae3dmot.tracking.models import Model, is_restricted, load_model
from grae3dmot.tracking.result import FrameTracks, Latest
from grae3dmot.tracking.sensors.rig import Rig
from grae3dmot.tracking.sequence import TrackedSequence
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.tracking.whole_scene import Progress, boxes_of, own_frames, started


@dataclass(frozen=True)
class LaggedTracks(FrameTracks):
    """An earlier frame's, which have used the frames since.

    If several sensors share the timestamp, `sources` counts through their inputs in call order.
    """

    timestamp: float  # as it was given
    unseen_s: np.ndarray  # (M,) to the track's nearest detection, before or after


def check_lag(lag_s: Any) -> float:
    """Refuse what is no number of seconds from 0 to MAX_LAG_S."""
    if isinstance(lag_s, bool) or not isinstance(lag_s, Real) or not 0 <= float(lag_s) <= MAX_LAG_S:
        raise GraeError(
            f"lag: {lag_s!r} is not a number of seconds from 0 to {MAX_LAG_S:g}; "
            "to use all later frames, take the offline mode"
        )
    return float(lag_s)


class LagTracker:
    """Gives each frame's tracks `lag_s` later, from 0 to 5 s, using the frames in between.

    It takes the arguments of `Tracker`, and any thread may call any of its methods. `judge` is a
    file from `grae stage judge --lag`. Without one, a shipped judge is taken whose terms are no
    stricter than the model's.
    """

    def __init__(
        self,
        lag_s: float,
        model: Model = "default",
        *,
        judge: str | Path | None = None,
        **options: Any,
    ) -> None:
        self.lag_s, loaded = check_lag(lag_s), load_model(model)
        online = Tracker(loaded, **options)
        reviser = Reviser.load(Path(judge or REVISERS[0 if is_restricted(loaded) else 1]))
        self.settings, self.trained_on = online.settings, online.trained_on | {*reviser.trained_on}
        # The reviser tells near duplicates, so only those of NMS are counted as such.
        rules, first = self.settings.with_rules({"duplicate_share": 0.0}), online._rig.first
        rig = Rig(TrackedSequence(first.associator, rules, first.class_map))
        self._delay = Delay(rig, reviser, self.lag_s)
        self._check_units, self._lock = options.get("check_units", True), RLock()
        if options.get("warm_up", True):
            car = [[0, 0, 0.8, 4.5, 1.9, 1.6, 0]], [0.9], ["car"]
            LagTracker(0, "kalman", warm_up=False).update(*car, 0, velocities=[[1, 0]])

    __getstate__ = Tracker.__getstate__  # without the lock
    __setstate__ = Tracker.__setstate__

    @property
    def left_out(self) -> dict[str, int]:
        """How many detections since `reset` are in no output row, by cause."""
        with self._lock:
            return self._delay.left_out

    def reset(self) -> None:
        """Forget all tracks, and the frames that still wait, before another sequence."""
        with self._lock:
            self._delay.rig.reset()
            self._delay.reset()

    def update(
        self,
        boxes: Any,
        scores: Any,
        classes: Any,
        timestamp: float,
        *,
        velocities: Any = None,
        ego_pose: Any = None,
        sensor: str | int | None = None,
    ) -> list[LaggedTracks]:
        """Take one frame as `Tracker.update` does, and give the frames that are now `lag_s` old.

        Each timestamp comes out once, the oldest first, in the ego frame of its own pose. After any
        error or interrupt, the tracker is as it was before.
        """
        given = read_frame(boxes, scores, classes, velocities, ego_pose)
        now, delay = read_seconds(timestamp), self._delay
        with self._lock:
            try:
                with delay.whole_or_undone():
                    index = delay.rig.take(given, now, sensor, self._check_units)
                    delay.add(now, given.pose, index, len(given.scores) + given.broken)
                    return list(map(self._presented, delay.due()))
            except GraeError:
                delay.rig.refuse(now)
                raise

    def flush(self) -> list[LaggedTracks]:
        """Give all frames that still wait, with the later frames that there are."""
        with self._lock, self._delay.whole_or_undone():
            return list(map(self._presented, self._delay.due(everything=True)))

    def track_scene(self, scene: Scene, progress: Progress = iter) -> Boxes:
        """Reset, then track a whole scene as a stream. Boxes are in the world frame."""
        with self._lock, self._delay.whole_or_undone():
            frames = self._streamed(scene, progress)
            return boxes_of(((due.reports, due.elapsed_s) for due in frames), scene, details=False)

    def track_scenes(self, scenes: Iterable[Scene], progress: Progress = iter) -> Iterator[Boxes]:
        """Yield what `track_scene` gives for each scene."""
        return (self.track_scene(scene, progress) for scene in scenes)

    def _streamed(self, scene: Scene, progress: Progress) -> Iterator[Due]:
        delay, rig = self._delay, self._delay.rig
        track_sensor = started(rig, scene)
        delay.reset(scene.sensor_names)
        alone = own_frames(rig.first, scene, range(len(scene)))
        looked = scene.extras.get("looked", np.ones(len(scene), bool))
        given = (looked * scene.extras["sensor_frames"] if rig.fuses else looked).tolist()
        times_s = scene.times_s.tolist()
        for frame in progress(range(len(scene))):
            pose = NO_POSE if scene.poses is None else scene.poses[frame]
            sensors = [k for k in range(len(rig.sequences)) if given[frame] >> k & 1]
            if not rig.fuses:
                next(alone)
            for sensor in sensors:
                if rig.fuses:
                    track_sensor(sensor, frame)
                delay.add(times_s[frame], pose, sensor)
            if not sensors:
                delay.add(times_s[frame], pose, None)
            yield from delay.due()
        yield from delay.due(everything=True)

    def _presented(self, due: Due) -> LaggedTracks:
        names = self._delay.rig.first.class_names, np.array(self._delay.sensor_names, object)
        time_s, pose, *_ = due.frame
        out = Latest(time_s, due.reports, *names).after(due.elapsed_s, pose)
        columns = out.ids, out.boxes, out.velocities, out.scores, out.classes, out.sources
        sensors = {"sensor_bits": out.sensor_bits, "sensor_names": out.sensor_names}
        return LaggedTracks(*columns, time_s, out.unseen_s, predicted=out.predicted, **sensors)
