"""What mmdetection3d and OpenPCDet write for a user's own point clouds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from grae3dmot.core.io.outputs import head
from grae3dmot.core.scene import Scene
from grae3dmot.formats.interface import BOX_OPTIONS, Contents, lazily
from grae3dmot.formats.source import Source
from grae3dmot.formats.table import TableFormat

_FIRST_FRAME_BYTES = 2**20  # a pickle spells each key once, in its first frame
_OF_WAYMO = re.compile(rb"segment-|seq_id|timestamp_micros|\d{12}_\d+_\d{3}_\d+_\d{3}")


class DetectorFormat(TableFormat):
    """Detections by the names of their point clouds. They are read as a table is."""

    heeds = {
        "detections": BOX_OPTIONS | {"score_scale", "frame_rate", "time_unit", "poses", "columns"}
    }
    instead = {"root": "to write a data set's format, give its ending or --to"}

    @property
    def written_suffixes(self) -> tuple[str, ...]:
        """None: it holds no tracks."""
        return ()

    def read_scenes(self, source: Source, labelled: bool) -> Iterator[Scene]:
        """Read the detections in this format, whatever they look like."""
        return self.scored_as.read_scenes(replace(source, stand_in=self.name), labelled)

    def read_boxes(self, path: Path, source: Source) -> Contents:
        """Likewise."""
        return self.scored_as.read_boxes(path, replace(source, detections=path, stand_in=self.name))


class MMDetection3DFormat(DetectorFormat):
    """An inferencer's folder with a JSON file a frame, or a pickle of results."""

    suffixes = ".pkl", ".pickle", ".json"

    as_table = lazily("detectors.mmdetection3d:as_table")

    def holds(self, path: Path) -> bool:
        """Look into the file, or into a few of the folder's."""
        files = islice(frame_files(path), 3) if path.is_dir() else [path]  # one may be damaged
        start = b"".join(_start(file, self.suffixes) for file in files)
        is_like_kitti = all(key in start for key in (b"rotation_y", b"sample_idx", b"score"))
        return b"scores_3d" in start or (is_like_kitti and b"boxes_lidar" not in start)


class OpenPCDetFormat(DetectorFormat):
    """The `result.pkl` of its tools/test.py."""

    suffixes, yields_to_root = (".pkl", ".pickle"), True

    as_table = lazily("detectors.openpcdet:as_table")

    def holds(self, path: Path) -> bool:
        """Leave results on Waymo's segments to that format, which finds their times and poses."""
        start = _start(path, self.suffixes)
        return b"boxes_lidar" in start and b"score" in start and not _OF_WAYMO.search(start)


def frame_files(folder: Path) -> Iterator[Path]:
    """Yield the JSON files of an inferencer's `preds`, which `folder` is or holds."""
    files = (folder / "preds" if (folder / "preds").is_dir() else folder).glob("*.json")
    return (file for file in files if not file.name.startswith("."))


def _start(path: Path, suffixes: tuple[str, ...]) -> bytes:
    is_candidate = path.suffix.lower() in suffixes and path.is_file()
    return head(path, _FIRST_FRAME_BYTES) if is_candidate else b""
