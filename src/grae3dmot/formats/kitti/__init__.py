"""KITTI tracking: labels, calibration, poses, three layouts of detections, and result files."""

from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.outputs import FolderKind
from grae3dmot.core.shipped import or_open
from grae3dmot.formats import built_in
from grae3dmot.formats.conversion import PARTS
from grae3dmot.formats.interface import BOX_OPTIONS, SPLIT_OPTIONS, Format, lazily
from grae3dmot.formats.source import Source


class KittiFormat(Format):
    """Folders of text files in the camera's frame, beside the data set's calibration."""

    suffixes, benchmark, terms, needs_root = ("",), "kitti", None, True
    model = or_open("kitti")
    rules = {"min_output_score": 0.6}  # HOTA ignores scores, so only likely boxes are written
    heeds = {
        "detections": SPLIT_OPTIONS | BOX_OPTIONS | {"score_scale", "poses"},
        "tracks": SPLIT_OPTIONS | {"poses"},
        "labels": SPLIT_OPTIONS,
        "output": SPLIT_OPTIONS | {"poses"},
    }
    instead = {"labels": "the labels come from --root"}
    no_room = "out of the camera's view"
    roles, lacks = ("detections", "tracks", "labels"), PARTS.keys() - {"empty_frames"}

    read_scenes = lazily("kitti.scenes:read_scenes")
    write_tracks = lazily("kitti.results:write_tracks")
    read_tracks = lazily("kitti.results:read_tracks")
    read_boxes = lazily("kitti.conversion:read_boxes")
    adopter = lazily("kitti.conversion:adopter")
    written_rows = lazily("kitti.results:written_rows")

    def data_sets(self, source: Source) -> list[Path | None]:
        """Add the split's own folder, which may be the other half, beside the root."""
        from grae3dmot.formats.kitti.splits import find_split

        if source.root is None or source.split is None:  # its reader or writer says what for
            return []
        return [source.root, find_split(*source.root_and_split("kitti"))[0]]

    def output_kind(self, path: Path) -> FolderKind:
        """Describe a folder, whose name may have a dot but not another format's ending."""
        from grae3dmot.formats.kitti.results import PROVENANCE_FILE, is_sequence

        name, suffix = "a set of KITTI results", path.suffix.lower()
        if suffix and not path.is_dir() and any(suffix in one.suffixes for one in built_in()):
            raise GraeError(f"{path}: {name} is a folder; name one without {suffix}")
        return FolderKind(name, lambda entry: entry.name == PROVENANCE_FILE or is_sequence(entry))
