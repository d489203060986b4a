"""A table's columns by our names, as numbers or as texts."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grae3dmot.core.boxes import number
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.names import plain_number
from grae3dmot.core.scene import Role as Role
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import REFINE_ADVICE
from grae3dmot.formats.table import columns
from grae3dmot.formats.table.sheet import PLAIN_NUMBER, read_sheet

BLANKS = ["", "nan", "na", "n/a", "#n/a", "null", "none"]


def is_text(column: pa.ChunkedArray) -> bool:
    """Whether a column holds strings, as every column of a CSV file does."""
    return column.type in (pa.string(), pa.large_string())


@dataclass
class Cells:
    """A table that is indexed by our names for its columns, and that can name a row's line."""

    path: Path
    table: pa.Table  # under the user's names
    lines: np.ndarray | None  # each row's line in a CSV file
    names: dict[str, str]  # theirs for each of ours
    units: dict[str, str]  # of the columns whose names give one
    frame_name: str | None = None  # the one of the `others` that names the frames

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.table[self.names[name]]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def others(self) -> list[str]:
        """The user's names of the columns that stand for none of ours."""
        return [name for name in self.table.column_names if name not in self.names.values()]

    def set_aside(self, *names: str) -> None:
        """These columns are of no use to us, so they are carried over like the user's others."""
        self.names = {ours: theirs for ours, theirs in self.names.items() if ours not in names}

    def place(self, row: int) -> str:
        """Name a row's file and its line or, in a binary file, its number from 1."""
        return f"{self.path}: " + (
            f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        )

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Raise `cause` for the first row, if any, in the (rows,) mask `bad`."""
        if bad.any():
            raise GraeError(f"{self.place(int(bad.argmax()))}: {cause}")

    def need(self, *names: str, why: str = "") -> None:
        """Refuse a table that lacks one of these columns; `why` follows them in the message."""
        if missing := [name for name in names if name not in self]:
            raise GraeError(
                f"{self.path}: has no column {listing(missing, 10)}{why}; "
                f"it has {listing(map(repr, self.table.column_names), 20)}. "
                f"If one of those is meant, give --column THEIRS={missing[0]}"
            )

    def texts(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, and those. Blank is ""."""
        column = self[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            coded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        except pa.ArrowException:
            raise GraeError(f"{self.path}: {name} holds {column.type}, not text") from None
        spellings = (unicodedata.normalize("NFC", t).strip() for t in coded.dictionary.to_pylist())
        merged, texts = number(list(map(plain_number, spellings)))
        return merged[coded.indices.to_numpy()], texts

    def given_ids(self) -> tuple[np.ndarray, list[str]]:
        """As `texts` of the track_id, with -1 for a detection that has none."""
        codes, names = self.texts("track_id")
        return np.where(np.isin(names, ["", "-1"])[codes], -1, codes), names

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as (rows,) floats, with NaN where a cell is blank."""
        try:
            return _floats(self[name])
        except pa.ArrowException:
            column = self[name]
        if is_text(column):
            column = self.digits(name)
            column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(BLANKS)), None, column)
        try:
            return _floats(column)
        except pa.ArrowException:
            cells = enumerate(column.to_pylist())
            row = next((r for r, c in cells if c and not PLAIN_NUMBER.fullmatch(str(c))), 0)
            cell = self[name][row].as_py() if len(self) else str(column.type)
            raise GraeError(f"{self.place(row)}: {name} is {cell!r}, not a plain number") from None

    def stack(self, *names: str) -> np.ndarray:
        """Return these columns as (rows, names) floats, in the file's own units."""
        return np.column_stack([self.numbers(name) for name in names])

    def digits(self, name: str, rows: pa.Array | None = None) -> pa.ChunkedArray:
        """A text column's numbers, or those in `rows`, with a decimal point and a plain minus."""
        column = self[name] if rows is None else self[name].take(rows)
        column = pc.replace_substring(pc.utf8_trim_whitespace(column), "−", "-")
        if not self.has(",", name):
            return column
        numeric = (other for other in columns.NUMERIC if other in self and not self.has(":", other))
        pointed = next((other for other in numeric if self.has(".", other)), None)
        if pointed and not self.has(":", name):
            (row, comma), (line, point) = self._first(",", name), self._first(".", pointed)
            raise GraeError(
                f"{self.place(row)}: {name} is {comma!r}, but {pointed} is {point!r} at "
                f"{self.place(line).rpartition(': ')[2]}; "
                "use one decimal mark and no thousands separators"
            )
        return pc.replace_substring(column, ",", ".")

    def has(self, mark: str, name: str) -> bool:
        """Whether any cell of a text column contains `mark`."""
        # A chunk's bytes are searched much faster than its cells, but may hold more than those.
        return is_text(self[name]) and any(
            mark.encode() in bytes(chunk.buffers()[2] or b"")
            and pc.match_substring(chunk, mark).true_count
            for chunk in self[name].chunks
        )

    def _first(self, mark: str, name: str) -> tuple[int, str]:
        row = pc.index(pc.match_substring(self[name], mark), True).as_py()
        return row, self[name][row].as_py()


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return pc.cast(column, pa.float64(), safe=False).to_numpy().copy()


def read_cells(
    path: Path, settings: ReadSettings, role: Role, may_be_tracks: bool = False
) -> Cells:
    """Read a table and find our columns in it, refusing names that are ambiguous."""
    renamed = columns.renaming(settings.columns)
    table, lines = read_sheet(path, renamed)
    header = [_spelled(name) for name in table.column_names]
    if twice := [name for name, count in Counter(header).items() if count > 1]:
        raise GraeError(f"{path}: has more than one column named {twice[0]!r}")
    # Only an id that is called just so, or by --column, marks detections as another tracker's.
    has_ids = "track_id" in (*header, *map(columns.key, renamed.values()))
    if role == "detections" and "track_id" in header and not may_be_tracks:
        raise GraeError(
            f"{path}: has a track_id column, so it holds tracks or labels, not detections. "
            f"Remove or rename that column to track its boxes; {REFINE_ADVICE}"
        )
    if role == "tracks" and "track_id" in header:  # a --column for the ids is about the labels
        renamed = {k: ours for k, ours in renamed.items() if columns.key(ours) != "track_id"}
    found = columns.identify(header, renamed)
    if not (may_be_tracks and has_ids):
        found.pop({"detections": "track_id", "labels": "score"}.get(role, ""), None)
    if role != "detections":
        found.pop("sensor", None)
    cells = Cells(path, table.rename_columns(header), lines, {}, {})
    for ours, fits in found.items():
        if len(fits) > 1:
            raise GraeError(
                f"{path}: any of {listing(repr(name) for name, _ in fits)} could be the {ours}; "
                f"choose with --column {fits[0][0]}={ours}"
            )
        cells.names[ours], column = fits[0]
        if column.unit:
            cells.units[ours] = column.unit
    cells.frame_name = cells.names.get("frame_name")
    if role == "detections":  # labels and tracks share the options, and may each lack a column
        for theirs, ours in settings.columns.items():
            meant = columns.meaning(ours, {})
            if meant and meant.ours != "track_id":
                cells.need(meant.ours, why=f", and none named {theirs!r}")
    cells.set_aside("frame_name")
    return cells


def _spelled(name: str) -> str:
    """Our own names lose their capitals and spaces, so that programs can rely on them."""
    ours = columns.key(name)
    return ours if ours in columns.KNOWN and ours != "sensor" else name.strip()  # it is only copied
