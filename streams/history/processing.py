"""Running the engine over files, and again over the archive."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from herdstream.models.units import BEGINNING_US, END_US
from herdstream.records.errors import InputError
from herdstream.records.observations import NO_HERD
from herdstream.records.reading.files import ReadOptions
from herdstream.records.results import archived, result
from herdstream.records.roster import Roster
from herdstream.records.storage.collars import Census
from herdstream.records.storage.commits import FORMAT, Commit, Stale
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.cores import Cores
from herdstream.streams.history.importing import Source, import_sources, update_roster
from herdstream.streams.history.reviser import catch_up
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)


class Count(NamedTuple):
    """The rows that a herd's table of "results" has got, or how many were "flagged" for a reason."""

    herd_id: str
    what: str
    name: str
    rows: int


def process_sources(
    store: Store,
    sources: Sequence[Source],
    options: ReadOptions,
    cores: Cores,
    on_progress: OnProgress,
    *,
    replace: bool,
) -> list[Count]:
    """Archive the sources, then recompute what they touch. Their own hours get the active model."""
    before = store.head()
    import_sources(store, sources, options, on_progress, replace=replace)
    commits = _caught_up(store, before, cores, on_progress)
    counts = _counted(commits)
    _explain_missing_results(store, commits, counts)
    return counts


def _explain_missing_results(store: Store, commits: list[Commit], counts: list[Count]) -> None:
    added = {
        (file.table, group.herd_id) for commit in commits for file in commit.files for group in file.groups
    }
    with_collars = sorted(Census(store).refreshed().filed_under())
    wrong_units = {each.herd_id for each in counts if each.name == "implausible_units"}
    for table, herd_id in sorted(added):
        has_activity = (result("activity"), herd_id) in added
        if table == archived("samples") and not has_activity and herd_id not in wrong_units:
            log.info(
                "The acceleration of herd %r gives no activity: that takes 3 s without a gap, "
                "at 5 Hz or more, with a time of its own for each sample.",
                herd_id,
            )
        if table == archived("measurements") and herd_id not in (*with_collars, NO_HERD):
            log.info(
                "Herd %r has measurements and no collars, so nothing is estimated for it. "
                "Herds with collars: %s. Name one in a column herd_id, or with --herd.",
                herd_id,
                ", ".join(map(repr, with_collars)) or "none",
            )


def apply_roster(store: Store, roster: Roster, cores: Cores, on_progress: OnProgress) -> list[Count]:
    """Recompute what a changed site touches."""
    before = store.head()
    update_roster(store, roster)
    return _counted(_caught_up(store, before, cores, on_progress))


def recompute_archive(
    store: Store, herd_id: str | None, span: Span, reclassify: bool, cores: Cores, on_progress: OnProgress
) -> list[Count]:
    snapshot = Snapshot(store)
    herds = snapshot.herds()
    if herd_id is not None and herd_id not in herds:
        raise InputError(f"{store.address} has no herd {herd_id!r}. It has: {', '.join(herds) or 'none'}")
    start_us, end_us = max(span.start_us, BEGINNING_US), min(span.end_us, END_US + 1)
    marks = [
        Stale(herd, start_us, end_us, exact=True, reclassify=reclassify)
        for herd in herds
        if herd_id in (None, herd)
    ]
    store.append(Commit(FORMAT, stale=marks), snapshot.number)
    return _counted(_caught_up(store, snapshot.number, cores, on_progress))


def _caught_up(store: Store, before: int, cores: Cores, on_progress: OnProgress) -> list[Commit]:
    """Recompute all that waits. Returns the commits after an earlier one."""
    catch_up(store, Backlog(store), on_progress, cores)
    return [commit for _, commit in store.commits(before)]


def _counted(commits: list[Commit]) -> list[Count]:
    counts: Counter[tuple[str, str, str]] = Counter()
    for commit in commits:
        if commit.revision:
            herd_id = commit.revision.span.herd_id
            counts.update(
                {(herd_id, "flagged", reason): rows for reason, rows in commit.revision.flagged.items()}
            )
            for file in commit.files:
                counts[herd_id, "results", file.table.removeprefix(result(""))] += sum(
                    group.rows for group in file.groups
                )
    return [Count(*key, rows) for key, rows in sorted(counts.items())]
