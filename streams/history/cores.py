"""Where replays of the archive run: on threads of this process, in other processes, or on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.observations import SCHEMAS
from herdstream.records.storage.commits import Stale
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.streams.bulk import usable_cores
from herdstream.streams.progress import OnProgress, RowProgress

# Less than this is done before other processes would have started.
WORTH_SPREADING_ROWS = 30_000_000
# Threads start at once, but gain only on acceleration, whose kernels release the GIL for long stretches.
WORTH_THREADS_SAMPLES, WORTH_THREADS_SHARE = 2_000_000, 0.8
# Each holds a slice and an engine in memory, and more would mostly wait for the GIL.
MAX_THREADS = 4
_PROGRESS_EVERY_S = 0.1

Result = TypeVar("Result")
OnRows = Callable[[int], None]
# It must be a function of a module, or a partial of one, so that another process can find it.
Replay = Callable[[Snapshot, Stale, OnRows], Result]


def rows_in(snapshot: Snapshot, span: Stale, kinds: Collection[str] = SCHEMAS) -> int:
    pieces = snapshot.archive_pieces(span.herd_id, kinds, Span(span.start_us, span.end_us))
    return sum(piece.group.rows for piece in pieces)


@dataclass(frozen=True)
class Cores:
    # Processes on this machine. None is one a core, for work that is large enough.
    jobs: int | None = 1
    # The address of a Dask scheduler, whose workers can reach the data directory.
    scheduler: str | None = None
    # At most so many, where the work stays in this process.
    threads: int = MAX_THREADS

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}")

    @contextmanager
    def running(
        self, snapshot: Snapshot, spans: Sequence[Stale], stage: str, on_progress: OnProgress
    ) -> Iterator["Running"]:
        rows = sum(rows_in(snapshot, span) for span in spans)
        samples = sum(rows_in(snapshot, span, ["samples"]) for span in spans)
        running = Running(snapshot, rows, RowProgress(on_progress, stage, rows))
        threads = min(self.threads, usable_cores())
        with ExitStack() as stack:
            if self.scheduler:
                running.spread_over(*_dask_workers(self.scheduler, stack))
            elif self.jobs != 1 and (self.jobs or rows >= WORTH_SPREADING_ROWS):
                running.spread_over(*_processes(self.jobs, stack))
            elif threads > 1 and samples >= max(WORTH_THREADS_SAMPLES, WORTH_THREADS_SHARE * rows):
                running.spread_over(_threads(threads, stack), threads)
            stack.callback(running.over.set)
            yield running


ONE_CORE = Cores(threads=1)


def _dask_workers(scheduler: str, stack: ExitStack) -> tuple[Executor, int]:
    try:
        from distributed import Client
    except ImportError:
        raise HerdstreamError(
            "Dask needs the dask extra: in herdstream's folder, pip install '.[dask]'"
        ) from None
    try:
        client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise HerdstreamError(f"cannot use the Dask scheduler at {scheduler}: {error}") from None
    return client.get_executor(pure=False), sum(client.nthreads().values())


def _processes(jobs: int | None, stack: ExitStack) -> tuple[Executor, int]:
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    count = jobs or cpu_count()
    # loky's processes, unlike the standard library's, need no main guard in the user's script.
    pool = ProcessPoolExecutor(count, timeout=10, env={"OPENBLAS_NUM_THREADS": "1"})
    stack.callback(pool.shutdown, kill_workers=True)
    return pool, count


def _threads(count: int, stack: ExitStack) -> Executor:
    from threadpoolctl import threadpool_limits

    stack.enter_context(threadpool_limits(1, "blas"))
    pool = ThreadPoolExecutor(count, "replay")
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool


class Running:
    def __init__(self, snapshot: Snapshot, rows: int, progress: RowProgress) -> None:
        self.snapshot, self._rows, self._progress = snapshot, rows, progress
        # Threads cannot be killed, so they look at this after each slice.
        self.over = threading.Event()
        self._executor: Executor | None = None
        self._count = 1
        self._of_thread = threading.local()
        self._unreported_rows: deque[int] = deque()

    def spread_over(self, executor: Executor, count: int) -> None:
        self._executor, self._count = executor, count

    def share_of(self, span: Stale) -> int:
        """How many of the threads or processes a span's size deserves."""
        return max(1, round(self._count * rows_in(self.snapshot, span) / max(self._rows, 1)))

    def start(self, replay: Replay[Result], span: Stale) -> Callable[[], Result]:
        """Begin a replay. Calling what this returns waits for its result, or on one core computes it."""
        if self._executor is None:
            return partial(replay, self.snapshot, span, self._progress.add)
        if isinstance(self._executor, ThreadPoolExecutor):
            return partial(self._result, self._executor.submit(self._on_thread, replay, span), 0)
        future = self._executor.submit(
            _elsewhere, replay, self.snapshot.store.address, self.snapshot.number, span
        )
        return partial(self._result, future, rows_in(self.snapshot, span))

    def _on_thread(self, replay: Replay[Result], span: Stale) -> Result:
        def on_rows(rows: int) -> None:
            if self.over.is_set():
                raise CancelledError
            self._unreported_rows.append(rows)

        if not hasattr(self._of_thread, "snapshot"):
            self._of_thread.snapshot = Snapshot(self.snapshot.store, self.snapshot.number)
        return replay(self._of_thread.snapshot, span, on_rows)

    def _result(self, future: Future[Result], rows_at_end: int) -> Result:
        """Progress is reported from the caller's own thread."""
        while wait([future], _PROGRESS_EVERY_S).not_done:
            while self._unreported_rows:
                self._progress.add(self._unreported_rows.popleft())
        self._progress.add(rows_at_end)
        return future.result()


def _elsewhere(replay: Replay[Result], address: str, number: int, span: Stale) -> Result:
    store = Store(address, create=False)
    return replay(_snapshot(address, store.id, number, threading.get_ident()), span, lambda _: None)


@lru_cache(maxsize=16)
def _snapshot(address: str, store_id: str, number: int, thread: int) -> Snapshot:
    """A worker keeps its snapshot between tasks. Each thread has its own, since reading changes one."""
    return Snapshot(Store(address, create=False), number)
