"""Clustering animals by the sites that they use."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from herdstream.offline.jobs.finish import Result


def fit_clusters(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    sites: Path | str | None = None,
    grid: float | None = None,
    occasion: str | None = None,
    splits: Sequence[date | str] = (),
    later: Tables = (),
    unit: Sequence[str] = (),
    period: str | None = None,
    traits: "Table | None" = None,
    trait_columns: Sequence[str] = (),
    model: str = "dispersed",
    method: str = "auto",
    max_groups: int | None = None,
    alpha: float = 0.1,
    epsilon: float | None = None,
    chains: int = 4,
    sweeps: int = 200,
    least_share: float = 0.01,
    critical_rate: float | None = None,
    half_life: str | None = None,
    renumber: bool = False,
    only_herd: str | None = None,
    animals: Sequence[str] = (),
    start: date | str | None = None,
    end: date | str | None = None,
    season: str | None = None,
    out: Folder | None = None,
    publish: bool = False,
    seed: int = 0,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "Result":
    """Groups of animals that use the same sites, from counts, tracks or else the archive. See docs/clusters.md.

    `grid` is in metres, and lengths of time are texts like "6h". The result's `tables` hold the membership and
    the visitation rates, and its `posterior()` the draws.
    """
    from herdstream.offline.clusters import job
    from herdstream.offline.clusters.settings import ClusterSettings

    settings = ClusterSettings.of(locals())
    return job.fit_clusters(
        sources_of(tables),
        data,
        settings,
        read_options(reading),
        later=sources_of(later),
        out=out,
        publish=publish,
        on_progress=on_progress,
    )
