"""Fitting a joint species movement model."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.errors import InputError
from herdstream.records.read_options import Reading, read_options
from herdstream.records.store import DEFAULT_DIRECTORY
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
    traits: "Table | None" = None,
    phylogeny: "Table | None" = None,
    use_traits: Sequence[str] = (),
    log_traits: Sequence[str] | None = None,
    raw_traits: bool = False,
    predict: Sequence[str] = (),
    chains: int = 4,
    max_sweeps: int = 100_000,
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

    The data are tables of tracks or fixes, a `likelihood` of your own, or else the archive. The posterior
    draws are the data frame `result.tables["draws"]`.
    """
    from herdstream.offline.jsmm import job
    from herdstream.offline.jsmm.settings import Settings, TrackSettings, given

    def names(each: Sequence[str]) -> tuple[str, ...]:
        return (each,) if isinstance(each, str) else tuple(dict.fromkeys(map(str, each)))

    def table(each: "Table | None") -> "Table | None":
        return Path(each) if isinstance(each, str) else each

    sources = sources_of(tables)
    settings = Settings(
        traits=table(traits),
        phylogeny=table(phylogeny),
        use_traits=names(use_traits),
        log_traits=None if log_traits is None else names(log_traits),
        raw_traits=raw_traits,
        predict=names(predict),
        chains=chains,
        max_sweeps=max_sweeps,
        max_rhat=max_rhat,
        min_ess=min_ess,
        seed=seed,
    )
    of_tracks = TrackSettings(
        cells=table(cells),
        habitat=table(habitat),
        classes={str(code): name for code, name in classes.items()} if classes else None,
        baseline=None if baseline is None else str(baseline),
        every=every,
        only_herd=only_herd,
        start=start.isoformat() if isinstance(start, datetime) else start,
        end=end.isoformat() if isinstance(end, datetime) else end,
    )
    if likelihood is not None:
        if sources or given(of_tracks):
            raise InputError("a likelihood of your own holds its own data, so give no tracks or landscape")
        return job.fit_likelihood(
            likelihood, settings, data=data, out=out, publish=publish, on_progress=on_progress
        )
    return job.fit_tracks(
        sources,
        of_tracks,
        settings,
        read_options(reading),
        data=data,
        out=out,
        publish=publish,
        on_progress=on_progress,
    )
