"""A draft for whole files, whose rows are sorted, encoded and stored while the next ones are read."""

import contextlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pyarrow as pa

from herdstream.records.storage import draft
from herdstream.records.storage.commits import DataFile
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.store import Store

# Writing takes about twice as long as reading, so more would only hold memory.
MAX_WRITERS = 2


class BulkDraft(Draft):
    """Each spill is a draft of its own, written on a thread. Their files keep the order of their rows."""

    def __init__(self, store: Store, cores: int) -> None:
        super().__init__(store)
        self._writers = MAX_WRITERS if cores > 1 else 0
        self._filling = Draft(store, sort_by_time=True)
        # Each with the number of files that it began with.
        self._writing: deque[tuple[Future[list[DataFile]], Draft, int]] = deque()

    def add(self, name: str, herd_id: str, table: pa.Table) -> None:
        self._filling.add(name, herd_id, table)

    def spill(self) -> None:
        if self._filling.held_values > draft.SPILL_VALUES:
            self._start_writing()
            self._collect(leave=self._writers)

    def write(self) -> list[DataFile]:
        self._start_writing()
        self._collect(leave=0)
        return self.files

    def discard(self) -> None:
        while self._writing:
            with contextlib.suppress(Exception):
                self._collect(leave=0)
        super().discard()

    def _start_writing(self) -> None:
        full, self._filling = self._filling, Draft(self._store, sort_by_time=True)
        # It chooses the size of its row groups by the files before it.
        full.files = self.files.copy()
        thread = ThreadPoolExecutor(1, "archive")
        self._writing.append((thread.submit(full.write), full, len(self.files)))
        thread.shutdown(wait=False)

    def _collect(self, leave: int) -> None:
        """What a failed spill has written is kept on the list too, to be discarded."""
        while len(self._writing) > leave:
            wait([self._writing[0][0]])
            written, full, earlier = self._writing.popleft()
            self.files += full.files[earlier:]
            written.result()
