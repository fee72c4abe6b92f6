"""Fitting models of the environment to behaviour."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from herdstream.offline.jobs.finish import Result


def fit_environment(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    targets: Sequence[str] = (),
    grazings: "Table | None" = None,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    held_out_from: datetime | str | None = None,
    with_axes: bool = False,
    out: Folder | None = None,
    publish: bool = False,
    seed: int = 0,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "Result":
    """Fit a model of each measured variable to the collars' data in some tables, or else in the archive.

    `targets` chooses variables or kept columns, and `grazings` is a diary of paddock, start and end. The result
    has `r2` by variable, `.tables` and `.figures()`. docs/environment.md describes the rest.
    """
    from herdstream.offline.environment import job

    return job.fit_environment(
        sources_of(tables),
        data,
        job.Settings.of(locals() | {"herd": reading.get("herd")}),
        read_options(reading),
        out=out,
        publish=publish,
        on_progress=on_progress,
    )
