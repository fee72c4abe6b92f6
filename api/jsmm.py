"""Fitting a joint species movement model."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from herdstream.models.jsmm.likelihood import Likelihood
    from herdstream.offline.jobs.finish import Result


def fit_jsmm(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    likelihood: "Likelihood | None" = None,
    cells: "Table | None" = None,
    habitat: Path | str | None = None,
    classes: Mapping[int, str] | Mapping[str, str] | None = None,
    baseline: str | None = None,
    every: str | None = None,
    effort: "Table | None" = None,
    nodes: "Table | None" = None,
    triangles: "Table | None" = None,
    traps: "Table | None" = None,
    trap_radius: float | None = None,
    mesh_detail: float | None = None,
    scheme: str | None = None,
    table_detail: float | None = None,
    traits: "Table | None" = None,
    phylogeny: "Table | None" = None,
    use_traits: Sequence[str] = (),
    log_traits: Sequence[str] | None = None,
    raw_traits: bool = False,
    predict: Sequence[str] = (),
    chains: int = 4,
    max_sweeps: int = 300_000,
    max_rhat: float = 1.01,
    min_ess: float = 400,
    only_herd: str | None = None,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    out: Folder | None = None,
    publish: bool = False,
    seed: int = 0,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "Result":
    """How species move, and how that follows from their traits and kinship. See docs/jsmm.md.

    The data are tables of tracks or fixes, one of captures (with `effort`; see docs/diffusion.md), a
    `likelihood` of your own, or else the archive. The posterior draws are the data frame `result.tables["draws"]`.
    """
    from herdstream.offline.jsmm import job
    from herdstream.offline.jsmm.study import Delivery

    delivery = Delivery(data, out, publish, on_progress)
    return job.fit_jsmm(sources_of(tables), likelihood, locals(), read_options(reading), delivery)
