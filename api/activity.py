"""Fitting an activity classifier."""

from pathlib import Path
from typing import Any, Unpack

from herdstream.arguments import Folder, Tables, sources_of
from herdstream.records.read_options import Reading, read_options
from herdstream.records.store import DEFAULT_DIRECTORY, Store
from herdstream.streams.progress import OnProgress, no_progress


def fit_activity(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    publish: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """Train a classifier on labelled tables, or else on the archive. Returns its version and held-out scores."""
    from herdstream.offline import fit_activity as job
    from herdstream.records.snapshot import Snapshot
    from herdstream.streams.cores import Cores
    from herdstream.streams.importing import staged

    sources, options = sources_of(tables), read_options(reading)
    if not sources:
        store = Store(data, create=False)
        return job.fit_activity(
            Snapshot(store),
            ["archive"],
            store,
            publish=publish,
            seed=seed,
            cores=Cores(jobs, scheduler),
            on_progress=on_progress,
        )
    names = [source.name if isinstance(source, Path) else "data frame" for source in sources]
    with staged(sources, options, on_progress) as (snapshot, _):
        return job.fit_activity(
            snapshot,
            names,
            Store(data),
            publish=publish,
            seed=seed,
            cores=Cores(jobs, scheduler),
            on_progress=on_progress,
        )
