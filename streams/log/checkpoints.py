"""A partition's hold on the store, and its last two checkpoints."""

import logging
import time
from typing import TypeVar

import crc32c
import msgspec

from herdstream.records.storage.checkpoint import load_state
from herdstream.records.storage.collars import Census
from herdstream.records.storage.commits import FORMAT, Commit, Position
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.files import unique_name
from herdstream.records.storage.store import Store, Superseded

log = logging.getLogger(__name__)

State = TypeVar("State")


class Checkpoints:
    def __init__(self, store: Store, partition: str, census: Census) -> None:
        """Repeat the partition's last position in a new commit, which shuts out whoever held it before."""
        self._store, self._partition = store, partition
        self.stored_at_s = time.time()
        self._start = Position(partition, 0, None)
        while True:
            self._position = census.positions.get(partition, self._start)
            try:
                self._last_commit = store.append(
                    Commit(FORMAT, position=self._position), census.number, self._is_mine
                )
                break
            except Superseded:
                census = census.refreshed()
        # The newest position whose checkpoint is known to be whole.
        self._sound = self._position

    def _is_mine(self, commit: Commit) -> bool:
        return commit.position is not None and commit.position.partition == self._partition

    @property
    def stored_offset(self) -> int:
        return self._position.offset

    @property
    def needed_offset(self) -> int:
        return min(self._sound.offset, (self._position.before or self._start).offset)

    def restore(self, kind: type[State]) -> tuple[int, State | None]:
        """The offset to read from, and the state there: the last checkpoint, the one before, or none."""
        for position in (self._position, self._position.before or self._start, self._start):
            self._sound = position
            if not (path := position.checkpoint):
                break
            try:
                data = self._store.blobs.read(path)
                if crc32c.crc32c(data) != position.checksum:
                    raise ValueError("its checksum is wrong")
                return position.offset, load_state(data, kind)
            except (FileNotFoundError, ValueError, msgspec.DecodeError) as error:
                log.error(
                    "%s cannot be used (%s). The state is rebuilt from earlier in the log.", path, error
                )
        return 0, None

    def save(self, draft: Draft, commit: Commit, offset: int, state: bytes) -> None:
        """Commit the rows, the state and the offset together."""
        if offset <= self.stored_offset:
            return
        path = f"checkpoints/{unique_name()}.msgpack"
        before = msgspec.structs.replace(self._sound, before=None)
        commit.position = position = Position(self._partition, offset, path, crc32c.crc32c(state), before)
        try:
            self._store.blobs.replace(path, state)
            draft.write()
        except OSError:
            # On a full disk, what has been written so far would only take the room that the next try needs.
            draft.discard()
            self._store.blobs.delete(path)
            raise
        try:
            self._last_commit = draft.commit(commit, self._last_commit, self._is_mine)
        except Superseded:
            self._store.blobs.delete(path)
            raise
        old, self._position, self._sound, self.stored_at_s = self._position, position, position, time.time()
        for each in (old, old.before):
            if each and each.checkpoint and each.checkpoint != before.checkpoint:
                self._store.blobs.delete(each.checkpoint)
