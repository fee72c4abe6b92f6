"""Reads the alerts that the store's commits bring, each commit once."""

import logging
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from herdstream.records.results import result
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Outrun, Store
from herdstream.streams.incidents.alert import Alert, alerts_of
from herdstream.streams.incidents.ledger import Ledger

log = logging.getLogger(__name__)

TABLE = result("alerts")
# Of one transaction, for which the inbox has to wait.
BATCH_ROWS = 2000
# Progress past commits with no alerts is written down only this often, to spare the disk.
UNRECORDED_COMMITS = 20


class Follower:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self._recorded = self._read_until = -1
        # The last file that had to be passed over.
        self.damage: str | None = None

    def catch_up(self, between_batches: Callable[[], None] = lambda: None) -> None:
        if (recorded := self._ledger.followed_until()) != self._recorded:
            self._recorded = self._read_until = recorded
        head = self._store.head()
        if head == self._read_until:
            return
        try:
            if not 0 < self._read_until < head:
                raise Outrun
            commits = self._store.commits(self._read_until, head)
            paths = [file.path for _, commit in commits for file in commit.files if file.table == TABLE]
            self._fold(paths, head, between_batches)
        except (Outrun, FileNotFoundError):
            # Compaction has joined the rows that were missed with older ones, which change nothing.
            snapshot = Snapshot(self._store)
            pieces = sorted(snapshot.pieces(TABLE), key=lambda piece: piece.rank)
            self._recorded = -UNRECORDED_COMMITS
            self._fold(
                list(dict.fromkeys(each.path for each in pieces)), snapshot.number, between_batches, True
            )

    def _fold(
        self, paths: list[str], until: int, between_batches: Callable[[], None], last: bool = False
    ) -> None:
        rows: list[Alert] = []
        for batch in self._batches(paths, last):
            between_batches()
            rows += batch
            if len(rows) >= BATCH_ROWS:
                self._ledger.fold(rows)
                rows = []
        if paths or until - self._recorded >= UNRECORDED_COMMITS:
            self._ledger.fold(rows, until)
            self._recorded = until
        self._read_until = until

    def _batches(self, paths: Iterable[str], is_last_resort: bool) -> Iterator[list[Alert]]:
        """A damaged file is passed over, or it would keep every later alert from being told."""
        for path in paths:
            try:
                data = self._store.blobs.read(path)
            except FileNotFoundError:
                if not is_last_resort:
                    raise
                data = b""
            try:
                with pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True) as file:
                    for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                        yield alerts_of(pa.Table.from_batches([batch]))
            except (OSError, pa.ArrowException) as error:
                self.damage = f"{self._store.address}/{path} is missing or damaged, with its alerts: {error}"
                log.error("%s", self.damage)
