"""Works off the backlog: once, for a command, or beside the live path for as long as a service runs."""

import logging
import threading
import time

from filelock import FileLock, Timeout

from herdstream.records.errors import HerdstreamError
from herdstream.records.snapshot import Snapshot, Span
from herdstream.records.store import Store, merge_spans
from herdstream.streams.backlog import Backlog
from herdstream.streams.progress import OnProgress, RowProgress
from herdstream.streams.recompute import affected_spans, recompute

log = logging.getLogger(__name__)

POLL_S = 0.25
RETRY_S = 60.0
# It rests this many times as long as it worked, which leaves most of a core to the live path.
REST_RATIO = 3
MAX_REST_S = 30.0


class _Stopping(BaseException):
    pass


def catch_up(store: Store, backlog: Backlog, on_progress: OnProgress) -> None:
    """Recompute everything that waits. One process does so at a time, and one herd's failure holds up no other."""
    lock = FileLock(store.root / "recompute.lock")
    while backlog.refresh():
        try:
            with lock.acquire(timeout=POLL_S):
                return _recompute_marked(store, backlog, on_progress)
        except Timeout:
            on_progress("Waiting for another process that is recomputing", 0.0)
    return None


def _recompute_marked(store: Store, backlog: Backlog, on_progress: OnProgress) -> None:
    marks = [mark for _, mark in backlog.refresh()]
    snapshot = Snapshot(store, backlog.read_until)
    spans = affected_spans(snapshot, marks)
    reclassify = merge_spans((mark for mark in marks if mark.reclassify), 0)
    rows = sum(
        piece.group.rows
        for span in spans
        for piece in snapshot.archive_pieces(span.herd_id, span=Span(span.start_us, span.end_us))
    )
    progress = RowProgress(on_progress, "Processing", rows)
    failures = []
    for place, span in enumerate(spans):
        anew = [Span(each.start_us, each.end_us) for each in reclassify if each.herd_id == span.herd_id]
        # A herd's estimates rest on all its hours, so they wait for its last span.
        is_last = place + 1 == len(spans) or spans[place + 1].herd_id != span.herd_id
        try:
            recompute(snapshot, span, anew, progress.add, with_estimates=is_last)
        except Exception as error:
            if not isinstance(error, HerdstreamError | OSError):
                log.exception("Recomputing herd %r failed.", span.herd_id)
            failures.append(
                f"cannot compute results for herd {span.herd_id!r}, whose data are archived: {error}"
            )
    if failures:
        raise HerdstreamError(failures[0])
    on_progress("Processing", 1.0)


class Reviser:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._backlog = Backlog(store)
        # Results rest on everything that was archived up to this commit.
        self.done_until = 0
        self.failure: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="reviser")
        self._thread.start()

    def _run(self) -> None:
        rest_s = 0.0
        while not self._stopping.wait(max(rest_s, POLL_S)):
            started_s = time.monotonic()
            try:
                catch_up(self._store, self._backlog, self._check_stopping)
                waiting = [number for number, _ in self._backlog.refresh()]
                self.done_until, self.failure = min(waiting, default=self._backlog.read_until + 1) - 1, None
                rest_s = min(REST_RATIO * (time.monotonic() - started_s), MAX_REST_S)
            except _Stopping:
                return
            except Exception as error:
                log.error(
                    "%s. It will be tried again.", error, exc_info=not isinstance(error, HerdstreamError)
                )
                self.failure, rest_s = str(error), RETRY_S

    def _check_stopping(self, stage: str, share: float) -> None:
        if self._stopping.is_set():
            raise _Stopping

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
