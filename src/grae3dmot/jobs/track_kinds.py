"""What each data set's tracks are called, and how an earlier output of ours is known again."""

import json
import re
from contextlib import suppress
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import is_stream
from grae3dmot.core.io.outputs import FileKind, FolderKind, head
from grae3dmot.formats import load_format
from grae3dmot.formats.profiles import PROFILES, is_bag, is_table

# Labels have ids too, and often a score, but they mark no predictions after the box. The class,
# score and box between the two keep the user's names, and ours get a prefix if they are taken.
_TRACK_COLUMNS = re.compile(r"(^|,)(track_)+id,([^,]*,){9,}(track_)*predicted(,|$)")


def _is_provenance(path: Path) -> bool:
    if path.stat().st_size > 2**24:
        return False
    record = json.loads(path.read_bytes())
    return isinstance(record, dict) and set(record) - {"offline"} == {
        "format_version",
        "model",
        "trained_on",
    }


_SIDECAR = ".provenance.json", FileKind("a provenance file", (".json",), _is_provenance)


def _is_table_of_tracks(path: Path) -> bool:
    if (start := head(path, 2**16)).startswith(b"PAR1"):
        import pyarrow.parquet as pq

        names = pq.read_schema(path).names
    elif start.startswith(b"ARROW1"):
        from pyarrow import ipc

        names = ipc.open_file(path).schema.names
    else:
        names = re.split("[,;\t]", start.splitlines()[0].decode())
    return _TRACK_COLUMNS.search(",".join(names)) is not None


def _kitti_results(path: Path) -> FolderKind:
    from grae3dmot.formats.kitti.results import PROVENANCE_FILE, is_our_text, is_sequence

    # A folder may have a dot in its name, but not the ending of another format.
    suffix = path.suffix.lower()
    if suffix and not path.is_dir() and any(suffix in p.suffixes for p in PROFILES.values()):
        raise GraeError(f"{path}: a set of KITTI results is a folder; name one without {suffix}")
    return FolderKind(
        "a set of KITTI results",
        lambda entry: entry.name == PROVENANCE_FILE or is_sequence(entry),
        lambda entry: (_is_provenance if entry.name == PROVENANCE_FILE else is_our_text)(entry),
    )


def _bag_of_tracks(path: Path) -> FileKind | FolderKind:
    from grae3dmot.formats.ros import is_tracks

    name, ours = "a bag of tracks", False
    # A recording cannot be made again, so not even --force replaces one.
    if any(path.iterdir()) if path.is_dir() else is_bag(path) and path.is_file() and head(path):
        with suppress(GraeError):
            ours = is_tracks(path)
        if not ours:
            raise GraeError(
                f"{path}: exists, and is not {name} that grae wrote; choose another name"
            )
    if (path.suffix and not path.is_dir()) or is_stream(path):
        return FileKind(name, PROFILES["ros"].suffixes, lambda _: ours, _SIDECAR)
    return FolderKind(
        name,
        lambda entry: (
            entry.name in ("metadata.yaml", "tracks.mcap", "tracks.db3", "provenance.json")
        ),
        lambda _: ours,
    )


def tracks_kind(dataset: str, path: Path) -> FileKind | FolderKind:
    """The kind of output that the data set's tracks are at `path`."""
    if dataset == "kitti":
        return _kitti_results(path)
    if dataset == "ros":
        return tracks_kind("table", path) if is_table(path) else _bag_of_tracks(path)
    suffixes = PROFILES[dataset].suffixes
    if dataset == "table":
        return FileKind("a table of tracks", (*suffixes, ""), _is_table_of_tracks, _SIDECAR)
    return FileKind(
        f"a file of {dataset} tracks",
        (suffixes[0], ""),
        load_format(dataset).is_tracks,  # type: ignore[attr-defined]
        None if dataset == "nuscenes" else _SIDECAR,  # its provenance is in the file
    )
