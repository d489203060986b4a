"""A user's own boxes, as a CSV, Parquet or Feather table with a row a box."""

from grae3dmot.formats.table.output import write_tracks
from grae3dmot.formats.table.scenes import read_scenes, read_tracks

__all__ = ["read_scenes", "read_tracks", "write_tracks"]
