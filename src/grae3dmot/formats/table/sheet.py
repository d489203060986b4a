"""A table out of a CSV file as people save it, or out of Parquet or Feather."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_text
from grae3dmot.formats.table.columns import BOX, EGO, TIME, meaning

BINARY_SUFFIXES = (".parquet", ".feather")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_ESSENTIAL = {*TIME, "score", *BOX}
_TELLING = {*_ESSENTIAL, "frame_name", *EGO}  # of a header; a table of poses has no boxes


def as_text_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if _FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def _from_text_cell(text: str) -> str:
    return text[1:] if text[:1] == "'" and as_text_cell(text[1:]) == text else text


def is_binary(path: Path) -> bool:
    """Whether the path's ending names Parquet or Feather, whose columns have types."""
    return path.suffix.lower() in BINARY_SUFFIXES


def packed(table: pa.Table) -> np.ndarray:
    """The bytes of a table as an Arrow stream, which a scene can carry."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpacked(data: np.ndarray) -> pa.Table:
    """The inverse of `packed`."""
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()


def read_sheet(path: Path, renamed: Mapping[str, str]) -> tuple[pa.Table, np.ndarray | None]:
    """The table and, for a CSV file, each row's line. A CSV file's cells all stay text."""
    if is_binary(path):
        return _binary(path), None

    def essential(name: str, names: set[str] = _ESSENTIAL) -> str | None:
        column = meaning(name, renamed)
        return column.ours if column and column.ours in names else None

    text = read_text(path)
    head = [line[1] for line in islice(re.finditer(r"(.*)\n?", text), 50)]
    skipped, delimiter, header = _find_header(path, head, partial(essential, names=_TELLING))
    body = text[sum(len(line) + 1 for line in head[: skipped + 1]) :]
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    if (table := _regular(body, delimiter, header, width)) is not None:
        lines = np.arange(len(table)) + skipped + 2
    else:
        needed = max(index for index, name in enumerate(header) if essential(name)) + 1
        table, lines = _ragged(path, body, skipped + 1, delimiter, needed, width)
    return _tidied(table, lines, header[:width], has_apostrophes="'" in body)


def _binary(path: Path) -> pa.Table:
    from pyarrow import feather, parquet  # slower to import than a small CSV file is to read

    kind = path.suffix[1:].title()
    try:
        with path.open("rb") as file:
            if kind == "Feather":
                table = feather.read_table(file)
                table.validate(full=True)  # its bytes became arrays unchecked
            else:
                table = parquet.ParquetFile(file).read()
    except (pa.ArrowException, OSError) as error:
        raise GraeError(f"{path}: not a readable {kind} file: {error}") from None
    return table.replace_schema_metadata()


def _find_header(
    path: Path, lines: list[str], essential: Callable[[str], str | None]
) -> tuple[int, str, list[str]]:
    """The first line and the delimiter that give the most names of ours, and that line's cells."""
    most, best = 0, (0, ",", [""])
    for number, line in enumerate(lines):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            if (count := len(set(map(essential, cells)) - {None})) > most:
                most, best = count, (number, delimiter, cells)
        if most > len(BOX):
            break
    if most < 2:
        raise GraeError(
            f"{path}: found no header in its first 50 lines; it needs the columns timestamp, "
            f"class, score, {', '.join(BOX)}, or --column THEIRS=OURS for other names"
        )
    return best


def _regular(body: str, delimiter: str, header: list[str], width: int) -> pa.Table | None:
    """By Arrow's reader, if each line is a full row. Otherwise it could not name a bad line."""
    has_quotes = '"' in body
    if delimiter == " " or (has_quotes and ' "' in body) or len(header) > width:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowException:
        return None
    if has_quotes and len(table) != body.count("\n") + (not body.endswith("\n")):
        return None
    if " " in body:
        return pa.table([pc.utf8_ltrim(column, " ") for column in table.columns], names=names)
    return table


def _ragged(
    path: Path, body: str, skipped: int, delimiter: str, needed: int, width: int
) -> tuple[pa.Table, np.ndarray]:
    """For files with comments, rows of other lengths, or cells that span lines."""
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    lines = []

    def full(row: list[str]) -> list[str]:
        lines.append(line := skipped + reader.line_num)
        if len(row) < needed and (not "".join(row).strip() or row[0].startswith("#")):
            return [""] * width
        if len(row) < needed or "".join(row[width:]).strip():
            raise GraeError(
                f"{path}: line {line}: has {len(row)} cells, and the header has {width}"
            )
        return row[:width] + [""] * (width - len(row))

    parts: list[pa.Table] = []
    try:
        # In parts, since Python's strings take ten times the room of Arrow's.
        while (rows := list(map(full, islice(reader, 50_000)))) or not parts:
            columns = list(zip(*rows, strict=True)) or [()] * width
            arrays = [pa.array(column, pa.string()) for column in columns]
            parts.append(pa.table(arrays, names=list(map(str, range(width)))))
    except csv.Error as error:
        raise GraeError(f"{path}: line {skipped + reader.line_num}: {error}") from None
    return pa.concat_tables(parts), np.array(lines, np.int64)


def _tidied(
    table: pa.Table, lines: np.ndarray, header: list[str], has_apostrophes: bool
) -> tuple[pa.Table, np.ndarray]:
    """Without empty rows and columns, repeats of the header, and `as_text_cell`'s apostrophes."""
    rows = ~_in_all(map(_is_blank, table.columns)) & ~_in_all(map(pc.equal, table.columns, header))
    columns, names = [], []
    for index, column in enumerate((table if rows.all() else table.filter(rows)).columns):
        if has_apostrophes and pc.any(pc.starts_with(column, "'")).as_py():
            column = pa.array(map(_from_text_cell, column.to_pylist()), pa.string())
        name = _from_text_cell(header[index]).strip()
        if name or not pc.all(_is_blank(table.column(index)), min_count=0).as_py():
            columns.append(column)
            names.append(name or f"column {index + 1}")
    return pa.table(columns, names=names), lines[rows]


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(column), "")


def _in_all(masks: Iterator[pa.ChunkedArray]) -> np.ndarray:
    """The rows that are in every mask. Masks are drawn only while some row is left."""
    rows = next(masks).to_numpy()
    while rows.any() and (mask := next(masks, None)) is not None:
        rows = rows & mask.to_numpy()
    return rows
