"""The service's work on incidents: it follows the store, and keeps a thread for each recipient that is owed."""

import logging
import threading
import time
from collections.abc import Callable

from filelock import FileLock, Timeout

from herdstream.records.errors import HerdstreamError
from herdstream.records.site.settings import Site
from herdstream.records.storage.store import Store
from herdstream.streams.backoff import Backoff
from herdstream.streams.incidents.courier import deliver_next, recipients_due
from herdstream.streams.incidents.database import Damaged, Database
from herdstream.streams.incidents.following import Follower
from herdstream.streams.incidents.health import health_of
from herdstream.streams.incidents.ledger import Ledger
from herdstream.streams.incidents.sending import mistake_in
from herdstream.streams.log.interface import now_us

log = logging.getLogger(__name__)

# A bucket charges for each look.
POLL_S, BUCKET_POLL_S = 0.25, 1.0
PRUNE_EVERY_S, CHECK_EVERY_S = 3600.0, 60.0
# A send that outlasts this at a stop is made again at the next start.
STOP_WAIT_S = 5.0


class _Stopping(BaseException):
    pass


def open_records(store: Store) -> None:
    """Call this before anything can raise an alert. What is older than new or restored records is not sent."""
    ledger = Ledger(store, Site)
    try:
        with ledger.changing():
            pass
    except Damaged as error:
        _set_aside(ledger.database, error)
        open_records(store)


def _set_aside(database: Database, error: Damaged) -> None:
    kept = database.path.replace(database.path.with_suffix(".damaged"))
    log.error(
        "%s. It is now %s. Incidents are made again from the alerts, and nobody is told again.",
        error,
        kept.name,
    )


class Desk:
    def __init__(self, store: Store, site: Callable[[], Site], clock_us: Callable[[], int] = now_us) -> None:
        self.ledger = Ledger(store, site, clock_us)
        self._follower = Follower(store, self.ledger)
        # With Kafka, nothing else keeps a second service from the same folder.
        self._sole = FileLock(store.root / "incidents.lock", thread_local=False)
        self._poll_s = POLL_S if store.is_folder else BUCKET_POLL_S
        self._planned_for: Site | None = None
        self._pruned_s = self._checked_s = -float("inf")
        self._failure: str | None = None
        self.mistakes: dict[str, str] = {}
        self._couriers: dict[str, threading.Thread] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="incidents")
        self._thread.start()

    def _run(self) -> None:
        rest_s, backoff = 0.0, Backoff(first_s=1.0, longest_s=10.0)
        while not self._stopping.wait(rest_s):
            try:
                if not self._sole.is_locked:
                    self._sole.acquire(blocking=False)
                self._work()
                self._failure, rest_s = None, self._poll_s
            except Timeout:
                rest_s = 1.0
            except _Stopping:
                return
            except Exception as error:
                if isinstance(error, Damaged):
                    _set_aside(self.ledger.database, error)
                elif str(error) != self._failure:
                    is_foreseen = isinstance(error, HerdstreamError | OSError)
                    log.error("Cannot keep incidents up to date: %s", error, exc_info=not is_foreseen)
                self._failure, rest_s = str(error), backoff.next_s(time.monotonic())

    def _work(self) -> None:
        try:
            # This comes first, so that a problem which began and ended while the service was away is not sent.
            self._follower.catch_up(self._check_stopping)
        except (HerdstreamError, OSError):
            # What is in the outbox does not need the store.
            self._dispatch()
            raise
        self._dispatch()
        if time.monotonic() - self._pruned_s >= PRUNE_EVERY_S:
            self.ledger.prune()
            self._pruned_s = time.monotonic()

    def _dispatch(self) -> None:
        site = self.ledger.site()
        if site is not self._planned_for or time.monotonic() - self._checked_s >= CHECK_EVERY_S:
            self._check_recipients(site)
        if site is not self._planned_for:
            self.ledger.plan_again()
            self._planned_for = site
        self._couriers = {name: each for name, each in self._couriers.items() if each.is_alive()}
        for name in recipients_due(self.ledger):
            if name not in self._couriers:
                courier = threading.Thread(target=self._deliver, args=[name], name="courier", daemon=True)
                self._couriers[name] = courier
                courier.start()

    def _check_recipients(self, site: Site) -> None:
        """A missing secret shows now, and not on the night that an animal falls."""
        mistakes = {
            name: found for name, each in site.notify.recipients.items() if (found := mistake_in(each))
        }
        for name, mistake in mistakes.items() - self.mistakes.items():
            log.error("%s cannot be notified: %s.", name, mistake)
        self.mistakes, self._checked_s = mistakes, time.monotonic()

    def _deliver(self, name: str) -> None:
        try:
            while not self._stopping.is_set() and deliver_next(self.ledger, name):
                pass
        except Exception as error:
            log.error(
                "Cannot notify %s: %s", name, error, exc_info=not isinstance(error, HerdstreamError | OSError)
            )
            # If the disk is full, what has been sent cannot be recorded, and would go again at every poll.
            self._stopping.wait(CHECK_EVERY_S)

    def _check_stopping(self) -> None:
        if self._stopping.is_set():
            raise _Stopping

    @property
    def is_failing(self) -> bool:
        return self._failure is not None

    def failures(self) -> dict[str, str]:
        """By part, for the status page."""
        failure = self._failure or self._follower.damage
        try:
            failing = health_of(self.ledger.database, list(self.ledger.site().notify.recipients)).failing
            found = {f"Notifying {name}": cause for name, cause in (failing | self.mistakes).items()}
        except (HerdstreamError, OSError) as error:
            found, failure = {}, str(error)
        return found | ({"Incidents": failure} if failure else {})

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        deadline_s = time.monotonic() + STOP_WAIT_S
        for courier in self._couriers.values():
            courier.join(max(0.0, deadline_s - time.monotonic()))
        self._sole.release()
