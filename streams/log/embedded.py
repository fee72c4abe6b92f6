"""The log without a broker: one partition in SQLite, read by a thread of the web process."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from herdstream.records.storage.store import Store
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.latest import Latest
from herdstream.streams.log.partition import Partition
from herdstream.streams.log.status import Status

log = logging.getLogger(__name__)

PARTITION = "embedded/0"
READ_MESSAGES = 32
RETRY_S = 5.0


class EmbeddedLog:
    """The service sees to it that a data directory has only one."""

    partitions = 1

    def __init__(self, store: Store) -> None:
        self._path = store.root / "log.sqlite"
        self._database = sqlite3.connect(self._path, check_same_thread=False)
        self._database.executescript(
            # Frames are large, and each page of one costs. Deleted pages are cut off, so need no wiping first.
            "PRAGMA page_size = 16384; PRAGMA secure_delete = FAST;"
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA user_version = 1;"
            "CREATE TABLE IF NOT EXISTS log (offset INTEGER PRIMARY KEY, message BLOB NOT NULL)"
        )
        self._store = store
        self.latest = Latest()
        self._writer = ThreadPoolExecutor(1, "commit")
        self._partition = Partition(store, PARTITION, self._writer)
        self._status = self._partition.status()
        (after_last,) = self._database.execute("SELECT coalesce(max(offset) + 1, 0) FROM log").fetchone()
        self._next_offset: int = max(after_last, self._status.stored_offset)
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._failure: str | None = None
        self._reader = threading.Thread(target=self._read, name="engine")
        self._reader.start()

    def append(self, messages: Iterable[tuple[str, bytes]]) -> None:
        self._insert([message for _, message in messages], durable=True)

    def broadcast(self, message: bytes) -> dict[str, int]:
        # A tick lost in a power cut is replaced by the next one, so it does not wear the disk with a sync.
        return {PARTITION: self._insert([message], durable=False)}

    def _insert(self, messages: list[bytes], *, durable: bool) -> int:
        with self._changed:
            try:
                self._database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                with self._database:
                    self._database.execute("DELETE FROM log WHERE offset < ?", [self._status.needed_offset])
                    self._database.executemany(
                        "INSERT INTO log VALUES (?, ?)", enumerate(messages, self._next_offset)
                    )
            except sqlite3.Error as error:
                raise Unavailable(f"cannot write to {self._path}: {error}") from None
            self._next_offset += len(messages)
            self._changed.notify()
            return self._next_offset - 1

    def _read(self) -> None:
        """After a failure, such as a full disk, start again from the last commit. The log still has the rest."""
        while True:
            try:
                if self._failure:
                    self._partition = Partition(self._store, PARTITION, self._writer)
                    log.info("The engine is running again.")
                    self._failure = None
                self._follow()
                return
            except Exception as error:
                if not self._failure:
                    log.error(
                        "The engine has stopped, and will be tried again: %s",
                        error,
                        exc_info=not isinstance(error, OSError),
                    )
                self._failure = f"the engine has stopped: {error}"
                if self._closing.wait(RETRY_S):
                    return

    def _follow(self) -> None:
        partition = self._partition
        query = "SELECT offset, message FROM log WHERE offset >= ? ORDER BY offset LIMIT ?"
        with closing(sqlite3.connect(self._path)) as database:
            while not self._closing.is_set():
                rows = database.execute(query, [partition.offset, READ_MESSAGES]).fetchall()
                for offset, message in rows:
                    partition.handle(offset, message)
                self._status = partition.status()
                for news in partition.news.take(time.monotonic()):
                    self.latest.hear(news)
                if len(rows) < READ_MESSAGES:
                    with self._changed:
                        self._changed.wait_for(lambda: self._next_offset > partition.offset, 0.1)
        partition.commit().result()

    def statuses(self) -> dict[str, Status]:
        return {PARTITION: self._status}

    def problem(self) -> str | None:
        return self._failure

    def close(self) -> None:
        self._closing.set()
        self._reader.join()
        self._writer.shutdown()
        self._database.close()
