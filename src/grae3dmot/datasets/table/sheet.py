"""Named columns from a CSV file as people save it, or from Parquet."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.files import read_text

BOX = ("x", "y", "z", "length", "width", "height", "yaw")
EGO_PLACE = ("ego_x", "ego_y", "ego_z")
EGO_QUATERNION = ("ego_qw", "ego_qx", "ego_qy", "ego_qz")
EGO = (*EGO_PLACE, "ego_yaw", *EGO_QUATERNION)
NUMERIC = ("timestamp", "score", *BOX, "vx", "vy", *EGO)
KNOWN = ("sequence", "track_id", "class", *NUMERIC)

_BLANKS = ["", "nan", "na", "n/a", "#n/a", "null", "none"]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def as_text_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def _from_text_cell(text: str) -> str:
    return text[1:] if text[:1] == "'" and as_text_cell(text[1:]) == text else text


def _known_name(name: str) -> str | None:
    folded = re.sub(r"[\s_-]+", "_", name.strip().strip("#").strip()).casefold()
    return folded if folded in KNOWN else None


@dataclass
class Sheet:
    path: Path
    table: pa.Table  # columns that we know have their proper names
    lines: np.ndarray | None  # each row's line in a CSV file

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def place(self, row: int) -> str:
        return f"{self.path}: " + (
            f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        )

    def need(self, *names: str, why: str = "") -> None:
        if missing := [name for name in names if name not in self]:
            raise GraeError(
                f"{self.path}: has no column {listing(missing, 10)}{why}; "
                f"it has {listing(map(repr, self.table.column_names), 20)}"
            )

    def texts(self, name: str) -> list[str]:
        return ["" if v is None else str(v).strip() for v in self.table[name].to_pylist()]

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a cell is blank."""
        column = self.table[name]
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.replace_substring(pc.utf8_trim_whitespace(column), "−", "-")
            column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(_BLANKS)), None, column)
            if self._has(",", name):
                column = self._decimal_commas(name, column)
        try:
            return pc.cast(column, pa.float64(), safe=False).to_numpy().copy()
        except pa.ArrowException:
            cells = enumerate(column.to_pylist())
            row = next((r for r, c in cells if c and not _PLAIN_NUMBER.fullmatch(str(c))), 0)
            cell = self.table[name][row].as_py()
            raise GraeError(f"{self.place(row)}: {name} is {cell!r}, not a plain number") from None

    def _has(self, mark: str, name: str) -> bool:
        column = self.table[name]
        return column.type in (pa.string(), pa.large_string()) and bool(
            pc.any(pc.match_substring(column, mark)).as_py()
        )

    def _decimal_commas(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if any(self._has(".", other) for other in NUMERIC if other in self):
            row = pc.index(pc.match_substring(column, ","), True).as_py()
            raise GraeError(
                f"{self.place(row)}: {name} is {column[row].as_py()!r}, but the file also has "
                "numbers with a point; use one decimal mark and no thousands separators"
            )
        return pc.replace_substring(column, ",", ".")


def read_sheet(path: Path) -> Sheet:
    table, lines = (_parquet(path), None) if path.suffix.lower() == ".parquet" else _csv(path)
    names = [_known_name(name) or name.strip() for name in table.column_names]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise GraeError(f"{path}: has more than one column named {twice[0]!r}")
    return Sheet(path, table.rename_columns(names), lines)


def _parquet(path: Path) -> pa.Table:
    try:
        with path.open("rb") as file:
            return pq.ParquetFile(file).read().replace_schema_metadata()
    except pa.ArrowException as error:
        raise GraeError(f"{path}: not a readable Parquet file: {error}") from None


def _csv(path: Path) -> tuple[pa.Table, np.ndarray]:
    text = io.StringIO(read_text(path))
    skipped, delimiter = _find_header(path, list(islice(text, 50)))
    text.seek(0)
    reader = csv.reader(islice(text, skipped, None), delimiter=delimiter, skipinitialspace=True)
    lines, parts = [], []
    try:
        header = next(reader)
        width = max(index for index, name in enumerate(header) if name.strip()) + 1
        needed = (
            max(index for index, name in enumerate(header) if _known_name(name) in NUMERIC[:9]) + 1
        )
        rows: list[list[str]] = []
        for row in reader:
            comment = row and row[0].startswith("#") and len(row) < needed
            if comment or row == header or not "".join(row).strip():
                continue
            line = skipped + reader.line_num
            if len(row) < needed or "".join(row[width:]).strip():
                raise GraeError(
                    f"{path}: line {line}: has {len(row)} cells, and the header has {width}"
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            lines.append(line)
            if len(rows) == 50_000:  # Python's strings take ten times the room of Arrow's
                parts.append(_columns(rows, width))
                rows = []
    except csv.Error as error:
        raise GraeError(f"{path}: line {skipped + reader.line_num}: {error}") from None
    table = pa.concat_tables([*parts, _columns(rows, width)])
    names = [_from_text_cell(name) for name in header[:width]]
    kept = [i for i, name in enumerate(names) if name.strip() or any(table[i].to_pylist())]
    names = [names[i].strip() or f"column {i + 1}" for i in kept]
    return table.select(kept).rename_columns(names), np.array(lines)


def _columns(rows: list[list[str]], width: int) -> pa.Table:
    columns = list(zip(*rows, strict=True)) or [()] * width
    arrays = [
        pa.array([_from_text_cell(c) if c[:1] == "'" else c for c in column], pa.string())
        for column in columns
    ]
    return pa.table(arrays, names=list(map(str, range(width))))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The first line and the delimiter that give the most names of ours."""
    best = (0, 0, ",")
    for number, line in enumerate(lines):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            names = set(map(_known_name, cells))
            if len(names & set(NUMERIC[:9])) > best[0]:
                best = (len(names & set(NUMERIC[:9])), number, delimiter)
    if best[0] < 2:
        raise GraeError(
            f"{path}: found no header in its first 50 lines; it needs the columns "
            f"timestamp, class, score, {', '.join(BOX)}"
        )
    return best[1:]
