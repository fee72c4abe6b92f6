"""Copying a data directory as of one commit, which is safe while a service writes to it."""

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import crc32c

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.storage.blobs import Blobs, Folder
from herdstream.records.storage.commits import Position
from herdstream.records.storage.files import write_whole
from herdstream.records.storage.registry import Registry, active_path
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import IDENTITY_PATH, Store, commit_path, open_blobs, summary_path
from herdstream.streams.incidents.database import FILE_NAME as INCIDENTS_FILE
from herdstream.streams.incidents.database import mark_as_copy
from herdstream.streams.progress import OnProgress, RowProgress

# The web process's own files, which a bucket does not hold. The order matters: a cursor must not be newer
# than the data, nor the log than the checkpoint.
LOCAL_FILES = ("sources/**/*", "mqtt.json", "web.sqlite", INCIDENTS_FILE, "log.sqlite")
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
# Present while a copy is under way, so that the same command may finish one that was cut off.
UNFINISHED = "unfinished-copy"
ATTEMPTS = 20


def copy_store(source: Store, address: str, on_progress: OnProgress) -> int:
    """Copy to a new folder or bucket, which opens only once it is whole. Returns the files copied."""
    target = open_blobs(address)
    _prepare(source, target, address)
    with tempfile.TemporaryDirectory() as folder:
        local = dict(_local_files(source, Path(folder)))
        snapshot, copied = _copy_checkpoints(source, target)
        # A version is whole before it is made active, so which one is active is read before they are listed.
        active = {kind: source.blobs.read(active_path(kind)) for kind in Registry(source).active()}
        paths = [
            *(path for path in snapshot.paths() if not path.startswith("checkpoints/")),
            *(
                path
                for each in ("rosters", "models")
                for path in source.blobs.modified_s(each)
                if path.endswith((".json", ".npz"))
            ),
            *map(commit_path, range(max(snapshot.summary.number, 1), snapshot.number + 1)),
            *[summary_path(snapshot.summary.number)] * bool(snapshot.summary.number),
        ]
        progress = RowProgress(on_progress, "Copying", len(paths))
        for path in paths:
            target.replace(path, source.blobs.read(path))
            progress.add(1)
        for kind, publications in active.items():
            target.replace(active_path(kind), publications)
        for path in source.blobs.modified_s("labels"):
            # A user may have removed it just now.
            with contextlib.suppress(FileNotFoundError):
                if path.endswith(".json"):
                    target.replace(path, source.blobs.read(path))
                    copied += 1
        for name, copy in local.items():
            target.replace(name, copy.read_bytes())
    target.create(IDENTITY_PATH, source.blobs.read(IDENTITY_PATH))
    target.delete(UNFINISHED)
    return copied + len(paths) + len(local)


def take_up_local_files(store: Store) -> None:
    """After a restore into a bucket, bring the web process's own files to this machine."""
    if not store.is_folder:
        for name in _local_names_in(store.blobs):
            write_whole(store.root / name, store.blobs.read(name), replace=True)
            for suffix in _SQLITE_SIDE_FILES:
                (store.root / (name + suffix)).unlink(missing_ok=True)
            store.blobs.delete(name)


def _local_names_in(blobs: Blobs) -> list[str]:
    return [*blobs.modified_s("sources"), *(name for name in LOCAL_FILES[1:] if blobs.exists(name))]


def _prepare(source: Store, target: Blobs, address: str) -> None:
    if isinstance(target, Folder):
        if source.is_folder and Path(address).resolve().is_relative_to(source.root.resolve()):
            raise InputError(f"{address} lies inside the data directory: choose another place")
        Path(address).mkdir(mode=0o700, parents=True, exist_ok=True)
    present = target.modified_s("")
    if present and (IDENTITY_PATH in present or UNFINISHED not in present):
        raise InputError(f"{address} is not empty, and nothing is ever overwritten: choose a new place")
    for path in present.keys() - {UNFINISHED}:
        target.delete(path)
    target.replace(UNFINISHED, b"")


def _local_files(source: Store, folder: Path) -> Iterator[tuple[str, Path]]:
    """Copies of the web process's files, by name. SQLite makes its own, so that they are whole."""
    if not source.is_folder:
        # A backup in a bucket holds them itself.
        for name in _local_names_in(source.blobs):
            write_whole(folder / name, source.blobs.read(name))
            yield name, folder / name
        if any(folder.iterdir()):
            return
    for pattern in LOCAL_FILES:
        for path in sorted(source.root.glob(pattern)):
            if not path.is_file() or path.name.startswith(".") or path.name.endswith(_SQLITE_SIDE_FILES):
                continue
            name = path.relative_to(source.root).as_posix()
            copy = folder / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".sqlite":
                with (
                    contextlib.closing(sqlite3.connect(path)) as live,
                    contextlib.closing(sqlite3.connect(copy)) as still,
                ):
                    live.backup(still)
                    if name == INCIDENTS_FILE:
                        mark_as_copy(still)
            else:
                copy.write_bytes(path.read_bytes())
            yield name, copy


def _copy_checkpoints(source: Store, target: Blobs) -> tuple[Snapshot, int]:
    """They come first, and from the newest snapshot whose own are all there, since a service soon replaces them."""
    copied: set[str] = set()
    for _ in range(ATTEMPTS):
        snapshot = Snapshot(source)
        lacking = [
            each
            for each in snapshot.census.positions.values()
            if not _copy_checkpoint(source, target, each, copied)
        ]
        now = Snapshot(source).census.positions if lacking else {}
        # One that is lacking although its partition has not moved on is damaged, and is no better in the source.
        if all(now[each.partition] == each for each in lacking):
            return snapshot, len(copied)
    raise HerdstreamError(
        "the service replaces its checkpoints faster than they can be copied: try a faster disk"
    )


def _copy_checkpoint(source: Store, target: Blobs, position: Position, copied: set[str]) -> bool:
    """Returns whether the position's own checkpoint is now in the copy, if it has one."""
    for each in (position, position.before):
        if each and each.checkpoint and each.checkpoint not in copied:
            with contextlib.suppress(FileNotFoundError):
                data = source.blobs.read(each.checkpoint)
                if crc32c.crc32c(data) == each.checksum:
                    target.replace(each.checkpoint, data)
                    copied.add(each.checkpoint)
    return position.checkpoint is None or position.checkpoint in copied
