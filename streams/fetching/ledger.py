"""What has been taken from one study, collar or folder, so that no failure loses or doubles a record.

A batch of new records is first written to a file in the data directory, and noted with its records' keys and
the cursor that it leads to. Then it is imported, and only then does the cursor move. After a kill, the same
file is imported again before anything else, and the archive skips it if it got there the first time.
"""

import hashlib
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.storage.files import sync
from herdstream.records.storage.store import Store
from herdstream.streams.history.service_import import check_running, import_file

FORMAT = 1
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS taken (key INTEGER PRIMARY KEY, batch INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS cursors (name BLOB PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS staged (
        batch INTEGER PRIMARY KEY AUTOINCREMENT, file_name BLOB NOT NULL, cursor_name BLOB NOT NULL, cursor TEXT
    );
    PRAGMA user_version = {FORMAT};
"""
# A record that one batch holds twice stays so, to be flagged as in any other file.
_CLAIM = """
    INSERT INTO taken VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET batch = batch WHERE batch = excluded.batch
"""

# Says whether a record is new, by what identifies it, and counts it among the batch's.
IsNew = Callable[[bytes], bool]
# Writes the new records to a path. Returns whether there were any, and the cursor that follows them.
WriteBatch = Callable[[Path, IsNew], tuple[bool, str]]


class Ledger:
    def __init__(
        self,
        db: sqlite3.Connection,
        folder: Path,
        store: Store,
        options: ReadOptions,
        stopping: threading.Event,
    ) -> None:
        self._db, self._store, self._options, self._stopping = db, store, options, stopping
        self._batch_folder = folder / "batch"
        # Room for what is being fetched. It does not outlast the ledger's use.
        self.download = folder / "download"

    def cursor(self, name: str = "") -> str | None:
        found = self._db.execute("SELECT value FROM cursors WHERE name = ?", (_stored(name),)).fetchone()
        return found[0] if found else None

    def set_cursor(self, name: str, cursor: str) -> None:
        with self._db:
            self._db.execute("REPLACE INTO cursors VALUES (?, ?)", (_stored(name), cursor))

    def take(self, file_name: str, write: WriteBatch, cursor_name: str = "") -> None:
        """Import the new records under a file name, and move the cursor. After InputError, nothing is taken."""
        path = self._batch_folder / file_name
        self._batch_folder.mkdir(exist_ok=True)
        with self._db:
            batch = self._db.execute(
                "INSERT INTO staged (file_name, cursor_name) VALUES (?, ?)",
                (_stored(file_name), _stored(cursor_name)),
            ).lastrowid

            def is_new(identity: bytes) -> bool:
                check_running(self._stopping)
                key = int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest(), signed=True)
                return self._db.execute(_CLAIM, (key, batch)).rowcount > 0

            any_new, cursor = write(path, is_new)
            self._db.execute("UPDATE staged SET cursor = ?", (cursor,))
            if any_new:
                sync(path)
                sync(self._batch_folder)
            else:
                self._move_cursor()
        self.finish()

    def finish(self) -> None:
        """Import the batch that is staged, if one is."""
        if staged := self._db.execute("SELECT batch, file_name FROM staged").fetchone():
            path = self._batch_folder / staged[1].decode(errors="surrogateescape")
            try:
                import_file(self._store, path, self._options, self._stopping)
            except InputError:
                with self._db:
                    self._db.execute("DELETE FROM taken WHERE batch = ?", staged[:1])
                    self._db.execute("DELETE FROM staged")
                shutil.rmtree(self._batch_folder, ignore_errors=True)
                raise
            with self._db:
                self._move_cursor()
        shutil.rmtree(self._batch_folder, ignore_errors=True)

    def _move_cursor(self) -> None:
        self._db.execute("REPLACE INTO cursors SELECT cursor_name, cursor FROM staged")
        self._db.execute("DELETE FROM staged")


@contextmanager
def open_ledger(store: Store, name: str, options: ReadOptions, stopping: threading.Event) -> Iterator[Ledger]:
    """The name says what is fetched, and not under which section, so that renaming a section repeats nothing."""
    check_running(stopping)
    folder = store.root / "sources" / name
    folder.mkdir(parents=True, exist_ok=True)
    with _alone(folder / "lock", stopping), closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        (stored_format,) = db.execute("PRAGMA user_version").fetchone()
        if stored_format > FORMAT:
            raise HerdstreamError(f"{folder} is from a newer release: upgrade herdstream")
        if not stored_format:
            db.executescript(_TABLES)
        ledger = Ledger(db, folder, store, options, stopping)
        try:
            ledger.finish()
            yield ledger
        finally:
            ledger.download.unlink(missing_ok=True)


@contextmanager
def _alone(path: Path, stopping: threading.Event) -> Iterator[None]:
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            check_running(stopping)
    try:
        yield
    finally:
        lock.release()


def _stored(name: str) -> bytes:
    """A file's name need not be valid text."""
    return name.encode(errors="surrogateescape")
