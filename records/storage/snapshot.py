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
import pyarrow.parquet as pq

from herdstream.records import arrays
from herdstream.records.errors import HerdstreamError
from herdstream.records.observations import SCHEMAS, Observations
from herdstream.records.results import RESULTS, REVISABLE, archived, result
from herdstream.records.storage.collars import Census
from herdstream.records.storage.commits import Commit, DataFile, Manifest, Rank, Stale
from herdstream.records.storage.merging import Piece, in_slices, pieces_of, standing_rows
from herdstream.records.storage.store import Store

_REVISABLE = frozenset(map(result, REVISABLE))


class Span(NamedTuple):
    """From a time, and up to but not including another. By default all rows, also those with no time."""

    start_us: int = -(2**63)
    end_us: int = 2**63 - 1

    def meets(self, first_us: int, last_us: int) -> bool:
        return last_us >= self.start_us and first_us < self.end_us


ALL_TIME = Span()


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
        for until_us, parts in in_slices(pieces, lambda piece: self.load(piece, span_of[piece.table])):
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

        for _, parts in in_slices(self.pieces(result(table), herd_id, span), partial(self.load, span=span)):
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

    def load(
        self, piece: Piece, span: Span = ALL_TIME, columns: Callable[[str], bool] | None = None
    ) -> pa.Table | None:
        """A piece's rows within a span that no revision has replaced. `columns` picks flat ones, and `time`."""
        first_us, last_us = piece.group.first_us, piece.group.last_us
        hidden = self.hidden_spans(piece)
        if not span.meets(first_us, last_us) or any(
            each.start_us <= first_us and last_us < each.end_us for each in hidden
        ):
            return None
        with self._open(piece.path) as file:
            names = columns and [name for name in file.metadata.schema.names if columns(name)]
            rows = file.read_row_group(piece.index_in_file, names, use_threads=False)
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
