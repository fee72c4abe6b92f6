"""Fitting an activity classifier."""

from typing import TYPE_CHECKING, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    from herdstream.offline.jobs.finish import Result


def fit_activity(
    tables: Tables = (),
    data: Folder = DEFAULT_DIRECTORY,
    *,
    labels: "Table | None" = None,
    labels_timezone: str | None = None,
    model: str | None = None,
    window_s: int | None = None,
    search: bool = False,
    split: str | None = None,
    gps: bool = True,
    publish: bool = False,
    out: Folder | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "Result":
    """Train a classifier on tables, or else on the archive. Returns its version and held-out scores.

    Labels come from a column `activity`, from `labels` (an observation sheet of animal, start, end and
    activity) and, for the archive, from the dashboard. `model` is "logistic", "svm" or "forest", `window_s` a
    multiple of 3 up to 60, and `split` "animal" or "hour". `search` chooses the model and the window where they
    are not given, and the hyperparameters, inside each fold.
    """
    from herdstream.offline.activity import job
    from herdstream.streams.history.cores import Cores

    return job.fit_activity(
        sources_of(tables),
        data,
        job.Settings.of(locals()),
        read_options(reading),
        publish=publish,
        out=out,
        cores=Cores(jobs, scheduler),
        on_progress=on_progress,
    )
