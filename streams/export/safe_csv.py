"""Exports as CSV that a spreadsheet can open safely."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from herdstream.records import arrays
from herdstream.streams.export.tables import Export

# Larger pieces of text cost more in fresh memory than they save in calls.
_CELLS_AT_ONCE = 400_000


def write_csv(export: Export, out: BinaryIO) -> None:
    # The header is written as a row, since names can come from users' text and need the same guard.
    out.write(_csv(pa.table({str(place): [name] for place, name in enumerate(export.schema.names)})))
    for part in export.parts:
        rows = _CELLS_AT_ONCE // part.num_columns + 1
        for start in range(0, len(part), rows):
            out.write(_csv(part.slice(start, rows)))


def iso_times(times: pa.ChunkedArray) -> pa.Array:
    """Exact, and with six decimals in every row, since readers take the format of a column from its first."""
    spaced = arrays.single(times).cast(pa.timestamp("us")).cast(pa.string())
    return pc.binary_replace_slice(pc.binary_replace_slice(spaced, 10, 11, "T"), 26, 26, "Z")


def _csv(table: pa.Table) -> pa.Buffer:
    table = pa.table([_as_text(column) for column in table.columns], table.column_names)
    sink = pa.BufferOutputStream()
    try:
        pyarrow.csv.write_csv(
            table, sink, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        )
    except pa.ArrowInvalid:
        # Some text holds a comma, a quote or a line break. pyarrow quotes either all text or none.
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue()


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return iso_times(column)
    if pa.types.is_binary(column.type):
        column = pa.chunked_array(
            [[data.decode(errors="backslashreplace") for data in column.to_pylist()]], pa.string()
        )
    if pa.types.is_string(column.type):
        # A spreadsheet would run such text as a formula.
        encoded = arrays.single(column).dictionary_encode()
        guarded = pc.replace_substring_regex(encoded.dictionary, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
        return guarded.take(encoded.indices)
    return column
