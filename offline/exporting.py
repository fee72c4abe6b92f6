"""Results out of the store, a slice at a time."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import SCHEMAS, TEXT
from herdstream.records.results import RESULTS
from herdstream.records.snapshot import ALL_TIME, Snapshot
from herdstream.streams.progress import no_progress

# These are not stored, and are computed from the archive when asked for.
FEATURE_TABLES = ("features", "gps_features")
TABLES = (*RESULTS, "measurements", *FEATURE_TABLES)


def exported(snapshot: Snapshot, table: str, herd_id: str | None) -> Iterator[pa.Table]:
    """At least one table, all with the same columns."""
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}. The tables are: {', '.join(TABLES)}")
    if herd_id is not None and herd_id not in (herds := snapshot.archived_herds()):
        raise InputError(
            f"{snapshot.store.root} has no herd {herd_id!r}. It has: {', '.join(herds) or 'none'}"
        )
    if table in FEATURE_TABLES:
        schema, parts = _features(snapshot, table, herd_id)
    elif table == "measurements":
        schema = SCHEMAS[table]
        parts = (
            arrays.in_time_order(rows[table]) for _, rows in snapshot.observations({table: ALL_TIME}, herd_id)
        )
    else:
        schema, parts = snapshot.schema(table, herd_id), snapshot.results(table, herd_id)
    plain = pa.schema({field.name: pa.string() if field.type == TEXT else field.type for field in schema})
    yield plain.empty_table()
    for part in parts:
        present = set(part.column_names)
        yield pa.table(
            {name: part[name] if name in present else pa.nulls(len(part)) for name in plain.names}
        ).cast(plain)


def _features(snapshot: Snapshot, table: str, herd_id: str | None) -> tuple[pa.Schema, Iterator[pa.Table]]:
    # The engine takes half a second to import, which other exports need not pay.
    from herdstream.models.activity_features import FEATURE_NAMES
    from herdstream.offline.replaying import replay_archive
    from herdstream.streams.output import GPS_FEATURE_NAMES

    names = FEATURE_NAMES if table == "features" else GPS_FEATURE_NAMES
    schema = pa.schema([*RESULTS["hourly"].schema][:3] + [pa.field(name, pa.float32()) for name in names])
    outputs = replay_archive(snapshot, no_progress, "", herd_id)
    return schema, (rows for output in outputs if (rows := output.feature_table(table)))


def write_file(tables: Iterator[pa.Table], path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet")
    # Taken first, so that a wrong table name leaves an existing file as it is.
    first = next(tables)
    with path.open("wb") as out:
        if path.suffix.lower() == ".csv":
            write_csv(chain([first], tables), out)
        else:
            with pyarrow.parquet.ParquetWriter(out, first.schema, compression="zstd") as writer:
                for table in tables:
                    writer.write_table(table)


def write_csv(tables: Iterator[pa.Table], out: BinaryIO) -> None:
    out.write(_csv(pa.table({str(place): [name] for place, name in enumerate(next(tables).column_names)})))
    for table in tables:
        out.write(_csv(table))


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
        # One spelling for every row, since readers take the format of a column from its first.
        milliseconds = pc.round_temporal(arrays.single(column).view(pa.timestamp("us")), unit="millisecond")
        spaced = milliseconds.cast(pa.timestamp("ms")).cast(pa.string())
        return pc.binary_replace_slice(pc.binary_replace_slice(spaced, 10, 11, "T"), 23, 23, "Z")
    if pa.types.is_binary(column.type):
        column = pa.chunked_array(
            [[data.decode(errors="backslashreplace") for data in column.to_pylist()]], pa.string()
        )
    if pa.types.is_string(column.type):
        # A spreadsheet would run such text as a formula.
        encoded = arrays.single(column).dictionary_encode()
        return pc.replace_substring_regex(encoded.dictionary, r"^([=+\-@\t\r])", r"'\1").take(encoded.indices)
    return column
