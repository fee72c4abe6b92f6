"""Fitting a step-selection model."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from herdstream.arguments import Folder, Tables, sources_of
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    import pandas as pd

    from herdstream.offline.jobs.finish import Result

File = Path | str


def fit_steps(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    every: str | None = None,
    tolerance: str | None = None,
    distance: float | None = None,
    alternatives: int | None = None,
    rasters: Mapping[str, File | Mapping[Any, File]] | None = None,
    covariates: "Mapping[str, Callable[[pd.DataFrame], Any]] | None" = None,
    categorical: Sequence[str] = (),
    interactions: Sequence[str] = (),
    vegetation: File | None = None,
    elevation: File | None = None,
    point_cloud: File | None = None,
    roads: File | None = None,
    paths: File | None = None,
    sleep_site: tuple[float, float] | None = None,
    movement: bool = True,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    environment_radius: float | None = None,
    social_radius: float | None = None,
    used_radius: float | None = None,
    recent_window: str | None = None,
    select_scales: bool = False,
    look_ahead: bool = False,
    subsets: int = 15,
    strata: bool = False,
    only_herd: str | None = None,
    animals: Sequence[str] = (),
    start: date | str | None = None,
    end: date | str | None = None,
    season: str | None = None,
    out: Folder | None = None,
    publish: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "Result":
    """What draws an animal's next step, from tables of fixes or else the archive. See docs/steps.md.

    Lengths are in metres, and times are texts like "6h". Each of `covariates` takes a data frame of places
    that an animal went or might have gone, and returns a number for each row. `strata` adds the table of
    every step and alternative, for other software.
    """
    from herdstream.offline.steps import job
    from herdstream.offline.steps.settings import StepSettings
    from herdstream.offline.steps.study import Workers

    rasters = {name: Path(each) if isinstance(each, str) else each for name, each in (rasters or {}).items()}
    settings = StepSettings.of(locals())
    workers = Workers(jobs, on_progress)
    return job.fit_steps(
        sources_of(tables),
        data,
        settings,
        read_options(reading),
        workers,
        covariates or {},
        out=out,
        publish=publish,
    )
