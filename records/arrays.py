"""Between Arrow tables and the NumPy arrays that the maths takes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.units import END_US
from herdstream.records.observations import TIME, Observations

Times = NDArray[np.int64]
# Every short column of one text shares these indices.
_ZEROS = np.zeros(65_536, np.int32)


def join(tables: Sequence[pa.Table]) -> pa.Table:
    """One table with one chunk and one dictionary a column. A column that a table lacks is null there."""
    if len(tables) == 1:
        return tables[0].combine_chunks()
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


def single(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def times_us(table: pa.Table, name: str = "time") -> Times:
    """A time column. Rows with no time come after all others, at END_US."""
    column = single(table[name]).view(pa.int64())
    times: Times = (column.fill_null(END_US) if column.null_count else column).to_numpy()
    return times


def in_time_order(table: pa.Table) -> pa.Table:
    """Rows at one instant keep their order."""
    time_us = times_us(table)
    return table if (time_us[1:] >= time_us[:-1]).all() else table.take(np.argsort(time_us, kind="stable"))


def within(table: pa.Table, start_us: int, end_us: int) -> pa.Table:
    time_us = times_us(table)
    inside = (time_us >= start_us) & (time_us < end_us)
    return table if inside.all() else table.filter(inside)


def cut_in_time(observations: Observations, cuts_us: Sequence[int]) -> Iterator[Observations]:
    """The rows before each of some increasing times, and then the rest. A part may be empty."""
    tables = {kind: in_time_order(table) for kind, table in observations.items()} if cuts_us else observations
    edges = {
        kind: [0, *np.searchsorted(times_us(table), cuts_us), len(table)] for kind, table in tables.items()
    }
    for part in range(len(cuts_us) + 1):
        yield {
            kind: tables[kind][rows[part] : rows[part + 1]]
            for kind, rows in edges.items()
            if rows[part] < rows[part + 1]
        }


def numbers(table: pa.Table, *names: str, axis: int = 1) -> NDArray[Any]:
    """Columns side by side, or along the first axis, with NaN for null."""
    return np.stack([single(table[name]).to_numpy(zero_copy_only=False) for name in names], axis)


def as_list(column: pa.ChunkedArray) -> list[Any]:
    """Texts or numbers, several times as fast as `to_pylist`."""
    cells = single(column)
    if cells.null_count:
        return [None] * len(cells) if cells.null_count == len(cells) else list(cells.to_pylist())
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) > len(cells):
        cells = cells.dictionary_decode()
    return list(cells.to_numpy(zero_copy_only=False).tolist())


def texts(codes: NDArray[Any], names: Sequence[str] | pa.Array) -> pa.DictionaryArray:
    dictionary = names if isinstance(names, pa.Array) else pa.array(names, pa.string())
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), dictionary, safe=False)


def same_text(text: str, rows: int) -> pa.DictionaryArray:
    return _repeated(text)[:rows] if rows <= len(_ZEROS) else texts(np.zeros(rows, np.int32), [text])


@lru_cache(maxsize=16_384)
def _repeated(text: str) -> pa.DictionaryArray:
    return texts(_ZEROS, [text])


def stamp(observations: Observations, received_us: int) -> Observations:
    """The observations with their time of arrival, as the engine and the archive take them."""
    return {
        kind: table.append_column("received_at", pa.array(np.full(len(table), received_us), TIME))
        for kind, table in observations.items()
    }


def without_unused_texts(table: pa.Table) -> pa.Table:
    """Drop the dictionary entries that no row uses, such as another herd's animals."""
    for place, column in enumerate(table.columns):
        if pa.types.is_dictionary(column.type):
            array = single(column)
            used = array.indices.dictionary_encode()
            compact = pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary))
            table = table.set_column(place, table.field(place), compact)
    return table


def by_herd(
    observations: Observations, herds_of_rows: dict[str, pa.DictionaryArray] | None = None
) -> dict[str, Observations]:
    """Each herd's rows, in their order. The herds are the tables' own, unless they are given by kind."""
    found: dict[str, Observations] = {}
    for kind, table in observations.items():
        table = table.combine_chunks()
        herds = herds_of_rows[kind] if herds_of_rows and kind in herds_of_rows else single(table["herd_id"])
        codes = herds.indices.to_numpy()
        counts = np.bincount(codes, minlength=len(herds.dictionary))
        if np.count_nonzero(counts) > 1:
            table = table.take(np.argsort(codes, kind="stable"))
        for name, end, count in zip(herds.dictionary.to_pylist(), np.cumsum(counts), counts, strict=True):
            if count:
                rows = table.slice(end - count, count)
                found.setdefault(name, {})[kind] = rows if len(counts) == 1 else without_unused_texts(rows)
    return found


def table_to_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def table_from_bytes(data: bytes | memoryview) -> pa.Table:
    return pa.ipc.open_stream(data, options=_ALIGNED).read_all()


_ALIGNED = pa.ipc.IpcReadOptions(use_threads=False, ensure_alignment=pa.ipc.Alignment.DataTypeSpecific)
