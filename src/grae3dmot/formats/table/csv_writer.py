"""A table as CSV, a column at a time. Arrow's own writer would quote every text and no formula."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from grae3dmot.formats.table.columns import SECONDS
from grae3dmot.formats.table.sheet import FORMULA, PLAIN_NUMBER


def write_csv(file: BinaryIO, table: pa.Table, delimiter: str) -> None:
    header = _as_text(pa.array(table.column_names), delimiter).to_pylist()
    file.write((delimiter.join(header) + "\r\n").encode())
    for batch in table.combine_chunks().to_batches(50_000):
        cells = [_cells(column, delimiter).fill_null("") for column in batch.columns]
        lines = pc.binary_join_element_wise(*cells, delimiter).to_pylist()
        file.write("\r\n".join([*lines, ""]).encode())


def _cells(column: pa.Array, delimiter: str) -> pa.Array:
    kind = column.type
    if pa.types.is_duration(kind):
        seconds = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return _cells(pc.divide(seconds, round(1 / SECONDS[kind.unit])), delimiter)
    if pa.types.is_timestamp(kind):  # in UTC, since other zones need a database that Windows lacks
        text = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        return _around("", pc.replace_substring(text, " ", "T"), "Z" if kind.tz else "")
    if pa.types.is_boolean(kind):
        return column.cast(pa.int8()).cast(pa.string())
    if pa.types.is_integer(kind):
        return column.cast(pa.string())
    if kind in (pa.float32(), pa.float64()):  # with a point, so that they are read back as floats
        text = column.cast(pa.string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return _around("", text, pc.if_else(whole, ".0", "")) if whole.true_count else text
    if kind != pa.string():
        column = pa.array([v if v is None else str(v) for v in column.to_pylist()], pa.string())
    return _as_text(column, delimiter)


def _as_text(column: pa.Array, delimiter: str) -> pa.Array:
    """`as_text_cell` for a whole column, with quotes where CSV needs them."""
    coded = column.dictionary_encode()  # most columns repeat a few texts
    texts = coded.dictionary
    formula = pc.and_not(
        pc.match_substring_regex(texts, f"^(?:{FORMULA.pattern})"),
        pc.match_substring_regex(texts, f"^(?:{PLAIN_NUMBER.pattern})$"),
    )
    texts = pc.if_else(formula, _around("'", texts, ""), texts)
    quoted = _around('"', pc.replace_substring(texts, '"', '""'), '"')
    special = pc.match_substring_regex(texts, f'["\r\n{delimiter}]')
    return pc.if_else(special, quoted, texts).take(coded.indices)


def _around(before: str, texts: pa.Array, after: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(before, texts, after, "")
