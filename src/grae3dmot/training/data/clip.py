"""Some frames of a cached scene."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import yaw_of
from grae3dmot.core.spatial.search import all_pairs

_CAMERA_HALF_VIEW = np.radians(40)


@dataclass
class Clip:
    """Detections and labels of F frames in the world frame, which augmentation changes in place."""

    times_s: np.ndarray
    ego: np.ndarray  # (F, 3) x, y, yaw
    detections: Boxes  # `sources` holds each one's row in `labels`, or -1
    labels: Boxes
    half_view: float  # labels are complete within this angle of the ego's heading
    knows_ego: bool
    knows_classes: bool = True
    class_shift: int = 0  # the network takes each class for the one that many before it
    rules: dict[str, float] = field(default_factory=dict)  # changes to those of the rollout

    @classmethod
    def of(cls, scene: Scene, identities: Literal["overlap", "object"]) -> "Clip":
        """Take a whole cached scene, with the rule `identities` for each detection's label."""
        assert scene.labels is not None
        poses = np.tile(np.eye(4), (len(scene), 1, 1)) if scene.poses is None else scene.poses
        return cls(
            scene.times_s,
            np.column_stack([poses[:, :2, 3], yaw_of(poses)]),
            scene.detections.with_(sources=scene.extras[identities]),
            scene.labels,
            _CAMERA_HALF_VIEW if "projection" in scene.extras else np.inf,
            scene.poses is not None,
        )

    @property
    def objects(self) -> np.ndarray:
        """Each detection's label id, or -1."""
        return np.append(self.labels.ids, -1)[self.detections.sources]

    def frames(self, chosen: np.ndarray) -> "Clip":
        """The chosen frames in the given order; a frame may repeat."""
        frames, rows = all_pairs(chosen, self.detections.frames)
        label_frames, label_rows = all_pairs(chosen, self.labels.frames)
        moved = np.searchsorted(label_frames, np.arange(len(chosen))) - np.searchsorted(
            self.labels.frames, chosen
        )
        sources = self.detections.sources[rows]
        return replace(
            self,
            times_s=self.times_s[chosen],
            ego=self.ego[chosen],
            detections=self.detections[rows].with_(
                frames=frames, sources=np.where(sources < 0, -1, sources + moved[frames])
            ),
            labels=self.labels[label_rows].with_(frames=label_frames),
        )

    def keep_labels(self, kept: np.ndarray) -> None:
        """The detections of the others become false."""
        rows = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        self.detections.sources, self.labels = rows[self.detections.sources], self.labels[kept]
