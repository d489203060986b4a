"""The kind of output that each format's tracks are."""

import json
from contextlib import suppress
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import is_stream
from grae3dmot.core.io.outputs import FileKind, FolderKind, head
from grae3dmot.core.io.receipts import PROVENANCE, STORE
from grae3dmot.formats.profiles import PROFILES, is_bag, is_table
from grae3dmot.formats.source import Provenance


def _is_provenance(path: Path) -> bool:
    if path.stat().st_size > 2**24:
        return False
    record = json.loads(path.read_bytes())
    known = set(Provenance.__struct_fields__)
    return isinstance(record, dict) and {"format_version", "trained_on"} <= set(record) <= known


_SIDECAR = PROVENANCE, FileKind("a provenance file", (".json",), _is_provenance)


def _kitti_results(path: Path) -> FolderKind:
    from grae3dmot.formats.kitti.results import PROVENANCE_FILE, is_sequence

    # A folder may have a dot in its name, but not the ending of another format.
    suffix = path.suffix.lower()
    if suffix and not path.is_dir() and any(suffix in p.suffixes for p in PROFILES.values()):
        raise GraeError(f"{path}: a set of KITTI results is a folder; name one without {suffix}")
    return FolderKind(
        "a set of KITTI results",
        lambda entry: entry.name == PROVENANCE_FILE or is_sequence(entry),
    )


def _bag_of_tracks(path: Path) -> FileKind | FolderKind:
    from grae3dmot.formats.ros import is_tracks

    name, ours = "a bag of tracks", False
    # A recording cannot be made again, so not even --force replaces one.
    is_filled = path.is_dir() and any(entry.name != STORE for entry in path.iterdir())
    if is_filled or (is_bag(path) and path.is_file() and head(path)):
        with suppress(GraeError):
            ours = is_tracks(path)
        if not ours:
            raise GraeError(
                f"{path}: exists, and is not {name} that grae wrote; choose another name"
            )
    if (path.suffix and not path.is_dir()) or is_stream(path):
        return FileKind(name, PROFILES["ros"].suffixes, sidecar=_SIDECAR)
    return FolderKind(
        name,
        lambda entry: (
            entry.name in ("metadata.yaml", "tracks.mcap", "tracks.db3", "provenance.json")
        ),
    )


def tracks_kind(dataset: str, path: Path) -> FileKind | FolderKind:
    """Return the kind of output that the data set's tracks are at `path`."""
    if dataset == "kitti":
        return _kitti_results(path)
    if dataset == "ros":
        return tracks_kind("table", path) if is_table(path) else _bag_of_tracks(path)
    suffixes = PROFILES[dataset].suffixes
    if dataset == "table":
        return FileKind("a table of tracks", (*suffixes, ""), sidecar=_SIDECAR)
    sidecar = None if dataset == "nuscenes" else _SIDECAR  # its provenance is in the file
    return FileKind(f"a file of {dataset} tracks", (suffixes[0], ""), sidecar=sidecar)
