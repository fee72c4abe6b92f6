"""Recomputes, beside the live path, the spans that commits have marked as stale."""

import logging
import threading
import time
from collections import defaultdict

from herdstream.models.units import END_US, HOUR_US, ceil_to, floor_to
from herdstream.records.results import archived
from herdstream.records.snapshot import Snapshot
from herdstream.records.store import Commit, Stale, Store
from herdstream.streams.output import Output
from herdstream.streams.recompute import affected_spans, recompute

log = logging.getLogger(__name__)

POLL_S = 0.25
RETRY_S = 60.0
# It rests this many times as long as it worked, which leaves most of a core to the live path.
REST_RATIO = 3


class Backlog:
    """The stale marks that no revision has answered. It is read from the commits, so a crash loses none."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.read_until = 0
        self.marks: list[tuple[int, Stale]] = []
        # By herd and writer, the hours from its first collar data to its last.
        self._extents: defaultdict[str, dict[str, Stale]] = defaultdict(dict)

    def refresh(self) -> list[Stale]:
        for number, commit in self._store.commits(self.read_until):
            self.marks += [(number, mark) for mark in (*commit.stale, *self._overlaps(commit))]
            if done := commit.revision:
                self.marks = [
                    (at, mark) for at, mark in self.marks if at > done.as_of or not done.span.covers(mark)
                ]
            self.read_until = number
        return [mark for _, mark in self.marks]

    def _overlaps(self, commit: Commit) -> list[Stale]:
        """Live rows in hours that also hold rows from files or another log, which their engine never saw."""
        writer = commit.position.partition if commit.position else "files"
        overlaps = []
        collars = [file for file in commit.files if file.table in (archived("fixes"), archived("samples"))]
        for herd_id, first_us, last_us in {
            (g.herd_id, g.first_us, g.last_us) for file in collars for g in file.groups
        }:
            if first_us >= END_US:
                continue
            extents = self._extents[herd_id]
            others = (extent for name, extent in extents.items() if name != writer)
            if commit.position and any(
                each.start_us <= last_us and first_us < each.end_us for each in others
            ):
                overlaps.append(Stale(herd_id, first_us, last_us + 1))
            own = extents.get(writer, Stale(herd_id, first_us, last_us))
            extents[writer] = Stale(
                herd_id,
                floor_to(min(own.start_us, first_us), HOUR_US),
                ceil_to(max(own.end_us, last_us + 1), HOUR_US),
            )
        return overlaps


class _Stopping(Exception):
    pass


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
                self.failure = self._revise()
            except _Stopping:
                return
            except Exception as error:
                self.failure = _report("cannot look for late data in the store", error)
            rest_s = RETRY_S if self.failure else REST_RATIO * (time.monotonic() - started_s)

    def _revise(self) -> str | None:
        """Returns what went wrong, if anything. One herd's failure does not hold up the others."""
        failure = None
        if marks := self._backlog.refresh():
            snapshot = Snapshot(self._store)
            for span in affected_spans(snapshot, marks):
                try:
                    recompute(snapshot, span, on_output=self._check_stopping)
                except _Stopping:
                    raise
                except Exception as error:
                    failure = _report(f"cannot recompute herd {span.herd_id!r} for its late data", error)
        if not failure:
            self.done_until = self._backlog.read_until
        return failure

    def _check_stopping(self, _: Output) -> None:
        if self._stopping.is_set():
            raise _Stopping

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()


def _report(what: str, error: Exception) -> str:
    log.error("%s; it will be tried again", what, exc_info=error)
    return f"{what}: {error}"
