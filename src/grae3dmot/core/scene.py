"""A drive's frames with their detections and labels, and its file format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import load_arrays, save_arrays

FORMAT_VERSION = 1

# Times outside these bounds are taken to be in another unit.
MIN_STEP_S = 0.001
MAX_STEP_S = 20.0
MAX_TIMESTAMP_S = 1e11

_HEADER = ("name", "key", "drive", "class_names", "frame_names", "label_names", "meta")


@dataclass
class Scene:
    """One sequence of frames. Its boxes are in the world frame and in frame order."""

    name: str
    key: str  # names the scene among all data sets; weights record the keys they trained on
    drive: str  # scenes of one drive are set aside together
    class_names: list[str]
    timestamps_us: np.ndarray  # (F,) int64, rising
    poses: np.ndarray | None = None  # (F, 4, 4) world from ego
    detections: Boxes = field(default_factory=Boxes.of)
    labels: Boxes | None = None
    frame_names: list[str] = field(default_factory=list)
    label_names: list[str] = field(default_factory=list)  # by label id
    # What a format needs to write or score tracks, and the graph cache's arrays.
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.timestamps_us)

    @property
    def times_s(self) -> np.ndarray:
        """Seconds since the first frame."""
        return (self.timestamps_us - self.timestamps_us[:1]) / 1e6

    def save(self, path: Path, kind: str = "scene") -> None:
        arrays = {"timestamps_us": self.timestamps_us}
        if self.poses is not None:
            arrays["poses"] = self.poses
        groups = {"detections": vars(self.detections), "extras": self.extras}
        if self.labels is not None:
            groups["labels"] = vars(self.labels)
        for group, columns in groups.items():
            arrays |= {f"{group}.{name}": column for name, column in columns.items()}
        save_arrays(path, kind, FORMAT_VERSION, arrays, {k: getattr(self, k) for k in _HEADER})

    @classmethod
    def load(cls, path: Path, kind: str = "scene") -> "Scene":
        arrays, header = load_arrays(path, kind, FORMAT_VERSION)

        def group(name: str) -> dict[str, np.ndarray]:
            prefix = name + "."
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        return cls(
            timestamps_us=arrays["timestamps_us"],
            poses=arrays.get("poses"),
            detections=Boxes(**group("detections")),
            labels=Boxes(**group("labels")) if group("labels") else None,
            extras=group("extras"),
            **{key: header[key] for key in _HEADER},
        )


def check_times(
    timestamps_us: np.ndarray, place: str, steps: bool = True, advice: str = ""
) -> None:
    """Refuse times that don't rise and, with `steps`, ones that look like another unit."""
    gaps = np.diff(timestamps_us) / 1e6
    if (gaps < MIN_STEP_S).any():
        frame = int(np.argmax(gaps < MIN_STEP_S)) + 1
        raise GraeError(
            f"{place}: frame {frame} is {gaps[frame - 1]:g} s after the one before. Frames must be "
            f"at least {MIN_STEP_S} s apart, with one timestamp for all boxes of a frame{advice}"
        )
    if steps and len(gaps) and gaps.min() > MAX_STEP_S:
        raise GraeError(
            f"{place}: frames are {gaps.min():g} s or more apart; if the timestamps are not in "
            "seconds, give --time-unit, and if they are, --no-check-units"
        )
