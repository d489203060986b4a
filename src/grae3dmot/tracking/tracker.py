"""The public tracker: one frame in, its tracks out."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from threading import RLock
from typing import Any

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import interruptible
from grae3dmot.core.scene import Scene
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.models.settings import SegmentOps
from grae3dmot.tracking.associators.baselines import BASELINES, Kalman
from grae3dmot.tracking.inputs import check_horizon, read_frame, read_pose
from grae3dmot.tracking.models import Model, associator_of, load_model
from grae3dmot.tracking.result import TrackedBoxes
from grae3dmot.tracking.sensors.rig import Checkpoint, Rig
from grae3dmot.tracking.sequence import TrackedSequence
from grae3dmot.tracking.settings import Method, laid_over
from grae3dmot.tracking.settings_file import read_rules
from grae3dmot.tracking.side_by_side import groups_of, track_side_by_side
from grae3dmot.tracking.storage.saving import model_name, restore, state_of
from grae3dmot.tracking.storage.state_file import SavedState
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.tracking.warm_up import rehearse
from grae3dmot.tracking.whole_scene import Progress, track_scene

__all__ = ["TrackedBoxes", "Tracker"]


class Tracker:
    """An online 3D multi-object tracker. Any thread may call any of its methods.

    model: "default", "kitti", "open", "paper", "greedy", "kalman", a weights file, an
        `Associator`, or "package.module:Class" for one.
    device: "cpu", "cuda" or "auto". threads: for the network on a CPU.
    class_map: the model's name for a class of yours.
    check_units: whether to refuse boxes that look like degrees, centimetres or other axes.
    settings: a YAML file of tracking rules, such as `grae tune` writes.
    warm_up: whether to compile and load everything now, and not in the first `update`.
    segment_ops: "torch_scatter" runs the network on torch with that package.
    Other keywords change single rules, also the file's; `min_output_score=0` outputs unlikely
    tracks too.
    """

    def __init__(
        self,
        model: Model = "default",
        *,
        device: str = "cpu",
        threads: int = 1,
        class_map: Mapping[Any, str] | None = None,
        check_units: bool = True,
        settings: str | Path | None = None,
        warm_up: bool = True,
        segment_ops: SegmentOps = "torch",
        **rules: Any,
    ) -> None:
        if settings is not None:
            rules = laid_over(read_rules(settings), rules)
        self.trained_on: frozenset[str] = frozenset()
        loaded = load_model(model)
        is_ours = isinstance(loaded, Weights) or type(loaded) in BASELINES.values()
        self._model = model_name(loaded)
        if isinstance(loaded, Weights):
            self.trained_on = frozenset(loaded.card.trained_on)
            loaded = associator_of(loaded, device, threads, segment_ops)
        self.model_classes = list(loaded.classes)
        self.settings = Method().changed(loaded.rules, "the associator's rules").with_rules(rules)
        if warm_up:  # a user's own associator never meets made-up boxes
            rehearse(loaded if is_ours else Kalman(), self.settings)
        self._rig = Rig(TrackedSequence(loaded, self.settings, class_map or {}))
        files = SHIPPED.get(model, model) if isinstance(model, str) else model, settings
        self._inputs = [Path(file).absolute() for file in files if isinstance(file, str | Path)]
        self._check_units, self._lock = check_units, RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    @property
    def learns_confidence(self) -> bool:
        """Whether the model judges each track, where `kalman` goes by the detector's scores."""
        return self._rig.first.associator.refines

    @property
    def class_roles(self) -> list[int]:
        """For each class since `reset`, what `core/names.py` makes of its name."""
        return self._rig.first.classes["role"].tolist()

    @property
    def left_out(self) -> dict[str, int]:
        """How many detections since `reset` are in no output row, by cause."""
        with self._lock:
            return self._rig.left_out

    @property
    def strong_score(self) -> float:
        """The score from which the last frame's detections were output, whatever the model said."""
        return float(self._rig.speaking.engine.stream["strong_score"][0])

    def reset(self) -> None:
        """Forget all tracks, before another sequence."""
        with self._lock:
            self._rig.reset()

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
    ) -> TrackedBoxes:
        """Track one frame. After any error or interrupt, the tracker is as it was before.

        boxes: (N, 7) x, y, z, length, width, height, yaw, by their centre, z up, in metres.
        scores: (N,) in [0, 1]. classes: (N,) names or integers. timestamp: seconds, rising.
        velocities: (N, 2) m/s over the ground, if the detector gives them.
        ego_pose: 4×4 world-from-ego, or (x, y, z, yaw). With it, boxes are in the ego frame, in
        and out; without it they are in a fixed world frame.
        sensor: whose boxes these are, if there are several. Each one's timestamps rise, and may be
        up to 0.5 s behind another's. The tracks are those of all sensors, at the newest time.
        """
        given = read_frame(boxes, scores, classes, velocities, ego_pose)
        with self._lock:
            return self._rig.update(given, timestamp, sensor, self._check_units)

    def predict(self, timestamp: float, *, ego_pose: Any = None) -> TrackedBoxes:
        """The last frame's tracks at a later time. It changes nothing, and waits for no `update`.

        ego_pose: the pose at that time. With it, boxes are in that ego frame. Without it they are
        in the world frame, even if `update` had a pose.
        """
        latest = self._rig.latest
        return latest.after(check_horizon(timestamp, latest.timestamp), read_pose(ego_pose))

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the whole state. Only `force` replaces a file that is not an earlier state."""
        with self._lock:
            state = state_of(self._rig, self._model)
        state.save(Path(path), force, self._inputs)

    def restore(self, path: str | Path) -> None:
        """Go on from where a tracker with the same model, rules and `class_map` was saved.

        If the file is refused, the tracker is as it was before the call.
        """
        state = SavedState.load(Path(path))
        with self._lock:
            restore(self._rig, self._model, state, str(path))

    def track_scene(self, scene: Scene, progress: Progress = iter, details: bool = False) -> Boxes:
        """Reset, then track a whole scene a frame at a time. Boxes are in the world frame.

        With `details` they are `DetailedBoxes`.
        """
        with self._lock, interruptible():
            before = Checkpoint(self._rig)
            try:
                return track_scene(self._rig, scene, progress, details)
            except BaseException:
                before.restore(self._rig)
                raise

    def track_scenes(
        self, scenes: Iterable[Scene], details: bool = False, progress: Progress = iter
    ) -> Iterator[Boxes]:
        """Yield what `track_scene` gives for each scene, sooner: several share the network's calls.

        It reads a few scenes ahead. At each yield, the tracker is as that scene has left it.
        """
        for group in groups_of(scenes, self._rig.first):
            if len(group) == 1:
                yield self.track_scene(group[0], progress, details)
                continue
            with self._lock, interruptible():
                tracked = track_side_by_side(self._rig.first, group, progress, details)
            for rig, boxes in tracked:
                with self._lock:
                    self._rig = rig
                yield boxes
