"""nuScenes: its tables, and results files in the official JSON format."""

from pathlib import Path
from typing import ClassVar

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.outputs import FileKind, FolderKind
from grae3dmot.core.scene import Role
from grae3dmot.formats.interface import BOX_OPTIONS, SPLIT_OPTIONS, Format, lazily


class NuScenesFormat(Format):
    """Results files of a split, whose frames, poses and labels are in the data set's tables."""

    suffixes: ClassVar[tuple[str, ...]] = (".json",)
    benchmark, terms, needs_root = "nuscenes", None, True
    # AMOTA sweeps the score threshold, so unlikely tracks are worth keeping and writing too. The
    # usual detectors' scores are probabilities that also tell how well a box is placed.
    rules = {
        "min_output_score": 0.0,
        "floor_score": 0.0,
        "merge_classes": False,
        "trust_scores": True,
        "nms_iou": 0.1,
        "end_confidence": 0.0,
        "min_missed_confidence": 0.2,
        "grace_misses": 6,
        "detector_share": 0.5,
        "duplicate_share": 0.1,
    }
    heeds = {
        "detections": SPLIT_OPTIONS | BOX_OPTIONS | {"score_scale"},
        "tracks": SPLIT_OPTIONS | {"check_units"},
        "labels": SPLIT_OPTIONS,
        "output": SPLIT_OPTIONS,
    }
    instead = {"poses": "the poses come from --root", "labels": "the labels come from --root"}
    no_room = "beyond the best 500 of their frame"
    roles: ClassVar[tuple[Role, ...]] = "detections", "tracks", "labels"
    lacks = {"flags", "sensors", "poses"}

    read_scenes = lazily("nuscenes.results:read_scenes")
    write_tracks = lazily("nuscenes.submission:write_tracks")
    read_tracks = lazily("nuscenes.results:read_tracks")
    read_boxes = lazily("nuscenes.results:read_boxes")
    adopter = lazily("nuscenes.conversion:adopter")
    written_rows = lazily("nuscenes.submission:written_rows")

    def output_kind(self, path: Path) -> FileKind | FolderKind:
        """Describe a submission, which holds its provenance itself."""
        return FileKind("a file of nuscenes tracks", (*self.suffixes, ""))


class AnnotationsFormat(NuScenesFormat):
    """A new data set whose labels are tracks. It is read as any nuScenes data set, by --root."""

    suffixes, roles = ("",), ("tracks", "labels")
    lacks = {"velocities", "sensors"}

    write_tracks = lazily("nuscenes.annotations:write_tracks")
    adopter = lazily("nuscenes.annotations:adopter")
    written_rows = Format.written_rows

    def output_kind(self, path: Path) -> FolderKind:
        """Refuse a data set, whose labels cannot be made again, so not even --force replaces it."""
        from grae3dmot.formats.nuscenes.annotations import MARK, is_unchanged

        versions = [scene.parent for scene in path.glob("*/scene.json")]
        if (path / "scene.json").exists() or not all((one / MARK).exists() for one in versions):
            raise GraeError(f"{path}: holds a nuScenes data set; choose a new folder")
        name = "a set of nuScenes annotations"
        if path.suffix.lower() == ".json" and not path.is_dir():
            raise GraeError(f"{path}: {name} is a folder; name one without .json")
        return FolderKind(name, lambda one: (one / MARK).exists(), is_unchanged, r".+/\w+\.json")
