"""What each data set's tracks are called, and how an earlier output of ours is known again."""

import json
import re
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.outputs import FileKind, FolderKind, head
from grae3dmot.datasets import load_format
from grae3dmot.datasets.profiles import PROFILES

# Labels have ids too, and often a score, but they don't mark predictions.
_TRACK_COLUMNS = {"track_id", "score", "predicted"}


def _is_provenance(path: Path) -> bool:
    if path.stat().st_size > 2**24:
        return False
    record = json.loads(path.read_bytes())
    return isinstance(record, dict) and set(record) == {"format_version", "model", "trained_on"}


def _is_table_of_tracks(path: Path) -> bool:
    if (start := head(path, 2**16)).startswith(b"PAR1"):
        import pyarrow.parquet as pq

        return set(pq.read_schema(path).names) >= _TRACK_COLUMNS
    return set(re.split("[,\t]", start.splitlines()[0].decode())) >= _TRACK_COLUMNS


def _is_kitti_result(entry: Path) -> bool:
    if entry.name == "provenance.json":
        return _is_provenance(entry)
    return _format_knows("kitti", entry.parent)


def _format_knows(dataset: str, path: Path) -> bool:
    return bool(load_format(dataset).is_tracks(path))  # type: ignore[attr-defined]


_PROVENANCE = ".provenance.json", FileKind("a provenance file", (".json",), _is_provenance)
_KINDS: dict[str, FileKind | FolderKind] = {
    "table": FileKind(
        "a table of tracks", (*PROFILES["table"].suffixes, ""), _is_table_of_tracks, _PROVENANCE
    ),
    "nuscenes": FileKind(
        "a file of nuScenes tracks", (".json", ""), lambda path: _format_knows("nuscenes", path)
    ),
    "waymo": FileKind(
        "a file of Waymo tracks",
        (".bin", ""),
        lambda path: _format_knows("waymo", path),
        _PROVENANCE,
    ),
    "kitti": FolderKind(
        "a set of KITTI results", {r"\d+\.txt|provenance\.json": ""}, _is_kitti_result
    ),
}


def tracks_kind(dataset: str, path: Path) -> FileKind | FolderKind:
    """The kind of output that the data set's tracks are at `path`."""
    kind, suffix = _KINDS[dataset], path.suffix.lower()
    # A folder may have a dot in its name, but not the ending of another format.
    is_a_format = any(suffix in profile.suffixes for profile in PROFILES.values())
    if isinstance(kind, FolderKind) and suffix and is_a_format and not path.is_dir():
        raise GraeError(f"{path}: {kind.name} is a folder; name one without {suffix}")
    return kind
