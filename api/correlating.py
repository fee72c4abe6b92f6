"""Partitioning tracks by how the animals move together."""

from collections.abc import Collection
from datetime import date
from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Tables, sources_of
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from herdstream.offline.jobs.finish import Result


def correlate(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    window: int | str = 25,
    method: str = "optimal",
    step: str | None = None,
    penalty: float = 3.0,
    only_herd: str | None = None,
    animals: Collection[str] = (),
    start: date | str | None = None,
    end: date | str | None = None,
    season: str | None = None,
    out: Folder | None = None,
    seed: int = 0,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "Result":
    """Cut each herd's tracks into regimes and give their correlation indices, from tables or else the archive.

    `window` is a segment's least width, in rows or as a length of time such as "6h". `method` is "optimal" or
    corrMove's "greedy". `step`, as "10m", replaces the step that would be chosen. A cut costs `penalty` times
    the logarithm of the number of steps. The result's `.tables["segments"]` is a data frame.
    """
    from herdstream.offline.correlation import job
    from herdstream.offline.correlation.settings import Settings

    settings = Settings.of(locals())
    return job.correlate(
        sources_of(tables), data, read_options(reading), settings, out=out, on_progress=on_progress
    )
