"""Argoverse 2: Feather files of boxes with the ego's poses apart, and its tracking submission."""

from collections.abc import Mapping
from pathlib import Path

from grae3dmot.core.io.files import is_stream
from grae3dmot.core.io.outputs import FileKind, FolderKind, head
from grae3dmot.formats.interface import BOX_OPTIONS, SPLIT_OPTIONS, lazily
from grae3dmot.formats.labelling import LabellingFormat, heeded
from grae3dmot.formats.source import SIDECAR, Source

ANNOTATIONS, POSES = "annotations.feather", "city_SE3_egovehicle.feather"
_FIRST_FRAME_BYTES = 2**20  # of a submission: room for about 5,000 boxes before the last key


class ArgoverseFormat(LabellingFormat):
    """A file of boxes, a log's folder, a split's folder of logs, or a submission."""

    suffixes = ".feather", ".pkl"
    heeds = heeded(BOX_OPTIONS | SPLIT_OPTIONS | {"poses"})

    write_tracks = lazily("argoverse.writer:write_tracks")
    as_table = lazily("argoverse.reader:as_table")

    def holds(self, path: Path) -> bool:
        """Leave a Feather file without poses beside it to the tables."""
        if path.is_dir():
            return bool(logs_in(path))
        if path.suffix.lower() == ".pkl" and path.is_file():
            start = head(path, _FIRST_FRAME_BYTES)
            return b"translation_m" in start and b"timestamp_ns" in start
        return path.with_name(POSES).is_file() and _has_boxes(path)

    def completes(self, path: Path, source: Source) -> bool:
        """Take a detector's file whose poses are elsewhere."""
        return bool(source.poses or (source.root and pose_files(source))) and _has_boxes(path)

    def output_kind(self, path: Path) -> FileKind | FolderKind:
        """Describe a file or, for a name without an ending, a folder of logs."""
        if (path.suffix and not path.is_dir()) or is_stream(path):
            return FileKind("a file of Argoverse 2's boxes", self.suffixes, sidecar=SIDECAR)

        def is_part(entry: Path) -> bool:
            return entry.name in (ANNOTATIONS, POSES, "provenance.json") or (entry / POSES).exists()

        nested = f"[^/]+/({ANNOTATIONS}|{POSES})"
        return FolderKind("a folder of Argoverse 2's logs", is_part, nested=nested)


def logs_in(folder: Path, name: str = ANNOTATIONS) -> dict[str, Path]:
    """Find the named file in a log's folder or in each of a split's logs, by the log's id."""
    files = [folder / name] if (folder / name).is_file() else sorted(folder.glob(f"*/{name}"))
    return {f.absolute().parent.name: f for f in files if f.with_name(POSES).is_file()}


def pose_files(source: Source) -> Mapping[str, Path]:
    """Find the poses that --poses, or --root and --split, lead to, by the log's id."""
    if source.poses and source.poses.is_file():
        return {source.poses.absolute().parent.name * (source.poses.name == POSES): source.poses}
    folder = source.poses or (source.root and source.root / (source.split or ""))
    return logs_in(folder, POSES) if folder else {}


def _has_boxes(path: Path) -> bool:
    """A Feather file begins with the names of its columns."""
    if path.suffix.lower() != ".feather" or not path.is_file():
        return False
    start = head(path, 2**16)
    return all(name in start for name in (b"timestamp_ns", b"tx_m", b"length_m"))
