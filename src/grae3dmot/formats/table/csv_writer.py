"""A table as CSV. Arrow's own writer would quote every text and guard no formula."""

import csv
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from grae3dmot.formats.table.columns import SECONDS
from grae3dmot.formats.table.sheet import as_text_cell


def write_csv(path: Path, table: pa.Table, delimiter: str) -> None:
    """Write UTF-8 text in which no cell is a formula to a spreadsheet, and a null is blank."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(as_text_cell, table.column_names))
        for batch in table.to_batches(50_000):  # Python's strings take ten times Arrow's room
            writer.writerows(zip(*(_cells(c).to_pylist() for c in batch.columns), strict=True))


def _cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_duration(kind):
        seconds = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return _cells(pc.divide(seconds, round(1 / SECONDS[kind.unit])))
    if pa.types.is_timestamp(kind):  # in UTC, since other zones need a database that Windows lacks
        text = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        return _followed(pc.replace_substring(text, " ", "T"), "Z" if kind.tz else "")
    if pa.types.is_boolean(kind):
        return column.cast(pa.int8()).cast(pa.string())
    if pa.types.is_integer(kind):
        return column.cast(pa.string())
    if kind in (pa.float32(), pa.float64()):  # with a point, so that they are read back as floats
        text = column.cast(pa.string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return _followed(text, pc.if_else(whole, ".0", "")) if whole.true_count else text
    return pa.array(
        [v if v is None else as_text_cell(str(v)) for v in column.to_pylist()], pa.string()
    )


def _followed(texts: pa.Array, ending: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(texts, ending, "")
