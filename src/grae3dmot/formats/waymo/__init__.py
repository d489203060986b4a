"""Waymo Open Dataset: v1, v2 and OpenPCDet labels; CasA, OpenPCDet and `Objects` detections."""

from grae3dmot.formats.waymo.objects import is_tracks
from grae3dmot.formats.waymo.scenes import read_scenes, read_tracks, write_tracks

__all__ = ["is_tracks", "read_scenes", "read_tracks", "write_tracks"]
