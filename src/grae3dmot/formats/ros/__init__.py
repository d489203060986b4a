"""ROS 2 bags of vision_msgs' or Autoware's boxes, placed in the world by their transforms."""

from grae3dmot.core.errors import require

require("ros", "rosbags", "mcap")

from grae3dmot.formats.ros.output import is_tracks, write_tracks  # noqa: E402
from grae3dmot.formats.ros.scenes import read_scenes  # noqa: E402
from grae3dmot.formats.table import read_tracks  # noqa: E402

__all__ = ["is_tracks", "read_scenes", "read_tracks", "write_tracks"]
