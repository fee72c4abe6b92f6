"""Fetches the site's sources on their schedules, each in a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from herdstream.records.errors import HerdstreamError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.sources import (
    FetchSource,
    FolderSource,
    MovebankSource,
    VectronicSource,
    duration_s,
)
from herdstream.streams.fetching.download import FetchFailed, secret
from herdstream.streams.fetching.folder import FolderWatch
from herdstream.streams.fetching.ledger import Ledger, open_ledger
from herdstream.streams.fetching.movebank import fetch_events
from herdstream.streams.fetching.vectronic import fetch_positions, find_key_files, read_key_file
from herdstream.streams.history.service_import import Stopped, check_running
from herdstream.streams.intake.ingest import Ingest

log = logging.getLogger(__name__)

SITE_CHECK_S = 0.5
FIRST_RETRY_S = 60.0
LONGEST_RETRY_S = 3600.0
LONGEST_RETRY_AFTER_S = 86400.0
# A thread that waits on a vendor is left behind. It stops before it imports anything.
SHUTDOWN_WAIT_S = 1.0

Task = Callable[[], None]


@dataclass
class _Schedule:
    due_s: float = float("-inf")
    retry_s: float = 0.0
    failure: str | None = None


class Fetcher:
    """One source. Each of its sensors or collars has its own schedule, so that one bad key stops no other."""

    def __init__(self, name: str, source: FetchSource, site_folder: Path, ingest: Ingest) -> None:
        self._name, self._source, self._site_folder, self._ingest = name, source, site_folder, ingest
        self._schedules: dict[str, _Schedule] = {}
        self._tasks: dict[str, Task] = {}
        self._watch: FolderWatch | None = None
        self.stopping = threading.Event()

    def run(self) -> None:
        with suppress(Stopped):
            while not self.stopping.wait(min(self.run_due(time.monotonic), LONGEST_RETRY_S)):
                pass

    def run_due(self, clock_s: Callable[[], float]) -> float:
        """Do what is due, and return the seconds until more is."""
        self._attempt("", partial(self._list_tasks, clock_s), clock_s)
        for label, task in self._tasks.items():
            self._attempt(label, task, clock_s)
        return max(0.0, min(self._schedules[label].due_s for label in ("", *self._tasks)) - clock_s())

    def _attempt(self, label: str, task: Task, clock_s: Callable[[], float]) -> None:
        check_running(self.stopping)
        schedule = self._schedules.setdefault(label, _Schedule())
        if clock_s() < schedule.due_s:
            return
        every_s = duration_s(self._source.every)
        place = f"sources.{self._name}{label}"
        try:
            task()
        except Stopped:
            raise
        except Exception as error:
            retry_s = min(max(2 * schedule.retry_s, min(every_s, FIRST_RETRY_S)), LONGEST_RETRY_S)
            asked_s = min(error.retry_after_s, LONGEST_RETRY_AFTER_S) if isinstance(error, FetchFailed) else 0
            if str(error) != schedule.failure:
                expected = isinstance(error, HerdstreamError | OSError)
                log.error("%s: %s. It will be tried again.", place, error, exc_info=not expected)
            self._schedules[label] = _Schedule(clock_s() + max(retry_s, asked_s), retry_s, str(error))
        else:
            if schedule.failure is not None:
                log.info("%s works again.", place)
            self._schedules[label] = _Schedule(clock_s() + every_s)

    def _list_tasks(self, clock_s: Callable[[], float]) -> None:
        """Done afresh at each interval, since key files come and go."""
        match source := self._source:
            case FolderSource():
                self._watch = self._watch or FolderWatch(
                    source, self._site_folder / source.path, self._ingest
                )
                self._tasks = {f", {source.path}": partial(self._poll, self._watch, clock_s)}
            case MovebankSource():
                self._tasks = {
                    f", {each}": partial(self._fetch_sensor, source, each) for each in source.sensors
                }
            case VectronicSource():
                self._tasks = {
                    f", collar {each}": partial(self._fetch_named_collar, source, each)
                    for each in source.key_env
                }
                for path in find_key_files(self._site_folder / source.key_files) if source.key_files else []:
                    self._tasks[f", {path}"] = partial(self._fetch_filed_collar, source, path)

    def _poll(self, watch: FolderWatch, clock_s: Callable[[], float]) -> None:
        with self._ledger(watch.ledger_name) as ledger:
            watch.poll(ledger, clock_s())

    def _fetch_sensor(self, source: MovebankSource, sensor: str) -> None:
        with self._ledger(f"movebank-{source.study_id}-{sensor}") as ledger:
            fetch_events(source, sensor, ledger, self.stopping)

    def _fetch_named_collar(self, source: VectronicSource, collar: str) -> None:
        self._fetch_collar(source, int(collar), secret(source.key_env[collar], f"key_env.{collar}"))

    def _fetch_filed_collar(self, source: VectronicSource, key_file: Path) -> None:
        self._fetch_collar(source, *read_key_file(key_file))

    def _fetch_collar(self, source: VectronicSource, collar_id: int, key: str) -> None:
        with self._ledger(f"vectronic-{collar_id}") as ledger:
            fetch_positions(source, collar_id, key, ledger, self.stopping)

    def _ledger(self, name: str) -> AbstractContextManager[Ledger]:
        options = self._ingest.options
        if not isinstance(self._source, FolderSource):
            # The service's options describe the user's own tables. Both vendors' times are in UTC.
            options = ReadOptions(options.site, timezone="UTC", herd=options.herd, species=options.species)
        options = replace(options, herd=self._source.herd or options.herd)
        return open_ledger(self._ingest.store, name, options, self.stopping)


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
