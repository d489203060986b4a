"""KITTI tracking: labels, calibration, poses, three layouts of detections, and result files."""

from grae3dmot.formats.kitti.results import is_tracks, read_tracks, write_tracks, written_rows
from grae3dmot.formats.kitti.scenes import read_scenes

__all__ = ["is_tracks", "read_scenes", "read_tracks", "write_tracks", "written_rows"]
