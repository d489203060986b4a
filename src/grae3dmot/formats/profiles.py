"""What differs between data sets beyond their files. Light enough for `grae --help`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.shipped import or_open


@dataclass(frozen=True)
class Profile:
    """A format's file endings, and the weights and tracking rules that suit its benchmark."""

    suffixes: tuple[str, ...]  # of its files; the first is that of the tracks that we write
    model: str = or_open("default")  # the shipped weights that suit it
    rules: dict[str, Any] = field(default_factory=dict)  # over those of any tracker
    no_room: str = ""  # why its files omit some rows; its module's `written_rows` gives the rest


PROFILES = {
    # AMOTA sweeps the score threshold, so unlikely tracks are worth keeping and writing too. The
    # usual detectors' scores are probabilities that also tell how well a box is placed.
    "nuscenes": Profile(
        (".json",),
        rules={
            "min_output_score": 0.0,
            "merge_classes": False,
            "trust_scores": True,
            "nms_iou": 0.1,
            "end_confidence": 0.0,
            "min_missed_confidence": 0.2,
            "grace_misses": 6,
            "detector_share": 0.65,
        },
        no_room="beyond the best 500 of their frame",
    ),
    "waymo": Profile((".bin", ".pkl"), rules={"min_output_score": 0.0}),  # it sweeps cutoffs too
    # HOTA ignores scores, so only likely boxes are written.
    "kitti": Profile(
        ("",), or_open("kitti"), {"min_output_score": 0.6}, "out of the camera's view"
    ),
    "table": Profile((".csv", ".parquet", ".feather", ".tsv", ".txt")),
    "ros": Profile((".mcap", ".db3")),
}


def is_bag(path: Path) -> bool:
    """Whether `path` is a ROS bag, be it one of ROS 1 or a recording that was cut short."""
    if not path.is_dir():
        return path.suffix.lower() in (*PROFILES["ros"].suffixes, ".bag")
    if (metadata := path / "metadata.yaml").is_file() and b"rosbag2" in metadata.read_bytes():
        return True
    first = path.resolve().name + "_0"  # as ros2 bag record names its first file
    return any((path / (first + ending)).exists() for ending in PROFILES["ros"].suffixes)


def is_table(path: Path) -> bool:
    """Whether the path's ending is that of a table; the file need not exist."""
    return path.suffix.lower() in PROFILES["table"].suffixes


def scored_as(dataset: str) -> str:
    """A bag is scored and drawn as a table is, and either may hold the other's labels."""
    return "table" if dataset == "ros" else dataset


def dataset_of(path: Path, given: str | None) -> str:
    """The data set that was named, or else the one that the path's ending stands for."""
    if given is not None and given not in PROFILES:
        raise GraeError(f"unknown data set '{given}'; choose {listing(PROFILES)}")
    if not path.exists():
        raise GraeError(f"{path}: no such file or folder")
    if given is None and is_bag(path):
        return "ros"
    suffix = "" if path.is_dir() else path.suffix.lower() or None
    found = given or next((name for name, p in PROFILES.items() if suffix in p.suffixes), None)
    if found is None:
        raise GraeError(f"{path}: its name doesn't tell its format; give --dataset")
    return found
