"""Works off the backlog: once, for a command, or beside the live path, where it also compacts the store."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout

from herdstream.records.errors import HerdstreamError
from herdstream.records.site.settings import Retention
from herdstream.records.storage.commits import merge_spans
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store, Superseded
from herdstream.streams.backoff import Backoff
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.cores import ONE_CORE, Cores
from herdstream.streams.history.recompute import Recomputation
from herdstream.streams.history.replay import affected_spans
from herdstream.streams.live.loading import Published
from herdstream.streams.live.staleness import DriftWatch
from herdstream.streams.progress import OnProgress
from herdstream.streams.upkeep.compaction import compact, delete_orphans

log = logging.getLogger(__name__)

POLL_S = 0.25
# It rests this many times as long as it worked, which leaves most of a core to the live path.
REST_RATIO = 3
MAX_REST_S = 30.0
COMPACT_AFTER_COMMITS, COMPACT_AFTER_S = 400, 3600
SWEEP_AFTER_S = 86_400


class _Stopping(BaseException):
    pass


@contextlib.contextmanager
def sole_rewriter(store: Store, on_progress: OnProgress) -> Iterator[None]:
    """One process recomputes or compacts at a time. Across machines that is only waste, which commits catch."""
    lock = FileLock(store.root / "recompute.lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=POLL_S)
        except Timeout:
            on_progress("Waiting for another process that is recomputing", 0.0)
    try:
        yield
    finally:
        lock.release()


def catch_up(store: Store, backlog: Backlog, on_progress: OnProgress, cores: Cores = ONE_CORE) -> None:
    """Recompute everything that waits. One herd's failure holds up no other."""
    while backlog.refresh():
        # It starts again if another machine compacts the store meanwhile.
        with sole_rewriter(store, on_progress), contextlib.suppress(Superseded):
            _recompute_marked(store, backlog, on_progress, cores)
            return


def _recompute_marked(store: Store, backlog: Backlog, on_progress: OnProgress, cores: Cores) -> None:
    marks = [mark for _, mark in backlog.refresh()]
    snapshot = Snapshot(store, backlog.read_until)
    spans = affected_spans(snapshot, marks)
    reclassify = defaultdict(list)
    for each_span in merge_spans((mark for mark in marks if mark.reclassify), 0):
        reclassify[each_span.herd_id].append(Span(each_span.start_us, each_span.end_us))
    published, failures = Published.of(Registry(store)), []
    with cores.running(snapshot, spans, "Processing", on_progress) as running:
        started = [Recomputation(running, span, reclassify[span.herd_id], published) for span in spans]
        # A herd's estimates rest on all its hours, so they wait for its last span.
        last_of_herd = {each.span.herd_id: each for each in started}
        number = snapshot.number
        for each in started:
            herd_id = each.span.herd_id
            try:
                number = each.commit(number, with_estimates=each is last_of_herd[herd_id])
            except Superseded:
                raise
            except Exception as error:
                if not isinstance(error, HerdstreamError | OSError):
                    log.exception("Recomputing herd %r failed.", herd_id)
                failures.append(
                    f"cannot compute results for herd {herd_id!r}, whose data are archived: {error}"
                )
    if failures:
        raise HerdstreamError(failures[0])
    on_progress("Processing", 1.0)


class Tidier:
    """Compacts the store and sweeps it, each when it is due."""

    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        self._compacted_until, self._compacted_at_s = max(store.summary_numbers(), default=0), now_s
        # The first compaction sweeps too, or a service that is restarted every day never would.
        self._swept_at_s = now_s - SWEEP_AFTER_S

    def tidy(self, head: int, retention: Retention, on_progress: OnProgress, now_s: float) -> None:
        commits, waited_s = head - self._compacted_until, now_s - self._compacted_at_s
        if commits >= COMPACT_AFTER_COMMITS or (commits and waited_s >= COMPACT_AFTER_S):
            with sole_rewriter(self._store, on_progress):
                compact(self._store, retention, on_progress, now_s)
                if now_s - self._swept_at_s >= SWEEP_AFTER_S:
                    delete_orphans(self._store, now_s)
                    self._swept_at_s = now_s
            self._compacted_until, self._compacted_at_s = max(self._store.summary_numbers()), now_s


class Reviser:
    def __init__(self, store: Store, retention: Callable[[], Retention]) -> None:
        self._store, self._retention = store, retention
        self._backlog, self._tidier = Backlog(store), Tidier(store, time.time())
        self._drift = DriftWatch(store)
        # Results rest on everything that was archived up to this commit.
        self.done_until = 0
        self.waiting = 0
        self.failure: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="reviser")
        self._thread.start()

    def _run(self) -> None:
        rest_s, backoff = 0.0, Backoff(first_s=2.0, longest_s=60.0)
        while not self._stopping.wait(max(rest_s, POLL_S)):
            started_s = time.monotonic()
            try:
                if marks := self._backlog.refresh():
                    self.waiting = len(marks)
                    catch_up(self._store, self._backlog, self._check_stopping)
                    marks = self._backlog.refresh()
                waiting = [number for number, _ in marks]
                self.done_until, self.failure = min(waiting, default=self._backlog.read_until + 1) - 1, None
                self.waiting = len(waiting)
                self._tidier.tidy(
                    self._backlog.read_until, self._retention(), self._check_stopping, time.time()
                )
                self._drift.check_if_due(time.time())
                rest_s = min(REST_RATIO * (time.monotonic() - started_s), MAX_REST_S)
            except _Stopping:
                return
            except Exception as error:
                is_foreseen = isinstance(error, HerdstreamError | OSError)
                log.error("%s. It will be tried again.", error, exc_info=not is_foreseen)
                self.failure, rest_s = str(error), backoff.next_s(time.monotonic())

    def _check_stopping(self, stage: str, share: float) -> None:
        if self._stopping.is_set():
            raise _Stopping

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
