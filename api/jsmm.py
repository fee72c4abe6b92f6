"""Fitting a joint species movement model."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.errors import InputError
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
    trapping: dict[str, Any] = {
        "effort": table(effort),
        "nodes": table(nodes),
        "triangles": table(triangles),
        "traps": table(traps),
        "trap_radius": trap_radius,
        "mesh_detail": mesh_detail,
        "scheme": scheme,
        "table_detail": table_detail,
    }
    if any(each is not None for each in trapping.values()):
        from herdstream.offline.jsmm.captures.job import fit_captures
        from herdstream.offline.jsmm.captures.settings import CaptureSettings

        of_map = given(of_tracks)
        for name in sorted(of_map.keys() - {"habitat", "classes", "baseline"}):
            raise InputError(f"--{name.replace('_', '-')} is for tracks, and not for captures")
        if len(sources) != 1 or likelihood is not None:
            raise InputError(
                "a fit to traps takes one table of captures, with species, individual, day and trap"
            )
        own, options = CaptureSettings(**trapping, **of_map), read_options(reading)
        return fit_captures(
            sources[0], own, settings, options, data=data, out=out, publish=publish, on_progress=on_progress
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
