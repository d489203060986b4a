"""A table as CSV. Arrow's own writer would quote every text and guard no formula."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from grae3dmot.formats.table.columns import SECONDS
from grae3dmot.formats.table.sheet import as_text_cell

_BATCH_ROWS = 8192  # whose texts stay in the processor's cache


def write_csv(path: Path, table: pa.Table, delimiter: str) -> None:
    """Write UTF-8 text in which no cell is a formula to a spreadsheet, and a null is blank."""
    with path.open("wb") as file:
        file.write(delimiter.join(_quoted(name, delimiter) for name in table.column_names).encode())
        for batch in table.to_batches(_BATCH_ROWS):
            cells = (_cells(column, delimiter) for column in batch.columns)
            rows = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
            if len(rows):
                text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\r\n")
                file.writelines((b"\r\n", text[0].as_buffer()))
        file.write(b"\r\n")


def _quoted(text: str, delimiter: str) -> str:
    text = as_text_cell(text)
    needs_quotes = delimiter in text or '"' in text or "\n" in text or "\r" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _cells(column: pa.Array, delimiter: str) -> pa.Array:
    kind = column.type
    if pa.types.is_duration(kind):
        seconds = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return _cells(pc.divide(seconds, round(1 / SECONDS[kind.unit])), delimiter)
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
    if kind == pa.string():  # its texts mostly repeat, so each is looked at once
        coded = column.dictionary_encode()
        return _texts(coded.dictionary, delimiter).take(coded.indices)
    return _texts(column, delimiter)


def _texts(column: pa.Array, delimiter: str) -> pa.Array:
    values = column.to_pylist()
    return pa.array([v if v is None else _quoted(str(v), delimiter) for v in values], pa.string())


def _followed(texts: pa.Array, ending: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(texts, ending, "")
