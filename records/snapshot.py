"""Reading the store as of one commit, in time order and in bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from herdstream.models.units import BEGINNING_US, END_US
from herdstream.records import arrays
from herdstream.records.collars import Census
from herdstream.records.commits import Commit, DataFile, Group, Manifest, Rank, Stale
from herdstream.records.errors import HerdstreamError
from herdstream.records.observations import READING_COLUMNS, SCHEMAS, Observations
from herdstream.records.results import RESULTS, REVISABLE, archived, result
from herdstream.records.store import Store

SLICE_ROWS = 250_000
_REVISABLE = frozenset(map(result, REVISABLE))


class Span(NamedTuple):
    """From a time, and up to but not including another. By default all rows, also those with no time."""

    start_us: int = -(2**63)
    end_us: int = 2**63 - 1

    def meets(self, first_us: int, last_us: int) -> bool:
        return last_us >= self.start_us and first_us < self.end_us


ALL_TIME = Span()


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


class Snapshot:
    def __init__(self, store: Store, until: int | None = None) -> None:
        self.store = store
        self.summary = store.summary(until)
        self.census = Census(store, self.summary)
        self.sources = dict(self.summary.sources)
        # The files and the revisions of the commits since the summary.
        self.recent_files: list[DataFile] = []
        self.revisions: defaultdict[str, list[tuple[Rank, Stale]]] = defaultdict(list)
        self._unread = list(self.summary.manifests)
        self._pieces: defaultdict[str, defaultdict[str, list[Piece]]] = defaultdict(lambda: defaultdict(list))
        self._metadata: Callable[[str], pq.FileMetaData] = lru_cache(64)(
            lambda path: pq.read_metadata(store.blobs.open(path))
        )
        for number, commit in store.commits(self.summary.number, until):
            self.sources.update(commit.sources)
            self.census.include(number, commit)
            self.include_rows(number, commit)
        self.number = self.census.number

    def include_rows(self, number: int, commit: Commit) -> None:
        age = (commit.revision.as_of, number) if commit.revision else (number, 0)
        if commit.revision and not commit.revision.span.is_empty:
            self.revisions[commit.revision.span.herd_id].append(((*age, 0), commit.revision.span))
        files = [msgspec.structs.replace(file, rank=(*age, place)) for place, file in enumerate(commit.files)]
        self.recent_files += files
        self._index(files)

    def _index(self, files: list[DataFile]) -> None:
        for piece in chain.from_iterable(map(pieces_of, files)):
            self._pieces[piece.table][piece.group.herd_id].append(piece)

    def listed_files(self, manifest: Manifest) -> list[DataFile]:
        return self.store.read(manifest.path, list[DataFile])

    def paths(self) -> Iterator[str]:
        """Every manifest, data file and checkpoint that the snapshot rests on."""
        for manifest in self.summary.manifests:
            yield manifest.path
            yield from (file.path for file in self.listed_files(manifest))
        yield from (file.path for file in self.recent_files)
        for position in self.census.positions.values():
            yield from (each.checkpoint for each in (position, position.before) if each and each.checkpoint)

    def pieces(self, table: str, herd_id: str | None = None, span: Span = ALL_TIME) -> list[Piece]:
        for manifest in [
            each for each in self._unread if each.table == table and span.meets(each.first_us, each.last_us)
        ]:
            self._index(self.listed_files(manifest))
            self._unread.remove(manifest)
        herds = self._pieces[table]
        return [
            piece
            for pieces in (herds.values() if herd_id is None else [herds.get(herd_id, [])])
            for piece in pieces
            if span.meets(piece.group.first_us, piece.group.last_us)
        ]

    def hidden_spans(self, piece: Piece) -> list[Stale]:
        """The spans of a piece whose rows a later revision has replaced."""
        revisions = self.revisions.get(piece.group.herd_id, []) if piece.table in _REVISABLE else []
        first_us, last_us = piece.group.first_us, piece.group.last_us
        return [
            span
            for rank, span in revisions
            if rank > piece.rank and span.start_us <= last_us and first_us < span.end_us
        ]

    @cached_property
    def _filed_under(self) -> dict[str, set[str]]:
        return self.census.filed_under()

    @cached_property
    def _withdrawn_us(self) -> dict[str, list[int]]:
        """By the archive's herd, the times of arrival of imports that have been replaced."""
        found = defaultdict(list)
        for each in chain.from_iterable(self.sources.values()):
            for span in each.spans if each.withdrawn else ():
                found[span.herd_id].append(each.received_us)
        return dict(found)

    def collars_of(self, herd_id: str) -> int:
        """How many collars have ever given the herd rows."""
        timelines = (
            self.census.resolver.timeline(collar)
            for filed in self._filed_under.get(herd_id, ())
            for collar in self.census.collars[filed]
        )
        return sum(any(wearer.herd_id == herd_id for wearer in each.wearers) for each in timelines)

    def herds(self) -> list[str]:
        """Every herd with observations or results."""
        filed = {herd_id for herds in self._pieces.values() for herd_id, pieces in herds.items() if pieces}
        return sorted((filed | self._filed_under.keys() | set(self.summary.herds)) - {""})

    def archive_pieces(
        self, herd_id: str | None = None, kinds: Collection[str] = SCHEMAS, span: Span = ALL_TIME
    ) -> list[Piece]:
        """The pieces that may hold a herd's observations."""
        return [
            piece
            for kind in kinds
            for filed in (
                [herd_id] if herd_id is None or kind == "measurements" else self._filed_under.get(herd_id, ())
            )
            for piece in self.pieces(archived(kind), filed, span)
        ]

    def observations(self, spans: dict[str, Span], herd_id: str | None) -> Iterator[tuple[int, Observations]]:
        """Slices of the archive, each with a time before which every row has now been given.

        `spans` names the kinds to read. Rows at one instant keep their order of arrival.
        """
        span_of = {archived(kind): span for kind, span in spans.items()}
        pieces = [
            piece for kind, span in spans.items() for piece in self.archive_pieces(herd_id, [kind], span)
        ]
        for until_us, parts in _in_time_order(pieces, lambda piece: self.load(piece, span_of[piece.table])):
            tables = {
                kind: [rows for piece, rows in parts if piece.table == archived(kind)] for kind in spans
            }
            found = {kind: arrays.join(rows) for kind, rows in tables.items() if rows}
            if found := found if herd_id is None else self.census.resolver.route(found).get(herd_id, {}):
                yield until_us, found

    def schema(self, table: str, herd_id: str | None = None) -> pa.Schema:
        """Every column that a table of results has in any of its files."""
        paths = dict.fromkeys(piece.path for piece in self.pieces(result(table), herd_id))
        stored = []
        for path in paths:
            with self._open(path) as file:
                stored.append(file.schema_arrow)
        return pa.unify_schemas([RESULTS[table].schema, *stored]).remove_metadata()

    def results(self, table: str, herd_id: str | None = None, span: Span = ALL_TIME) -> Iterator[pa.Table]:
        """The rows that stand, by time, herd and animal."""

        for _, parts in _in_time_order(
            self.pieces(result(table), herd_id, span), partial(self.load, span=span)
        ):
            yield standing_rows(table, parts)

    @contextmanager
    def _open(self, path: str) -> Iterator[pq.ParquetFile]:
        try:
            source, metadata = self.store.blobs.open(path), self._metadata(path)
            with pq.ParquetFile(
                source,
                metadata=metadata,
                pre_buffer=not self.store.is_folder,
                page_checksum_verification=True,
            ) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise HerdstreamError(f"{self.store.address}/{path} is missing or damaged: {error}") from None

    def load(self, piece: Piece, span: Span = ALL_TIME) -> pa.Table | None:
        """A piece's rows within a span that no revision has replaced."""
        first_us, last_us = piece.group.first_us, piece.group.last_us
        hidden = self.hidden_spans(piece)
        if not span.meets(first_us, last_us) or any(
            each.start_us <= first_us and last_us < each.end_us for each in hidden
        ):
            return None
        with self._open(piece.path) as file:
            rows = file.read_row_group(piece.index_in_file, use_threads=False)
        if piece.table.startswith(archived("")) and (
            withdrawn_us := self._withdrawn_us.get(piece.group.herd_id)
        ):
            rows = rows.filter(~np.isin(arrays.times_us(rows, "received_at"), withdrawn_us))
        if not hidden and span.start_us <= first_us and last_us < span.end_us:
            return rows
        times_us = arrays.times_us(rows)
        wanted = (times_us >= span.start_us) & (times_us < span.end_us)
        for each in hidden:
            wanted &= (times_us < each.start_us) | (times_us >= each.end_us)
        return rows.filter(wanted)


Parts = list[tuple[Piece, pa.Table]]


def _in_time_order(
    pieces: list[Piece], load: Callable[[Piece], pa.Table | None]
) -> Iterator[tuple[int, Parts]]:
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
