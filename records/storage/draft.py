"""Rows on their way into the store. Nobody sees them until a commit lists their files."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from herdstream.models.units import END_US
from herdstream.records import arrays
from herdstream.records.storage.commits import FORMAT, Commit, DataFile, Group
from herdstream.records.storage.files import unique_name
from herdstream.records.storage.store import Store, Superseded

# A reader holds one row group of each file that overlaps in time, so these are small.
GROUP_ROWS = 65_536
GROUP_VALUES = 64 * GROUP_ROWS
# And smaller still in a file that overlaps those before it, as when animals come one after another.
OVERLAPPING_GROUP_ROWS = 16_384
# Zstandard takes long to start on each column of a group, and gains nothing on so few rows.
SMALL_GROUP_ROWS = 200
SPILL_VALUES = 8_000_000
# Small tables are joined as they come, since each costs a kilobyte or two however few its rows.
_JOIN_EVERY = 256


class Draft:
    def __init__(self, store: Store, *, sort_by_time: bool = False) -> None:
        self._sort_by_time = sort_by_time
        self._store = store
        self._tables: defaultdict[str, defaultdict[str, list[pa.Table]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self.held_values = 0
        self.files: list[DataFile] = []

    def add(self, name: str, herd_id: str, table: pa.Table) -> None:
        held = self._tables[name][herd_id]
        held.append(table)
        self.held_values += len(table) * table.num_columns
        if len(held) > _JOIN_EVERY and sum(map(len, held[-_JOIN_EVERY:])) < GROUP_ROWS:
            held[-_JOIN_EVERY:] = [arrays.join(held[-_JOIN_EVERY:])]

    def spill(self) -> None:
        """Write what is held if it has grown large."""
        if self.held_values > SPILL_VALUES:
            self.write()

    def write(self) -> list[DataFile]:
        """Move the rows held in memory to one file a table. Returns all the draft's files."""
        for name in list(self._tables):
            herds = self._tables.pop(name)
            path = f"{name}/{unique_name()}.parquet"
            data, groups, columns = _as_parquet(herds, self._sort_by_time, self._group_rows(name, herds))
            self._store.blobs.replace(path, data)
            self.files.append(DataFile(name, path, groups, columns))
        self.held_values = 0
        return self.files

    def _group_rows(self, name: str, herds: dict[str, list[pa.Table]]) -> int:
        first = next((file.groups[0] for file in self.files if file.table == name), None)
        overlaps = first and any(
            arrays.times_us(table).min() <= first.last_us for table in herds.get(first.herd_id, ())
        )
        return min(OVERLAPPING_GROUP_ROWS, GROUP_ROWS) if overlaps else GROUP_ROWS

    def commit(self, commit: Commit, after: int, conflicts: Callable[[Commit], bool] | None = None) -> int:
        """Append a commit with the draft's files, as `Store.append` does."""
        commit.files = self.write()
        # If appending fails in any other way, the commit may still have been made, so its files must stay.
        self.files = []
        try:
            return self._store.append(commit, after, conflicts)
        except Superseded:
            self.files = commit.files
            self.discard()
            raise

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            while self.files:
                self._store.blobs.delete(self.files.pop().path)


def _as_parquet(
    herds: dict[str, list[pa.Table]], sort_by_time: bool, group_rows: int
) -> tuple[memoryview, list[Group], int]:
    schemas = [table.schema for tables in herds.values() for table in tables]
    schema = pa.unify_schemas(schemas).with_metadata({"herdstream_format": str(FORMAT)})
    encodings = {field.name: "PLAIN" for field in schema if pa.types.is_timestamp(field.type)}
    encodings["time"] = "DELTA_BINARY_PACKED"
    encodings |= {field.name: "BYTE_STREAM_SPLIT" for field in schema if pa.types.is_floating(field.type)}
    rows = sum(len(table) for tables in herds.values() for table in tables)
    sink = pa.BufferOutputStream()
    groups = []
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd" if rows > SMALL_GROUP_ROWS * len(herds) else "lz4",
        use_dictionary=[name for name in schema.names if name not in encodings],
        column_encoding=encodings,
        # Commits hold each group's span of time.
        write_statistics=False,
        max_rows_per_page=GROUP_ROWS,
        write_batch_size=GROUP_ROWS,
        write_page_checksum=True,
    ) as writer:
        for herd_id in list(herds):
            table = arrays.join(herds.pop(herd_id))
            if not table.schema.equals(schema):
                table = arrays.join([schema.empty_table(), table])
            for group, times_us in _row_groups(
                arrays.in_time_order(table) if sort_by_time else table, group_rows
            ):
                writer.write_table(group)
                groups.append(Group(herd_id, int(times_us.min()), int(times_us.max()), len(group)))
    return memoryview(sink.getvalue()).cast("B"), groups, len(schema)


def _row_groups(table: pa.Table, group_rows: int) -> Iterator[tuple[pa.Table, arrays.Times]]:
    """Rows with no time get groups of their own, so that they stretch no other group's span."""
    times_us = arrays.times_us(table)
    untimed = times_us >= END_US
    size = min(group_rows, GROUP_VALUES // table.num_columns)
    for chosen in (np.flatnonzero(~untimed), np.flatnonzero(untimed)) if untimed.any() else (None,):
        rows, row_times_us = (table, times_us) if chosen is None else (table.take(chosen), times_us[chosen])
        for start in range(0, len(rows), size):
            yield rows.slice(start, size), row_times_us[start : start + size]
