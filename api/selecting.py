"""Tracks as a data frame."""

from collections.abc import Collection
from datetime import date
from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Tables, sources_of
from herdstream.records.errors import InputError
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    import pandas as pd


def select_fixes(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    only_herd: str | None = None,
    animals: Collection[str] | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    season: str | None = None,
    every: str | None = None,
    tolerance: str | None = None,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "pd.DataFrame":
    """The good fixes of files, data frames or else the archive, by animal and time. Any fit takes the result.

    `season` is the same days of each year, as "Nov-Mar" or "15 May-30 Jun". `every`, as "6h" or "auto", keeps the
    fixes of the steps that `fit_steps` would cut, and adds `burst`, `step_m` and `turn_deg`.
    """
    from herdstream.offline.steps import resampling
    from herdstream.offline.steps.settings import StepSettings

    settings = StepSettings.of(locals())
    if animals is not None and not settings.animals:
        raise InputError("no animals are chosen; leave `animals` out to have them all")
    return resampling.select_fixes(sources_of(tables), data, settings, read_options(reading), on_progress)
