"""nuScenes: its tables, and results files in the official JSON format."""

from grae3dmot.datasets.nuscenes.results import read_scenes, read_tracks, write_tracks

__all__ = ["read_scenes", "read_tracks", "write_tracks"]
