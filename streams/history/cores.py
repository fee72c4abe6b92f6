"""Where replays of the archive run: in this process, on this machine's cores, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.storage.commits import Stale
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.streams.progress import OnProgress, RowProgress

# Less than this is done before other processes would have started.
WORTH_SPREADING_ROWS = 30_000_000

Result = TypeVar("Result")
OnRows = Callable[[int], None]
# It must be a function of a module, or a partial of one, so that another process can find it.
Replay = Callable[[Snapshot, Stale, OnRows], Result]


def rows_in(snapshot: Snapshot, span: Stale) -> int:
    pieces = snapshot.archive_pieces(span.herd_id, span=Span(span.start_us, span.end_us))
    return sum(piece.group.rows for piece in pieces)


@dataclass(frozen=True)
class Cores:
    # Processes on this machine. None is one a core, for work that is large enough.
    jobs: int | None = 1
    # The address of a Dask scheduler, whose workers can reach the data directory.
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}")

    @contextmanager
    def running(
        self, snapshot: Snapshot, spans: Sequence[Stale], stage: str, on_progress: OnProgress
    ) -> Iterator["Running"]:
        rows = sum(rows_in(snapshot, span) for span in spans)
        with ExitStack() as stack:
            executor, count = self._start(rows, stack)
            yield Running(snapshot, executor, count, rows, RowProgress(on_progress, stage, rows))

    def _start(self, rows: int, stack: ExitStack) -> tuple[Executor | None, int]:
        if self.scheduler:
            try:
                from distributed import Client
            except ImportError:
                raise HerdstreamError(
                    "Dask needs the dask extra: in herdstream's folder, pip install '.[dask]'"
                ) from None
            try:
                client = stack.enter_context(Client(self.scheduler, timeout=10, set_as_default=False))
                client.wait_for_workers(1, timeout=60)
            except (OSError, ValueError) as error:
                raise HerdstreamError(f"cannot use the Dask scheduler at {self.scheduler}: {error}") from None
            return client.get_executor(pure=False), sum(client.nthreads().values())
        if self.jobs == 1 or (self.jobs is None and rows < WORTH_SPREADING_ROWS):
            return None, 1
        from joblib import cpu_count
        from joblib.externals.loky import ProcessPoolExecutor

        count = self.jobs or cpu_count()
        # loky's processes, unlike the standard library's, need no main guard in the user's script.
        pool = ProcessPoolExecutor(count, timeout=10, env={"OPENBLAS_NUM_THREADS": "1"})
        stack.callback(pool.shutdown, kill_workers=True)
        return pool, count


ONE_CORE = Cores()


@dataclass
class Running:
    snapshot: Snapshot
    executor: Executor | None
    count: int
    rows: int
    progress: RowProgress

    def share_of(self, span: Stale) -> int:
        """How many of the processes a span's size deserves."""
        return (
            max(1, round(self.count * rows_in(self.snapshot, span) / max(self.rows, 1)))
            if self.executor
            else 1
        )

    def start(self, replay: Replay[Result], span: Stale) -> Callable[[], Result]:
        """Begin a replay. Calling what this returns waits for its result, or in one process computes it."""
        if self.executor is None:
            return partial(replay, self.snapshot, span, self.progress.add)
        future = self.executor.submit(
            _elsewhere, replay, self.snapshot.store.address, self.snapshot.number, span
        )

        def wait() -> Result:
            found = future.result()
            self.progress.add(rows_in(self.snapshot, span))
            return found

        return wait


def _elsewhere(replay: Replay[Result], address: str, number: int, span: Stale) -> Result:
    store = Store(address, create=False)
    return replay(_snapshot(address, store.id, number, threading.get_ident()), span, lambda _: None)


@lru_cache(maxsize=16)
def _snapshot(address: str, store_id: str, number: int, thread: int) -> Snapshot:
    """A worker keeps its snapshot between tasks. Each thread has its own, since reading changes one."""
    return Snapshot(Store(address, create=False), number)
