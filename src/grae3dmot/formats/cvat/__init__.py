"""CVAT's 3D tracks, in its Sly Point Cloud Format 1.0: a zip file, or the folder that it holds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.files import is_stream
from grae3dmot.core.io.outputs import FileKind, FolderKind
from grae3dmot.core.scene import Scene
from grae3dmot.formats.conversion import check_ego_frame
from grae3dmot.formats.interface import Adopter, lazily
from grae3dmot.formats.labelling import OPTIONS, LabellingFormat, heeded
from grae3dmot.formats.source import SIDECAR, Source

META, KEYS, LABELS, DATA_SET = "meta.json", "key_id_map.json", "labels.json", "ds0"


class CvatFormat(LabellingFormat):
    """The annotations of one task. Its boxes are in each point cloud's own frame."""

    suffixes = (".zip",)
    heeds = heeded(OPTIONS)

    write_tracks = lazily("cvat.writer:write_tracks")
    as_table = lazily("cvat.reader:as_table")

    def holds(self, path: Path) -> bool:
        """Know the folder by its map of keys."""
        return (path / KEYS).is_file() if path.is_dir() else super().holds(path)

    def is_stray(self, path: Path, columns: Mapping[str, str]) -> bool:
        """Leave out any other zip file that lies among a folder's drives."""
        import zipfile

        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
            return not any(name.endswith(KEYS) for name in archive.namelist())
        return not path.is_dir()

    def adopter(self, source: Source) -> Adopter:
        """Refuse boxes that cannot be placed over their point clouds."""
        adopt = super().adopter(source)

        def checked(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
            check_ego_frame(scene, boxes, "CVAT", "--poses or --root for a data set's file")
            return adopt(scene, boxes)

        return checked

    def output_kind(self, path: Path) -> FileKind | FolderKind:
        """Describe the zip file or, for a name without an ending, the folder."""
        name = "CVAT's annotations"
        if (path.suffix and not path.is_dir()) or is_stream(path):
            return FileKind(f"a file of {name}", self.suffixes, sidecar=SIDECAR)
        parts = META, KEYS, LABELS, DATA_SET, "provenance.json"
        nested = rf"{DATA_SET}/ann/.+\.json"
        return FolderKind(f"a folder of {name}", lambda entry: entry.name in parts, nested=nested)
