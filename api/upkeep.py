"""Looking after a data directory."""

from pathlib import Path

from herdstream.records.site.settings import load_site
from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store
from herdstream.streams.progress import OnProgress, no_progress


def backup(
    to: Path | str, data: Path | str = DEFAULT_DIRECTORY, *, on_progress: OnProgress = no_progress
) -> int:
    """Copy a data directory to a new folder or bucket, also while a service runs. Returns the files copied."""
    from herdstream.streams.upkeep.backup import copy_store

    return copy_store(Store(data, create=False), str(to), on_progress)


def restore(
    backup: Path | str, data: Path | str = DEFAULT_DIRECTORY, *, on_progress: OnProgress = no_progress
) -> int:
    """Make a new data directory from a backup. Returns the files copied."""
    from herdstream.streams.upkeep.backup import copy_store, take_up_local_files

    files = copy_store(Store(backup, create=False), str(data), on_progress)
    take_up_local_files(Store(data, create=False))
    return files


def compact(
    data: Path | str = DEFAULT_DIRECTORY,
    *,
    site: Path | str | None = None,
    on_progress: OnProgress = no_progress,
) -> dict[str, int]:
    """Join small files and apply the site's retention, as a service does by itself. Returns counts of files."""
    from herdstream.streams.history.backlog import Backlog
    from herdstream.streams.history.reviser import catch_up, sole_rewriter
    from herdstream.streams.upkeep import compaction

    store, retention = Store(data, create=False), load_site(Path(site) if site else None).retention
    catch_up(store, Backlog(store), on_progress)
    with sole_rewriter(store, on_progress):
        counts = compaction.compact(store, retention, on_progress)._asdict()
        counts["files_deleted"] += compaction.delete_orphans(store)
    return counts
