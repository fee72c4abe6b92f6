"""Fetches the site's sources on their schedules, each in a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from herdstream.records.errors import HerdstreamError
from herdstream.records.site.sources import FetchSource, duration_s
from herdstream.streams.fetching.job import Job, Tasks
from herdstream.streams.history.service_import import Stopped, check_running
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.remote import RemoteFailure

log = logging.getLogger(__name__)

SITE_CHECK_S = 0.5
FIRST_RETRY_S = 60.0
LONGEST_RETRY_S = 3600.0
LONGEST_RETRY_AFTER_S = 86400.0
# A thread that waits on a vendor is left behind. It stops before it imports anything.
SHUTDOWN_WAIT_S = 1.0


@dataclass
class _Schedule:
    due_s: float = float("-inf")
    retry_s: float = 0.0
    failure: str | None = None


class Fetcher:
    """One source."""

    def __init__(
        self,
        name: str,
        source: FetchSource,
        site_folder: Path,
        ingest: Ingest,
        clock_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self._name, self._source, self._clock_s = name, source, clock_s
        self._job = Job(ingest, site_folder, source.herd, clock_s)
        self._schedules: dict[str, _Schedule] = {}
        self._tasks: Tasks = {}
        self.stopping = self._job.stopping

    def run(self) -> None:
        with suppress(Stopped):
            while not self.stopping.wait(min(self.run_due(), LONGEST_RETRY_S)):
                pass

    def run_due(self) -> float:
        """Do what is due, and return the seconds until more is."""
        self._attempt("", self._list_tasks)
        for label, task in self._tasks.items():
            self._attempt(label, task)
        return max(0.0, min(self._schedules[label].due_s for label in ("", *self._tasks)) - self._clock_s())

    def _list_tasks(self) -> None:
        """Done afresh at each interval, since key files come and go. A task that stays keeps what it knows."""
        kind = import_module(f"{__package__}.{self._source.__struct_config__.tag}")
        listed: Tasks = kind.tasks(self._source, self._job)
        self._tasks = {label: self._tasks.get(label, task) for label, task in listed.items()}

    def _attempt(self, label: str, task: Callable[[], None]) -> None:
        check_running(self.stopping)
        schedule = self._schedules.setdefault(label, _Schedule())
        if self._clock_s() < schedule.due_s:
            return
        every_s = duration_s(self._source.every)
        place = f"sources.{self._name}, {label}".removesuffix(", ")
        try:
            task()
        except Stopped:
            raise
        except Exception as error:
            retry_s = min(max(2 * schedule.retry_s, min(every_s, FIRST_RETRY_S)), LONGEST_RETRY_S)
            asked_s = (
                min(error.retry_after_s, LONGEST_RETRY_AFTER_S) if isinstance(error, RemoteFailure) else 0
            )
            if str(error) != schedule.failure:
                expected = isinstance(error, HerdstreamError | OSError)
                log.error("%s: %s. It will be tried again.", place, error, exc_info=not expected)
            self._schedules[label] = _Schedule(self._clock_s() + max(retry_s, asked_s), retry_s, str(error))
        else:
            if schedule.failure is not None:
                log.info("%s works again.", place)
            self._schedules[label] = _Schedule(self._clock_s() + every_s)


def _follow_site(ingest: Ingest, closing: threading.Event) -> None:
    running: dict[tuple[str, str, Path], tuple[Fetcher, threading.Thread]] = {}
    while not closing.is_set():
        site = ingest.options.site
        wanted = {(name, repr(source), site.folder): source for name, source in site.sources.items()}
        for key in running.keys() - wanted.keys():
            running.pop(key)[0].stopping.set()
        for key in wanted.keys() - running.keys():
            fetcher = Fetcher(key[0], wanted[key], site.folder, ingest)
            running[key] = fetcher, threading.Thread(target=fetcher.run, name=f"fetch-{key[0]}", daemon=True)
            running[key][1].start()
        closing.wait(SITE_CHECK_S)
    for fetcher, _ in running.values():
        fetcher.stopping.set()
    deadline_s = time.monotonic() + SHUTDOWN_WAIT_S
    for _, thread in running.values():
        thread.join(max(0.0, deadline_s - time.monotonic()))


@contextmanager
def running_fetchers(ingest: Ingest) -> Iterator[None]:
    closing = threading.Event()
    follower = threading.Thread(target=_follow_site, args=(ingest, closing), name="fetchers")
    follower.start()
    try:
        yield
    finally:
        closing.set()
        follower.join()
