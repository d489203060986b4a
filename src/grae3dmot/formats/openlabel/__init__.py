"""ASAM OpenLABEL 1.0: a JSON file of objects, with their cuboids frame by frame."""

import re
from pathlib import Path

from grae3dmot.core.io.outputs import FileKind, head
from grae3dmot.formats.interface import lazily
from grae3dmot.formats.labelling import OPTIONS, LabellingFormat, heeded
from grae3dmot.formats.source import SIDECAR


class OpenLabelFormat(LabellingFormat):
    """Cuboids with their ids, times and poses. Its first key tells it from other JSON files."""

    suffixes = (".json",)
    heeds = heeded(OPTIONS | {"time_unit", "world_frame", "ego_frame"})

    write_tracks = lazily("openlabel.writer:write_tracks")
    as_table = lazily("openlabel.reader:as_table")

    def holds(self, path: Path) -> bool:
        """Look into the file, so one that does not exist is none."""
        is_json = super().holds(path) and path.is_file()
        return is_json and bool(re.search(rb'"openlabel"\s*:\s*\{', head(path)))

    def output_kind(self, path: Path) -> FileKind:
        """Describe one JSON file."""
        return FileKind("an OpenLABEL file", (*self.suffixes, ""), sidecar=SIDECAR)
