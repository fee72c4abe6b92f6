"""Running the engine over files, and again over the archive."""

import logging
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from herdstream.models.units import BEGINNING_US, END_US
from herdstream.records.errors import InputError
from herdstream.records.observations import NO_HERD
from herdstream.records.reading.files import ReadOptions
from herdstream.records.results import archived, result
from herdstream.records.roster import Roster
from herdstream.records.storage.commits import FORMAT, Commit, Stale
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.records.storage.store import Store
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.cores import Cores
from herdstream.streams.history.importing import Source, import_sources, update_roster
from herdstream.streams.history.reviser import catch_up
from herdstream.streams.progress import OnProgress

log = logging.getLogger(__name__)


def process_sources(
    store: Store,
    sources: Sequence[Source],
    options: ReadOptions,
    cores: Cores,
    on_progress: OnProgress,
    *,
    replace: bool,
) -> pd.DataFrame:
    """Archive the sources, then recompute what they touch. Their own hours get the active model."""
    before = store.head()
    import_sources(store, sources, options, on_progress, replace=replace)
    counts = _catch_up_and_count(store, before, cores, on_progress)
    _explain_missing_results(store, before, counts)
    return counts


def _explain_missing_results(store: Store, before: int, counts: pd.DataFrame) -> None:
    snapshot = Snapshot(store)
    added = {
        (file.table, group.herd_id)
        for _, commit in store.commits(before)
        for file in commit.files
        for group in file.groups
    }
    with_collars = sorted(snapshot.census.filed_under())
    for table, herd_id in sorted(added):
        if (
            table == archived("samples")
            and (result("activity"), herd_id) not in added
            and "implausible_units" not in set(counts["name"])
        ):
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


def apply_roster(store: Store, roster: Roster, cores: Cores, on_progress: OnProgress) -> pd.DataFrame:
    """Recompute what a changed site touches."""
    before = store.head()
    update_roster(store, roster)
    return _catch_up_and_count(store, before, cores, on_progress)


def recompute_archive(
    store: Store, herd_id: str | None, span: Span, reclassify: bool, cores: Cores, on_progress: OnProgress
) -> pd.DataFrame:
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
    return _catch_up_and_count(store, snapshot.number, cores, on_progress)


def _catch_up_and_count(store: Store, before: int, cores: Cores, on_progress: OnProgress) -> pd.DataFrame:
    """By herd, the rows written to each table since a commit, and the flags among them."""
    catch_up(store, Backlog(store), on_progress, cores)
    counts: Counter[tuple[str, str, str]] = Counter()
    for _, commit in store.commits(before):
        if commit.revision:
            herd_id = commit.revision.span.herd_id
            counts.update(
                {(herd_id, "flagged", reason): rows for reason, rows in commit.revision.flagged.items()}
            )
            for file in commit.files:
                counts[herd_id, "results", file.table.removeprefix(result(""))] += sum(
                    group.rows for group in file.groups
                )
    return pd.DataFrame(
        [(*key, rows) for key, rows in sorted(counts.items())], columns=["herd_id", "what", "name", "rows"]
    )
