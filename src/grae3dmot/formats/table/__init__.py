"""A user's own boxes, as a CSV, Parquet or Feather table with a row a box."""

from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.io.outputs import FileKind, FolderKind, head
from grae3dmot.core.scene import Role, Scene
from grae3dmot.formats import load_format
from grae3dmot.formats.interface import BOX_OPTIONS, SPLIT_OPTIONS, Adopter, Format, lazily
from grae3dmot.formats.source import Source

if TYPE_CHECKING:
    from grae3dmot.formats.table.reader import Table

_OPTIONS = BOX_OPTIONS | {"columns", "time_unit", "frame_rate", "axes", "box_frame"}
_OPTIONS |= {"angle_unit", "ego_angle_unit", "length_unit", "size_unit"}


class TableFormat(Format):
    """Tables in the user's own names, units and axes, which their tracks keep."""

    suffixes: ClassVar[tuple[str, ...]] = ".csv", ".parquet", ".feather", ".tsv", ".txt"
    terms, is_tabular = None, True
    roles: ClassVar[tuple[Role, ...]] = "detections", "tracks", "labels"
    lacks: ClassVar[Set[str]] = {"flags"}
    heeds = {
        "detections": _OPTIONS | {"score_scale"},
        "tracks": _OPTIONS,
        "labels": _OPTIONS | SPLIT_OPTIONS | {"labels", "unlabelled_frames"},
    }
    instead = {
        "poses": "give the poses as its columns ego_x, ego_y, ego_z and ego_yaw, "
        "or for Argoverse 2's give --dataset argoverse",
        "root": "to write a data set's format, give its ending or --to",
    }

    read_scenes = lazily("table.scenes:read_scenes")
    write_tracks = lazily("table.output:write_tracks")
    read_tracks = lazily("table.scenes:read_tracks")
    read_boxes = lazily("table.conversion:read_boxes")
    read_detected = lazily("table.scenes:read_detected")

    @property
    def scored_as(self) -> Format:
        """The table's own format, if `as_table` lets it take these files in place of a table."""
        return load_format("table") if type(self).as_table is not TableFormat.as_table else self

    @property
    def keeps_columns(self) -> bool:
        """Only a real table has room for another's columns."""
        return self == self.scored_as

    def adopter(self, source: Source) -> Adopter:
        """Give a scene the kind of key by which a table's provenance names it."""

        def adopt(scene: Scene, boxes: Boxes) -> tuple[Scene, Boxes]:
            is_ours = scene.key.startswith("table/")
            return scene if is_ours else replace(scene, key=f"table/{scene.name}/"), boxes

        return adopt

    def overridden(self, given: Collection[str], roles: list[str]) -> tuple[set[str], str]:
        """Leave --poses alone, since any of the files may be a stand-in that lacks them."""
        options, why = super().overridden(given, roles)
        return options - {"poses"}, why

    def is_stray(self, path: Path, columns: Mapping[str, str]) -> bool:
        """Take a .txt file for a table only if one of its first lines is a table's header."""
        from grae3dmot.formats.table.columns import BOX, meaning, renaming

        if path.suffix.lower() != ".txt" or not path.is_file():
            return False
        renamed = renaming(columns)
        lines = head(path, 2**16).decode("utf-8-sig", "replace").splitlines()[:50]
        rows = (set(line.replace('"', "").split(mark)) for line in lines for mark in ",;\t| ")
        return all(sum(bool(meaning(cell, renamed)) for cell in row) < len(BOX) for row in rows)

    def output_kind(self, path: Path) -> FileKind | FolderKind:
        """Describe a table, whatever its ending."""
        return replace(super().output_kind(path), name="a table of tracks")

    def completes(self, path: Path, source: Source) -> bool:
        """Say whether it reads what looks like a plain table, since `source` leads to its poses."""
        return False

    def as_table(self, path: Path, source: Source, role: Role) -> "Table | None":
        """Read a file that only stands in for a table. A real one gives None."""
        return None
