"""A watched folder. Its files are only ever read."""

import fnmatch
import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from herdstream.records.errors import InputError
from herdstream.records.site.settings import Site
from herdstream.records.site.sources import FolderSource, duration_s
from herdstream.streams.fetching.job import Job, Tasks
from herdstream.streams.fetching.ledger import IsNew, Ledger
from herdstream.streams.fetching.new_lines import SNIFFED_BYTES, line_encoding, write_new_lines
from herdstream.streams.history.service_import import report_bad_file

log = logging.getLogger(__name__)

# Each line that is remembered costs the ledger about 17 bytes. A larger file is taken whole.
MAX_TRACKED_BYTES = 256 * 2**20
# A file that ends in the middle of a line may be waiting for its writer's buffer.
UNENDED_SETTLE_FACTOR = 12
_UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")


def tasks(source: FolderSource, job: Job) -> Tasks:
    return {source.path: _Watch(source, job).poll}


class _Watch:
    def __init__(self, source: FolderSource, job: Job) -> None:
        self._source, self._job, self._ingest = source, job, job.ingest
        self._folder = (job.site_folder / source.path).resolve()
        # By file: its size and time of change, and when it was first seen so.
        self._seen: dict[Path, tuple[str, float]] = {}

    def poll(self) -> None:
        name = f"folder-{hashlib.sha256(os.fsencode(self._folder)).hexdigest()[:16]}"
        with self._job.ledger(name, is_users_own=True) as ledger:
            self._take_settled(ledger, self._job.clock_s())

    def _take_settled(self, ledger: Ledger, now_s: float) -> None:
        """Take what is new in the files that have stopped changing."""
        if not self._folder.is_dir():
            raise InputError(f"path: {self._folder} is not a folder; make it, or correct the path")
        # A file that was refused is tried again when it changes, or when the settings for reading it do.
        options = self._ingest.options
        for_reading = replace(options, site=Site(timezone=options.site.timezone, tables=options.site.tables))
        settings = hashlib.sha256(repr((for_reading, self._source.herd)).encode()).hexdigest()[:16]
        before, self._seen = self._seen, {}
        for path in self._files():
            if (version := _version(path)) is None:
                continue
            was, since_s = before.get(path, (None, now_s))
            self._seen[path] = (version, since_s if was == version else now_s)
        for path, (version, since_s) in self._seen.items():
            name, refused = path.relative_to(self._folder).as_posix(), f"{version} refused with {settings}"
            settles = (now_s - since_s) / duration_s(self._source.settle)
            if settles >= 1 and ledger.cursor(name) not in (version, refused):
                self._take(ledger, path, name, version, refused, settles >= UNENDED_SETTLE_FACTOR)

    def _files(self) -> Iterator[Path]:
        data = self._ingest.store.root.resolve()
        for parent, folders, names in os.walk(self._folder):
            folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name) != data)
            for name in sorted(names):
                lower = name.lower()
                unfinished = lower.startswith((".", "~$")) or lower.endswith(_UNFINISHED_SUFFIXES)
                if not unfinished and fnmatch.fnmatchcase(lower, self._source.pattern.lower()):
                    yield Path(parent, name)

    def _take(
        self, ledger: Ledger, path: Path, name: str, version: str, refused: str, is_final: bool
    ) -> None:
        try:
            original = path.open("rb")
        except OSError as error:
            reason = f"{name}: cannot be read: {error.strerror}"
            # It is tried at every poll, since it may only be locked, and is reported at the first.
            if ledger.cursor(name) != (unreadable := f"{version} unreadable") and path.exists():
                log.error("%s", reason)
                self._ingest.dead_letter(reason, b"")
                ledger.set_cursor(name, unreadable)
            return
        with original:
            encoding = line_encoding(original.read(SNIFFED_BYTES))
            size = original.seek(0, os.SEEK_END)
            original.seek(max(0, size - 2))
            if encoding and not is_final and not original.read().rstrip(b"\0").endswith((b"\n", b"\r")):
                return
            original.seek(0)
            with ledger.download.open("wb") as copy:
                shutil.copyfileobj(original, copy)
        if _version(path) != version:
            return

        def write_new(batch: Path, is_new: IsNew) -> tuple[bool, str]:
            if encoding and size <= MAX_TRACKED_BYTES:
                # The name counts, since it can be the animal's id. The folder that the file is in does not.
                scope = os.fsencode(path.name) + b"\0"
                any_new = write_new_lines(ledger.download, batch, encoding, lambda line: is_new(scope + line))
                return any_new, version
            shutil.copyfile(ledger.download, batch)
            return True, version

        try:
            ledger.take(path.name, write_new, name)
        except InputError as error:
            reason = f"{name.removesuffix(path.name)}{error}"
            if encoding and ledger.cursor(name):
                reason += " (line numbers leave out any rows taken earlier)"
            log.error("%s", reason)
            report_bad_file(self._ingest, reason, ledger.download)
            ledger.set_cursor(name, refused)


def _version(path: Path) -> str | None:
    """None for what is empty, gone or no ordinary file."""
    try:
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns}" if status.st_size and path.is_file() else None
    except OSError:
        return None
