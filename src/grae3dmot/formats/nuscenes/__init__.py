"""nuScenes: its tables, and results files in the official JSON format."""

from grae3dmot.formats.nuscenes.results import read_scenes, read_tracks
from grae3dmot.formats.nuscenes.submission import is_tracks, write_tracks, written_rows

__all__ = ["is_tracks", "read_scenes", "read_tracks", "write_tracks", "written_rows"]
