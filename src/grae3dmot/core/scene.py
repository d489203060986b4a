"""A drive's frames with their detections and labels, and its file format."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.terms import Terms

FORMAT_VERSION = 1

# Times outside these bounds are taken to be in another unit.
MIN_STEP_S = 0.001
MAX_STEP_S = 20.0
MAX_TIMESTAMP_S = 1e11
MAX_LATE_S = 0.5  # by which one sensor's frame may come after another's newer one

Role = Literal["detections", "labels", "tracks"]  # what a file's boxes are

_NAMES = ("class_names", "frame_names", "label_names", "sensor_names")
_HEADER = ("name", "key", "drive", *_NAMES, "meta")


class Extras(TypedDict, total=False):
    """The arrays that a scene of F frames and N detections may carry beside its boxes."""

    looked: np.ndarray  # (F,) bool: whether the detector was run on the frame
    sensor_frames: np.ndarray  # (F,) the bits of the sensors that gave the frame, if any has a name
    # The graph cache: each detection's label row under either rule of matching, or -1.
    overlap: np.ndarray  # (N,)
    object: np.ndarray  # (N,)
    # A table
    rows: np.ndarray  # the scene's rows, as far as outputs copy them: the bytes of an Arrow stream
    first_rows: np.ndarray  # (F,) the earliest of each frame's rows
    frame_numbers: np.ndarray  # (F,) the table's own
    place_covariances: np.ndarray  # (R, 5) for rows of tracks: µs, id, and xx, xy, yy in m²
    # A bag
    stamps_ns: np.ndarray  # (F,) the time in the message's header
    log_ns: np.ndarray  # (F,) the time at which it was recorded
    # KITTI
    projection: np.ndarray  # (3, 4) pixels from the ego frame
    image_size: np.ndarray  # (2,) width and height in pixels
    label_text: np.ndarray  # the bytes of the label file
    # nuScenes
    racks: np.ndarray  # (R, 11) bicycle racks: frame, centre, length-width-height, quaternion


class Meta(TypedDict, total=False):
    """The plain values that a scene may carry, which are stored as JSON."""

    broken: int  # weak, broken detections that the reader left out
    untracked: int  # detections of classes that the benchmark does not track
    track_names: list[str]  # by id: of tracks that were read, or of those with LOCKED boxes
    track_sensors: list[str]  # the sensors that their `sensor_bits` stand for
    role: Role  # of boxes that are being converted; a tracker's own have none
    trained_on: bool  # the weights that made those boxes were trained on this scene
    other_columns: list[str]  # a converted table's, which its `rows` hold for each box
    frame_columns: list[str]  # those of a tracked table that are constant within each frame
    split_tokens: list[str]  # all samples that a nuScenes submission must list
    tables: str  # the folder of the nuScenes tables whose samples its frames are
    file: str  # where those tracks came from
    terms: Terms | None  # of the scene's data, where its owner states them
    detector: dict[str, Any] | str  # nuScenes' `meta`, or the name of a simulated detector
    conventions: dict[str, Any]  # a table's names, units and axes
    class_spellings: list[str]  # how that table writes each class
    result_text: str  # KITTI's result file
    # A bag
    bag: str
    topic: str
    message_type: str
    world_frame: str
    # A simulation
    world: str
    frame: str
    tiny: bool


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
    extras: Extras = field(default_factory=Extras)
    meta: Meta = field(default_factory=Meta)
    sensor_names: list[str] = field(default_factory=list)  # by bit; none for one unnamed sensor

    def __len__(self) -> int:
        return len(self.timestamps_us)

    @property
    def times_s(self) -> np.ndarray:
        """Seconds since the first frame."""
        return (self.timestamps_us - self.timestamps_us[:1]) / 1e6

    def by_sensor(self) -> dict[int, "Scene"]:
        """Split by index in `sensor_names`. Each scene has `looked` only at its own frames."""
        scenes, extras = {}, self.extras.copy()
        frames = extras.pop("sensor_frames") * extras.get("looked", True)
        for index in range(len(self.sensor_names)):
            if (looked := frames >> index & 1 > 0).any():
                boxes = self.detections[self.detections.sensor_bits == 1 << index]
                own = cast(Extras, extras | {"looked": looked})
                scenes[index] = replace(self, detections=boxes, extras=own, sensor_names=[])
        return scenes

    def save(self, path: Path, kind: str = "scene") -> None:
        """Write the scene atomically as a safetensors file whose header names this `kind`."""
        arrays = {"timestamps_us": self.timestamps_us}
        if self.poses is not None:
            arrays["poses"] = self.poses
        groups: dict[str, Any] = {"detections": vars(self.detections), "extras": self.extras}
        if self.labels is not None:
            groups["labels"] = vars(self.labels)
        for group, columns in groups.items():
            arrays |= {f"{group}.{name}": column for name, column in columns.items()}
        save_arrays(path, kind, FORMAT_VERSION, arrays, {k: getattr(self, k) for k in _HEADER})

    @classmethod
    def load(cls, path: Path, kind: str = "scene") -> "Scene":
        """Read a scene that this release or an earlier one saved as this `kind`."""
        arrays, header = load_arrays(path, kind, FORMAT_VERSION)

        def group(name: str) -> dict[str, np.ndarray]:
            prefix = name + "."
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        if "habits" in header["meta"]:  # their name in the scenes of releases up to 0.5.0
            header["meta"]["conventions"] = header["meta"].pop("habits")
        return cls(
            timestamps_us=arrays["timestamps_us"],
            poses=arrays.get("poses"),
            detections=Boxes(**group("detections")),
            labels=Boxes(**group("labels")) if group("labels") else None,
            extras=cast(Extras, group("extras")),
            **{key: header[key] for key in _HEADER if key in header},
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
            "seconds, give their --time-unit, and if they are, --time-unit s"
        )
