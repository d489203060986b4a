"""ROS 2 bags of vision_msgs' or Autoware's boxes, placed in the world by their transforms."""

from collections.abc import Callable
from pathlib import Path

from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.io.files import is_stream
from grae3dmot.core.io.outputs import FileKind, FolderKind, head
from grae3dmot.core.io.receipts import STORE
from grae3dmot.formats.conversion import PARTS
from grae3dmot.formats.interface import BOX_OPTIONS, lazily
from grae3dmot.formats.source import SIDECAR
from grae3dmot.formats.table import TableFormat

_OPTIONS = BOX_OPTIONS | {"world_frame", "ego_frame"}
_IN_A_FOLDER = "metadata.yaml", "tracks.mcap", "tracks.db3", "provenance.json"  # of our tracks


def require_ros() -> None:
    """Stop with the command that installs the libraries which this package's modules import."""
    require("ros", "rosbags", "mcap")


class BagFormat(TableFormat):
    """Bags, each of which is one scene. They are scored as tables are, and against tables too."""

    suffixes, is_one_scene = (".mcap", ".db3"), True
    heeds = {
        "detections": _OPTIONS | {"topic", "score_scale"},
        "tracks": _OPTIONS | {"topic"},
        "labels": _OPTIONS | {"label_topic", "labels", "unlabelled_frames"},
    }
    roles, lacks = ("tracks", "labels"), PARTS.keys() - {"empty_frames"}
    instead = {"poses": "the poses come from its /tf"}

    read_scenes = lazily("ros.scenes:read_scenes", require_ros)
    write_tracks = lazily("ros.output:write_tracks", require_ros)
    adopter = lazily("ros.output:adopter", require_ros)
    as_table = lazily("ros.scenes:as_table", require_ros)

    def streamer(self, output: Path) -> Callable[..., None] | None:
        """Track a bag into a bag a message at a time, since it may not fit into memory."""
        require_ros()
        from grae3dmot.formats.ros.output import stream_tracks

        return stream_tracks

    def holds(self, path: Path) -> bool:
        """Know a bag of ROS 1 too, and the folder of a recording that was cut short."""
        if not path.is_dir():
            return path.suffix.lower() in (*self.suffixes, ".bag")
        if (metadata := path / "metadata.yaml").is_file() and b"rosbag2" in metadata.read_bytes():
            return True
        first = path.resolve().name + "_0"  # as ros2 bag record names its first file
        return any((path / (first + ending)).exists() for ending in self.suffixes)

    def output_kind(self, path: Path) -> FileKind | FolderKind:
        """Refuse a recording, which cannot be made again, so not even --force replaces one."""
        require_ros()
        from grae3dmot.formats.ros.output import is_tracks

        name = "a bag of tracks"
        is_filled = path.is_dir() and any(entry.name != STORE for entry in path.iterdir())
        is_recording = is_filled or (self.holds(path) and path.is_file() and head(path))
        if is_recording and not is_tracks(path):
            raise GraeError(
                f"{path}: exists, and is not {name} that grae wrote; choose another name"
            )
        if (path.suffix and not path.is_dir()) or is_stream(path):
            return FileKind(name, self.suffixes, sidecar=SIDECAR)
        return FolderKind(name, lambda entry: entry.name in _IN_A_FOLDER)
