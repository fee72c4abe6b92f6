"""The store as pages read it: a snapshot that threads share, and a cache of the few columns that they show."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cachetools import LRUCache, cachedmethod

from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, END_US
from herdstream.records import arrays
from herdstream.records.errors import HerdstreamError
from herdstream.records.observations import READING_COLUMNS
from herdstream.records.results import INDEX_COLUMNS, MEASURE_COLUMNS, result
from herdstream.records.storage.merging import Piece
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot, Span
from herdstream.records.storage.store import Store

CACHE_BYTES = 400 * 2**20
# Even a table of one row holds buffers and objects for each column.
_OVERHEAD_BYTES = 8192
SHARE = "share_"
# The longest page, and its baseline.
RECENT_US = 38 * DAY_US
READ_AHEAD = ("hourly", "fixes", "readings", "herd", "correlation", "environment")
# Of tables with a row for each observation, a request reads the newest rows up to these limits.
MAX_ROWS, MAX_PIECES = 1_500_000, 400

# Besides `time` and `animal_id`. The windows of `activity` are not among them: pages never read those.
COLUMNS = {
    "fixes": {"lon", "lat", "x", "y", "flag"},
    "hourly": {"grazing_share", "resting_share", "vedba_m_s2"}
    | {"speed_mean_m_s", "neighbour_mean_distance_m_mean"},
    "readings": {*READING_COLUMNS},
    "sample_flags": {"flag"},
    "herd": {"animals", "step_s", *MEASURE_COLUMNS},
    "herd_hourly": {"animals"},
    "correlation": {"model", "step_s", "regime_since", *INDEX_COLUMNS},
    "environment": {"variable", "estimate", "low", "high", "model", "measurements"},
    "dead_letters": {"kind", "reason"},
}

ByHerd = dict[str, pa.Table]


class Member(NamedTuple):
    """A stretch of time in which a collar gives its rows to an animal."""

    animal_id: str
    device_id: str | None
    species: str | None
    standing: str
    start_us: int
    end_us: int


class SharedSnapshot(Snapshot):
    """A snapshot reads its manifests when they are first wanted, which two threads must not do at once."""

    def __init__(self, store: Store) -> None:
        self._indexing = threading.Lock()
        super().__init__(store)

    def pieces(self, table: str, herd_id: str | None = None, span: Span = ALL_TIME) -> list[Piece]:
        with self._indexing:
            return super().pieces(table, herd_id, span)

    def herds(self) -> list[str]:
        with self._indexing:
            return super().herds()

    @cached_property
    def members(self) -> dict[str, list[Member]]:
        found = defaultdict(list)
        for collar in {collar for collars in self.census.collars.values() for collar in collars}:
            for start_us, end_us, wearer in self.census.resolver.timeline(collar).stretches():
                found[wearer.herd_id].append(
                    Member(
                        wearer.animal_id, collar.device_id, wearer.species, wearer.standing, start_us, end_us
                    )
                )
        return dict(found)

    @cached_property
    def animal_ids(self) -> dict[str, set[str]]:
        return {herd_id: {each.animal_id for each in members} for herd_id, members in self.members.items()}


class Numbering:
    """A herd's animals in the order in which they were met, so that cached rows hold numbers and not names."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._known = pa.array([], pa.string())
        self._adding = threading.Lock()

    def numbers(self, names: pa.Array) -> Ints:
        with self._adding:
            places = pc.index_in(names, self._known)
            if places.null_count:
                self.names += names.filter(places.is_null()).unique().to_pylist()
                self._known = pa.array(self.names, pa.string())
                places = pc.index_in(names, self._known)
        return np.asarray(places.to_numpy())


class Stored:
    """Nothing here is veiled. Files never change, so only a revision that hides rows outdates an entry."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._snapshot: SharedSnapshot | None = None
        self._numberings: dict[str, Numbering] = {}
        self._refreshing, self._numbering = threading.Lock(), threading.Lock()
        self._rows: LRUCache[object, ByHerd] = LRUCache(CACHE_BYTES, _size_bytes)
        # A thread that wants what another is loading waits for it.
        self._loading = threading.Condition()

    def snapshot(self) -> SharedSnapshot:
        with self._refreshing:
            if self._snapshot is None or self._snapshot.number != self.store.head():
                self._snapshot = SharedSnapshot(self.store)
            return self._snapshot

    def numbering(self, herd_id: str) -> Numbering:
        with self._numbering:
            return self._numberings.setdefault(herd_id, Numbering())

    def read_ahead(self) -> Iterator[int]:
        """Load what pages will want, newest first, while it fits. Gives the bytes so far after each file."""
        snapshot, held_bytes = self.snapshot(), 0
        newest_us = max((piece.group.last_us for piece in snapshot.pieces(result("herd_hourly"))), default=0)
        wanted: list[tuple[str, Piece]] = []
        for table in READ_AHEAD:
            pieces = snapshot.pieces(result(table), span=Span(newest_us - RECENT_US, END_US))
            pieces.sort(key=lambda piece: -piece.group.last_us)
            if table == "hourly":
                pieces = list({piece.path: piece for piece in pieces}.values())
            else:
                rows = np.cumsum([piece.group.rows for piece in pieces[:MAX_PIECES]])
                pieces = pieces[: min(int(rows.searchsorted(MAX_ROWS)) + 1, MAX_PIECES)]
            wanted += [(table, piece) for piece in pieces]
        for table, piece in sorted(wanted, key=lambda each: -each[1].group.last_us):
            held_bytes += _size_bytes(
                self.hourly_file(piece.path) if table == "hourly" else self._piece(snapshot, table, piece)
            )
            if held_bytes > 0.8 * CACHE_BYTES:
                return
            yield held_bytes

    def rows(self, snapshot: Snapshot, table: str, piece: Piece) -> pa.Table:
        """A piece's standing rows. `animal_id` holds places in the herd's numbering."""
        return self._piece(snapshot, table, piece)[piece.group.herd_id]

    @cachedmethod(
        attrgetter("_rows"),
        key=lambda _, snapshot, table, piece: (
            piece.path,
            piece.index_in_file,
            *snapshot.hidden_spans(piece),
        ),
        condition=attrgetter("_loading"),
    )
    def _piece(self, snapshot: Snapshot, table: str, piece: Piece) -> ByHerd:
        rows = snapshot.load(piece, columns=(COLUMNS[table] | {"time", "animal_id"}).__contains__)
        return {piece.group.herd_id: self._slim(piece.group.herd_id, rows) if rows else pa.table({})}

    @cachedmethod(attrgetter("_rows"), condition=attrgetter("_loading"))
    def hourly_file(self, path: str) -> ByHerd:
        """All its rows, also those that a revision hides.

        The table has up to 600 columns, so opening a file costs more than reading a few of them for every herd.
        """
        wanted = COLUMNS["hourly"] | {"time", "animal_id", "herd_id"}
        try:
            source = self.store.blobs.open(path)
            with pq.ParquetFile(
                source, pre_buffer=not self.store.is_folder, page_checksum_verification=True
            ) as file:
                names = [
                    name for name in file.metadata.schema.names if name in wanted or name.startswith(SHARE)
                ]
                rows = file.read(names, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise HerdstreamError(f"{self.store.address}/{path} is missing or damaged: {error}") from None
        return {
            herd_id: self._slim(herd_id, tables["hourly"].drop_columns("herd_id"))
            for herd_id, tables in arrays.by_herd({"hourly": rows}).items()
        }

    def _slim(self, herd_id: str, rows: pa.Table) -> pa.Table:
        columns = {
            name: arrays.single(column.cast(pa.float32()) if name in READING_COLUMNS else column)
            for name, column in zip(rows.column_names, rows.columns, strict=True)
            if column.null_count < len(rows) or name in ("time", "estimate")
        }
        if (ids := columns.get("animal_id")) is not None:
            ids = ids.dictionary_encode()
            columns["animal_id"] = self.numbering(herd_id).numbers(ids.dictionary)[ids.indices.to_numpy()]
        return pa.table(columns)


def _size_bytes(herds: ByHerd) -> int:
    return sum(int(rows.nbytes) + _OVERHEAD_BYTES for rows in herds.values())


def is_timed(piece: Piece) -> bool:
    return piece.group.first_us < END_US
