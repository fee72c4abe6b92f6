"""Recent rows of every animal in a herd, held in flat arrays and in time order."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from herdstream.models.kernel import Bools, Ints, kernel

Values = NDArray[Any]

# What `Series.merge` did with a new row.
KEPT, THINNED, DUPLICATE, CONFLICT = 0, 1, 2, 3


def grown(array: Values, animals: int, fill: float = 0) -> Values:
    """An array with a row per animal, extended for animals that are new to the herd."""
    if len(array) >= animals:
        return array
    return np.concatenate([array, np.full((animals - len(array), *array.shape[1:]), fill, array.dtype)])


@dataclass
class Series:
    """Animal i's rows are `offsets[i]:offsets[i + 1]`, with strictly increasing times."""

    offsets: Ints
    time_us: Ints
    values: Values

    @classmethod
    def empty(cls, columns: int, dtype: DTypeLike) -> Self:
        return cls(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty((0, columns), dtype))

    @property
    def animals(self) -> int:
        return len(self.offsets) - 1

    def merge(
        self, order: Ints, animal: Ints, time_us: Ints, values: Values, animals: int, resolution_us: int = 1
    ) -> NDArray[np.uint8]:
        """Take in the rows that `order` lists, as `sort_rows` sorts them, and return a verdict per row.

        Of rows at one instant the first to arrive stays. Of rows in one `resolution_us`, the earliest.
        """
        offsets = grown(self.offsets, animals + 1, self.offsets[-1])
        self.offsets, self.time_us, self.values, verdicts = _merge(
            offsets, self.time_us, self.values, order, animal, time_us, values, resolution_us
        )
        return verdicts

    def append(self, animal: Ints, time_us: Ints, columns: Values, animals: int) -> bool:
        """A quick `merge` of `columns` [column, row], if each row is later than all its animal's before it."""
        offsets = grown(self.offsets, animals + 1, self.offsets[-1])
        out_offsets = _offsets_if_later(offsets, self.time_us, animal, time_us)
        if len(out_offsets):
            self.time_us, self.values = _append(
                offsets, self.time_us, self.values, out_offsets, animal, time_us, columns
            )
            self.offsets = out_offsets
        return bool(len(out_offsets))

    def rows_at(self, time_us: int | Ints) -> Ints:
        """Each animal's first row at or after a time, which may be its own, or the end of its rows."""
        return _rows_at(self.offsets, self.time_us, np.full(self.animals, time_us))

    def select(self, first: Ints, end: Ints, dense_from: Ints | None = None, sparse_us: int = 1) -> Self:
        """Each animal's rows `first:end`. Before `dense_from`, only the earliest in each `sparse_us`."""
        dense_from = first if dense_from is None else dense_from
        return type(self)(*_select(self.time_us, self.values, first, end, dense_from, sparse_us))

    def between(self, start_us: int | Ints, end_us: int) -> Self:
        return self.select(self.rows_at(start_us), self.rows_at(end_us))


@kernel()
def sort_rows(animal: Ints, time_us: Ints, usable: Bools, animals: int) -> Ints:
    """The usable rows by animal, then time, then arrival."""
    ends = np.zeros(animals + 1, np.int64)
    for row in range(len(animal)):
        ends[animal[row] + 1] += usable[row]
    for index in range(animals):
        ends[index + 1] += ends[index]
    order = np.empty(ends[animals], np.int64)
    for row in range(len(animal)):
        if usable[row]:
            order[ends[animal[row]]] = row
            ends[animal[row]] += 1
    first = 0
    for index in range(animals):
        for place in range(first + 1, ends[index]):
            if time_us[order[place]] < time_us[order[place - 1]]:
                _sort_by_time(order[first : ends[index]], time_us)
                break
        first = ends[index]
    return order


@kernel()
def _sort_by_time(rows: Ints, time_us: Ints) -> None:
    unsorted = rows.copy()
    times_us = np.empty(len(rows), np.int64)
    for place in range(len(rows)):
        times_us[place] = time_us[rows[place]]
    for place, source in enumerate(np.argsort(times_us, kind="mergesort")):
        rows[place] = unsorted[source]


@kernel()
def _copy_rows(
    time_us: Ints, values: Values, first: int, end: int, out_us: Ints, out_values: Values, size: int
) -> int:
    """Append a block of rows. Flat loops from zero, unlike slice assignment, compile to plain copies."""
    source_us, target_us = time_us[first:end], out_us[size:]
    for place in range(len(source_us)):
        target_us[place] = source_us[place]
    columns = values.shape[1]
    source, target = (
        values.reshape(-1)[first * columns : end * columns],
        out_values.reshape(-1)[size * columns :],
    )
    for place in range(len(source)):
        target[place] = source[place]
    return size + len(source_us)


@kernel()
def _offsets_if_later(offsets: Ints, old_us: Ints, animal: Ints, time_us: Ints) -> Ints:
    """The offsets once the new rows are appended; none if they cannot be."""
    out_offsets, last_us = np.zeros(len(offsets), np.int64), np.empty(len(offsets) - 1, np.int64)
    for index in range(len(last_us)):
        last_us[index] = old_us[offsets[index + 1] - 1] if offsets[index + 1] > offsets[index] else -(2**63)
    for row in range(len(animal)):
        own = np.uint64(animal[row])
        if time_us[row] <= last_us[own]:
            return out_offsets[:0]
        last_us[own] = time_us[row]
        out_offsets[own + np.uint64(1)] += 1
    for index in range(len(last_us)):
        out_offsets[index + 1] += out_offsets[index] + offsets[index + 1] - offsets[index]
    return out_offsets


@kernel()
def _append(
    offsets: Ints,
    old_us: Ints,
    old_values: Values,
    out_offsets: Ints,
    animal: Ints,
    time_us: Ints,
    columns: Values,
) -> tuple[Ints, Values]:
    out_us = np.empty(out_offsets[-1], np.int64)
    out_values = np.empty((len(out_us), len(columns)), columns.dtype)
    ends = np.empty(len(offsets) - 1, np.int64)
    for index in range(len(ends)):
        ends[index] = _copy_rows(
            old_us, old_values, offsets[index], offsets[index + 1], out_us, out_values, out_offsets[index]
        )
    # Unsigned indices spare numba a check for negative ones.
    for row in range(len(animal)):
        own = np.uint64(animal[row])
        place = np.uint64(ends[own])
        ends[own] += 1
        out_us[place] = time_us[row]
        for column in range(len(columns)):
            out_values[place, column] = columns[column, row]
    return out_us, out_values


@kernel()
def _repeat(first: Values, again: Values) -> int:
    for column in range(len(first)):
        if first[column] != again[column]:
            return CONFLICT
    return DUPLICATE


@kernel()
def _merge(
    offsets: Ints,
    old_us: Ints,
    old_values: Values,
    order: Ints,
    animal: Ints,
    time_us: Ints,
    values: Values,
    resolution_us: int,
) -> tuple[Ints, Ints, Values, NDArray[np.uint8]]:
    columns = values.shape[1]
    out_offsets = np.zeros(len(offsets), np.int64)
    out_us = np.empty(len(old_us) + len(order), np.int64)
    out_values = np.empty((len(out_us), columns), values.dtype)
    verdicts = np.zeros(len(animal), np.uint8)
    size = place = out_offsets[0]
    for index in range(len(offsets) - 1):
        old, old_end = offsets[index], offsets[index + 1]
        thinned = -1
        while place < len(order) and animal[order[place]] == index:
            row = order[place]
            place += 1
            if thinned >= 0 and time_us[thinned] == time_us[row]:
                verdicts[row] = _repeat(values[thinned], values[row])
                continue
            if old < old_end:
                until = old_end
                if old_us[old_end - 1] > time_us[row]:
                    until = old + np.searchsorted(old_us[old:old_end], time_us[row] + 1)
                size = _copy_rows(old_us, old_values, old, until, out_us, out_values, size)
                old = until
            if size > out_offsets[index]:
                if out_us[size - 1] == time_us[row]:
                    verdicts[row] = _repeat(out_values[size - 1], values[row])
                    continue
                if resolution_us > 1 and out_us[size - 1] // resolution_us == time_us[row] // resolution_us:
                    verdicts[row], thinned = THINNED, row
                    continue
            out_us[size] = time_us[row]
            for column in range(columns):
                out_values[size, column] = values[row, column]
            size += 1
        size = _copy_rows(old_us, old_values, old, old_end, out_us, out_values, size)
        out_offsets[index + 1] = size
    return out_offsets, out_us[:size], out_values[:size], verdicts


@kernel()
def _rows_at(offsets: Ints, time_us: Ints, at_us: Ints) -> Ints:
    rows = np.empty(len(offsets) - 1, np.int64)
    for index in range(len(rows)):
        rows[index] = offsets[index] + np.searchsorted(
            time_us[offsets[index] : offsets[index + 1]], at_us[index]
        )
    return rows


@kernel()
def _select(
    time_us: Ints, values: Values, first: Ints, end: Ints, dense_from: Ints, sparse_us: int
) -> tuple[Ints, Ints, Values]:
    most = 0
    for index in range(len(first)):
        most += end[index] - first[index]
    offsets = np.zeros(len(first) + 1, np.int64)
    out_us = np.empty(most, np.int64)
    out_values = np.empty((most, values.shape[1]), values.dtype)
    for index in range(len(first)):
        size = offsets[index]
        for row in range(first[index], dense_from[index]):
            if row == first[index] or time_us[row] // sparse_us != time_us[row - 1] // sparse_us:
                out_us[size] = time_us[row]
                for column in range(values.shape[1]):
                    out_values[size, column] = values[row, column]
                size += 1
        offsets[index + 1] = _copy_rows(
            time_us, values, dense_from[index], end[index], out_us, out_values, size
        )
    return offsets, out_us[: offsets[-1]], out_values[: offsets[-1]]
