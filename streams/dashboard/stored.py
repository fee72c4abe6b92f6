"""The store as pages read it: a snapshot that threads share, and a cache of the few columns that they show."""

import threading
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache

from herdstream.models.kernel import Ints
from herdstream.models.units import END_US
from herdstream.records import arrays
from herdstream.records.merging import Piece
from herdstream.records.observations import READING_COLUMNS
from herdstream.records.results import INDEX_COLUMNS, MEASURE_COLUMNS
from herdstream.records.snapshot import ALL_TIME, Snapshot, Span
from herdstream.records.store import Store

CACHE_BYTES = 256 * 2**20
# Even a table of one row holds buffers and objects for each column.
_OVERHEAD_BYTES = 8192
SHARE = "share_"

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
        self._rows: LRUCache[object, pa.Table] = LRUCache(
            CACHE_BYTES, lambda rows: rows.nbytes + _OVERHEAD_BYTES
        )
        self._refreshing, self._caching = threading.Lock(), threading.Lock()

    def snapshot(self) -> SharedSnapshot:
        with self._refreshing:
            if self._snapshot is None or self._snapshot.number != self.store.head():
                self._snapshot = SharedSnapshot(self.store)
            return self._snapshot

    def numbering(self, herd_id: str) -> Numbering:
        with self._caching:
            return self._numberings.setdefault(herd_id, Numbering())

    def rows(self, snapshot: Snapshot, table: str, piece: Piece) -> pa.Table:
        """A piece's standing rows. `animal_id` holds places in the herd's numbering."""
        key = piece.path, piece.index_in_file, *snapshot.hidden_spans(piece)
        with self._caching:
            rows = self._rows.get(key)
        if rows is None:
            rows = self._load(snapshot, table, piece)
            with self._caching:
                self._rows[key] = rows
        return rows

    def _load(self, snapshot: Snapshot, table: str, piece: Piece) -> pa.Table:
        wanted = COLUMNS[table] | {"time", "animal_id"}
        rows = snapshot.load(piece, columns=lambda name: name in wanted or name.startswith(SHARE))
        if rows is None or not len(rows):
            return pa.table({})
        columns = {
            name: arrays.single(rows[name])
            for name in rows.column_names
            if rows[name].null_count < len(rows) or name in ("time", "estimate")
        }
        if (ids := columns.get("animal_id")) is not None:
            ids = ids.dictionary_encode()
            numbers = self.numbering(piece.group.herd_id).numbers(ids.dictionary)
            columns["animal_id"] = numbers[ids.indices.to_numpy()]
        return pa.table(columns)


def is_timed(piece: Piece) -> bool:
    return piece.group.first_us < END_US
