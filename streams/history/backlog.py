"""What waits to be recomputed. It is read from the commits, so a crash forgets none of it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from herdstream.models.units import END_US, HOUR_US
from herdstream.records.identity import Resolver
from herdstream.records.observations import NO_HERD
from herdstream.records.results import archived, result
from herdstream.records.roster import OPEN_END_US
from herdstream.records.storage.collars import Census
from herdstream.records.storage.commits import Commit, Stale, Summary, Waiting, merge_spans
from herdstream.records.storage.store import Outrun, Store


class Backlog:
    def __init__(self, store: Store, until: int | None = None) -> None:
        self._store = store
        self._start_from(store.summary(until))

    def _start_from(self, summary: Summary) -> None:
        self.census, self.waiting = Census(self._store, summary), summary.waiting

    @property
    def read_until(self) -> int:
        return self.census.number

    def refresh(self, until: int | None = None) -> list[tuple[int, Stale]]:
        """The marks that no revision has answered, each with the number of its commit."""
        if self.read_until < 0:
            self._start_from(self._store.summary(until))
        marks = self.waiting.marks
        try:
            for number, commit in self._store.commits(self.read_until, until):
                for mark in self._marks_of(number, commit):
                    marks.setdefault(mark.herd_id, []).append((number, mark))
                if done := commit.revision:
                    marks[done.span.herd_id] = [
                        (at, mark)
                        for at, mark in marks.get(done.span.herd_id, ())
                        if at > done.as_of or not done.span.covers(self.census.retained(mark))
                    ]
        except BaseException as error:
            # A commit may be half taken in.
            self.census.number, self.waiting = -1, Waiting()
            if not isinstance(error, Outrun):
                raise
            return self.refresh(until)
        return [(at, self.census.retained(mark)) for of_herd in marks.values() for at, mark in of_herd]

    def _marks_of(self, number: int, commit: Commit) -> Iterator[Stale]:
        before = self.census.resolver
        self.census.include(number, commit)
        for mark in commit.stale:
            # A paddock's measurement concerns whichever herd was in it.
            yield from self._all_estimates() if mark.herd_id == NO_HERD else [mark]
        arrived = [
            Stale(group.herd_id, group.first_us, group.last_us + 1)
            for file in commit.files
            if file.table.startswith(archived("")) and file.table != archived("measurements")
            for group in file.groups
        ]
        for span in arrived:
            self.waiting.extents[span.herd_id] = merge_spans(
                [*self.waiting.extents.get(span.herd_id, ()), span], END_US // 2
            )
            partition = commit.position and commit.position.partition
            if partition and self.waiting.partitions.setdefault(span.herd_id, partition) != partition:
                # The herd has come to another log, whose engine starts with no past.
                self.waiting.partitions[span.herd_id] = partition
                yield span
        if commit.roster is not None:
            yield from self._changes(
                before, (span for spans in self.waiting.extents.values() for span in spans)
            )
            if before.roster.paddocks != commit.roster.paddocks:
                yield from self._all_estimates()
        elif arrived and commit.roster_number != self.census.roster_number:
            used = self._store.roster(commit.roster_number)
            yield from self._changes(Resolver(used), merge_spans(arrived, HOUR_US))
        yield from self._tainted_hours(commit, self.waiting.tainted)
        if (revision := commit.revision) and revision.tainted_until_us is not None:
            herd_id = revision.span.herd_id
            taint = Stale(herd_id, revision.span.start_us, revision.tainted_until_us)
            self.waiting.tainted[herd_id] = merge_spans([*self.waiting.tainted.get(herd_id, ()), taint], 0)
            for meanwhile in range(revision.as_of + 1, number):
                yield from self._tainted_hours(self._store.commit_at(meanwhile), {herd_id: [taint]})

    def _all_estimates(self) -> list[Stale]:
        return [Stale(herd_id) for herd_id in self.census.filed_under()]

    def _changes(self, before: Resolver, spans: Iterable[Stale]) -> list[Stale]:
        """Where, within spans of the archive, the roster now gives rows to another animal or herd."""
        changed = []
        for span in spans:
            for collar in self.census.collars[span.herd_id]:
                old, new = before.timeline(collar), self.census.resolver.timeline(collar)
                for start_us, end_us in pairwise(sorted({*old.starts_us, *new.starts_us, OPEN_END_US})):
                    was, now = old.at(start_us), new.at(start_us)
                    start_us, end_us = max(start_us, span.start_us), min(end_us, span.end_us)
                    if start_us < end_us and not was.gives_same_results(now):
                        changed += [Stale(wearer.herd_id, start_us, end_us) for wearer in (was, now)]
        return merge_spans(changed, 0)

    @staticmethod
    def _tainted_hours(commit: Commit, tainted: dict[str, list[Stale]]) -> Iterator[Stale]:
        """The tainted hours that a live engine has now closed. Each is recomputed once more."""
        for file in commit.files if commit.position else ():
            for group in file.groups if file.table == result("herd_hourly") else ():
                for taint in tainted.get(group.herd_id, ()):
                    start_us, end_us = (
                        max(taint.start_us, group.first_us),
                        min(taint.end_us, group.last_us + HOUR_US),
                    )
                    if start_us < end_us:
                        yield Stale(group.herd_id, start_us, end_us, exact=True)
