"""The commands as Python functions. Each imports its job when it is called."""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from herdstream.arguments import Folder, Table, Tables, sources_of
from herdstream.records.errors import InputError
from herdstream.records.reading.options import Reading, read_options
from herdstream.records.storage.store import DEFAULT_DIRECTORY, Store
from herdstream.streams.credentials import check_no_login, hide_secrets_in_logs, read_secret
from herdstream.streams.progress import OnProgress, RowProgress, no_progress

if TYPE_CHECKING:
    import pandas as pd

    from herdstream.streams.history.processing import Count


def _service_store(data: Folder, broker: str | None) -> Store:
    """The data directory of a service or worker, once the settings that hold secrets have been checked."""
    from herdstream.streams.log.kafka_security import check_broker

    hide_secrets_in_logs()
    if "://" in str(data):
        check_no_login(str(data), "the data directory's address", "use the AWS_* variables")
    if broker:
        check_broker(broker)
    return Store(data)


def process(
    tables: Tables,
    data: Folder = DEFAULT_DIRECTORY,
    *,
    replace: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> "pd.DataFrame":
    """Archive files or data frames and run them through the engine.

    With `replace`, they take the place of what the same files gave before, as when an option was wrong.
    Returns, by herd, how many rows each table of results got and how many observations got each flag.
    """
    from herdstream.streams.history.cores import Cores
    from herdstream.streams.history.processing import process_sources

    sources, options, cores = sources_of(tables), read_options(reading), Cores(jobs, scheduler)
    return _as_frame(process_sources(Store(data), sources, options, cores, on_progress, replace=replace))


def _as_frame(counts: "list[Count]") -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(counts, columns=["herd_id", "what", "name", "rows"])


def recompute(
    data: Folder = DEFAULT_DIRECTORY,
    *,
    herd: str | None = None,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    reclassify: bool = False,
    site: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = no_progress,
) -> "pd.DataFrame":
    """Compute whole hours again from the archive, and return the same counts as `process`.

    Each hour keeps its activity model, unless `reclassify` gives it the active one. Times with no zone are UTC.
    With a `site` and nothing else, just what its changes touch is recomputed.
    """
    from herdstream.records.storage.snapshot import ALL_TIME
    from herdstream.streams.export.tables import span_between
    from herdstream.streams.history.cores import Cores
    from herdstream.streams.history.processing import apply_roster, recompute_archive

    span = span_between(start, end)
    store = Store(data, create=False)
    if roster := read_options({"site": site}).site.roster:
        counts = apply_roster(store, roster, Cores(jobs, scheduler), on_progress)
        if (herd, span, reclassify) == (None, ALL_TIME, False):
            return _as_frame(counts)
    return _as_frame(recompute_archive(store, herd, span, reclassify, Cores(jobs, scheduler), on_progress))


def inspect(
    table: Table, *, on_progress: OnProgress = no_progress, **reading: Unpack[Reading]
) -> dict[str, Any]:
    """What a file or data frame holds, what was assumed, and what would be flagged."""
    from herdstream.offline.inspection import inspect_source

    if len(sources := sources_of(table)) != 1:
        raise InputError(f"inspect takes one table, not {len(sources)}")
    return inspect_source(sources[0], read_options(reading), on_progress)


def send(
    tables: Tables,
    to: str,
    *,
    speed: float | None = None,
    token: str | None = None,
    on_progress: OnProgress = no_progress,
    **reading: Unpack[Reading],
) -> int:
    """Play tables into a service (http://…) or a broker (kafka://…), and return the number of observations.

    `speed` is a multiple of real time; without it they go as fast as they are taken. For a service, this
    returns once the results can be exported.
    """
    from herdstream.streams.history.importing import staged
    from herdstream.streams.intake.player import HttpTarget, connect, play
    from herdstream.streams.log.kafka_security import check_broker

    if speed is not None and not 0 < speed < 1e12:
        raise InputError(f"the speed must be above zero, not {speed}")
    if to.startswith(("http://", "https://")):
        check_no_login(to, "the service's address", "set HERDSTREAM_TOKEN")
        token = (token or read_secret("HERDSTREAM_TOKEN") or "").strip()
        if not token.isprintable():
            raise InputError("the token holds characters that no token has")
    else:
        check_broker(to.removeprefix("kafka://"))
    with (
        closing(connect(to, token)) as target,
        staged(sources_of(tables), read_options(reading), on_progress) as (snapshot, _),
    ):
        rows = sum(piece.group.rows for piece in snapshot.archive_pieces())
        play(snapshot, target, speed, RowProgress(on_progress, "Sending", rows).add)
        if isinstance(target, HttpTarget):
            on_progress("Waiting for results", 0.0)
            target.wait_until_stored()
            on_progress("Waiting for results", 1.0)
    return rows


def serve(
    data: Folder = DEFAULT_DIRECTORY,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    broker: str | None = None,
    workers: int = 1,
    **reading: Unpack[Reading],
) -> None:
    """Run the service until it is interrupted. With a broker, it keeps `workers` Faust workers running."""
    from herdstream.streams.service import run_service

    options = read_options(reading)
    run_service(_service_store(data, broker), options, host, port, broker, workers)


def worker(broker: str, data: Folder = DEFAULT_DIRECTORY, *, until_stdin_closes: bool = False) -> None:
    """Run one Faust worker until it is interrupted."""
    from herdstream.streams.log.worker import run_worker

    run_worker(_service_store(data, broker), broker, until_stdin_closes=until_stdin_closes)
