import csv
import io

import pyarrow as pa
import pytest

from grae3dmot.formats.table.csv_writer import write_csv

NOTES = ["a", "", None, "a,b", 'say "b"', "two\nlines", "a\rb", "a\tb", " é ", "a"]


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("repeats", [0, 1, 1000])
def test_the_bytes_are_those_of_pythons_own_writer(tmp_path, delimiter, repeats):
    columns = {
        'a "note", mine': NOTES * repeats,
        "x": [-2.0, None, 0.25, 1234.000001, 0.0] * 2 * repeats,
        "ids": [[1, 2], None] * 5 * repeats,
    }
    table = pa.table(columns)
    write_csv(tmp_path / "t.csv", pa.concat_tables([table[:0], table]), delimiter)
    expected = io.StringIO()
    rows = zip(*columns.values(), strict=True)
    csv.writer(expected, delimiter=delimiter).writerows([list(columns), *rows])
    assert (tmp_path / "t.csv").read_bytes() == expected.getvalue().encode()
