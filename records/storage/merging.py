"""Row groups merged by time, and which of several rows for the same thing stands."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.units import BEGINNING_US, END_US
from herdstream.records import arrays
from herdstream.records.observations import READING_COLUMNS
from herdstream.records.results import RESULTS
from herdstream.records.storage.commits import DataFile, Group, Rank

SLICE_ROWS = 250_000


class Piece(NamedTuple):
    """A row group. Pieces sort by their files' ranks, then in the order they were written."""

    rank: Rank
    index_in_file: int
    table: str
    path: str
    group: Group

    @property
    def recomputed(self) -> bool:
        return self.rank[1] > 0


def pieces_of(file: DataFile) -> list[Piece]:
    return [Piece(file.rank, index, file.table, file.path, group) for index, group in enumerate(file.groups)]


Parts = list[tuple[Piece, pa.Table]]


def in_slices(pieces: list[Piece], load: Callable[[Piece], pa.Table | None]) -> Iterator[tuple[int, Parts]]:
    """Merge pieces into slices that follow one another in time. Within a slice, rows are not sorted."""
    pieces = sorted(pieces, key=lambda piece: piece.group.first_us)
    held: Parts = []
    room = SLICE_ROWS
    for place, piece in enumerate(pieces):
        rows = load(piece)
        if rows is not None and len(rows):
            held.append((piece, rows))
            room -= _weight(rows)
        is_last = place + 1 == len(pieces)
        if room > 0 and not is_last:
            continue
        next_us = END_US if is_last else max(pieces[place + 1].group.first_us, BEGINNING_US)
        held.sort(key=lambda part: part[0][:2])
        for until_us in (*_even_cuts_us(held, next_us), next_us):
            ready, held = (held, []) if is_last and until_us == next_us else _split(held, until_us)
            if ready:
                yield until_us, ready
        room = SLICE_ROWS


def _weight(rows: pa.Table) -> int:
    return len(rows) * max(1, int(rows.num_columns) // 10)


def _even_cuts_us(held: Parts, before_us: int) -> list[int]:
    """Where to cut what is due, if that is more than a slice, as it is when many files cover the same hours."""
    if sum(_weight(rows) for _, rows in held) <= 2 * SLICE_ROWS:
        return []
    stride = max(1, SLICE_ROWS // 1000)
    sample_us = np.sort(np.concatenate([arrays.times_us(rows)[::stride] for _, rows in held]))
    cuts_us = np.unique(sample_us[SLICE_ROWS // stride :: SLICE_ROWS // stride])
    return [int(cut_us) for cut_us in cuts_us if BEGINNING_US < cut_us < before_us]


def _split(held: Parts, until_us: int) -> tuple[Parts, Parts]:
    """The rows before a time, and the rest."""
    ready: Parts = []
    waiting: Parts = []
    for piece, rows in held:
        if piece.group.last_us < until_us or piece.group.first_us >= until_us:
            (ready if piece.group.last_us < until_us else waiting).append((piece, rows))
            continue
        due = arrays.times_us(rows) < until_us
        count = int(due.sum())
        halves = (rows[:count], rows[count:]) if due[:count].all() else (rows.filter(due), rows.filter(~due))
        for parts, half in zip((ready, waiting), halves, strict=True):
            if len(half):
                parts.append((piece, half))
    return ready, waiting


def standing_rows(table: str, parts: Parts) -> pa.Table:
    """Sort a slice, and keep one row of each key: the newest, but of online estimates the first given."""
    rows = arrays.join([part for _, part in parts])
    sizes = [len(part) for _, part in parts]
    age = np.repeat(np.arange(len(parts)), sizes)
    key = RESULTS[table].key
    if table == "environment":
        recomputed = np.repeat([piece.recomputed for piece, _ in parts], sizes)
        age = np.where(
            rows["estimate"].is_null().to_numpy(), 3 * len(parts) - age, recomputed * len(parts) + age
        )
    elif key:
        age = -age
    names = [name for name in ("variable", "animal_id", "herd_id") if name in rows.column_names]
    if table == "alerts":
        names = ["alert_id", "herd_id"]
    columns = [*(_sort_codes(arrays.single(rows[name])) for name in names), arrays.times_us(rows)]
    if table == "readings":
        # Readings carry no flag, so one that has come twice is given once.
        columns[:0] = _content_codes(rows)
    order = np.lexsort([age, *columns])
    if key or table == "readings":
        repeated = np.logical_and.reduce([np.diff(column[order]) == 0 for column in columns])
        order = order[np.concatenate([[True], ~repeated])]
    return rows.take(order)


def _content_codes(readings: pa.Table) -> list[arrays.Times]:
    """Columns that are equal for readings with equal values."""
    values = np.nan_to_num(arrays.numbers(readings, *READING_COLUMNS), nan=np.inf).view(np.int64)
    other = arrays.single(readings["other"])
    texts = (
        pc.binary_join(pa.ListArray.from_arrays(other.offsets, part.fill_null("")), "\0")
        for part in (other.keys, other.items)
    )
    return [*values.T, *map(_sort_codes, texts)]


def _sort_codes(texts: pa.Array) -> arrays.Times:
    encoded = texts.dictionary_encode()
    codes: arrays.Times = pc.rank(encoded.dictionary).to_numpy().astype(np.int64)[encoded.indices.to_numpy()]
    return codes
