"""The export command."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from herdstream.cli.options import DATA, Data
from herdstream.cli.start_up import leave_pandas_unloaded
from herdstream.records.storage.store import Store


def export(
    table: Annotated[
        str,
        Argument(
            help="fixes, activity, herd, correlation, environment, alerts, readings, collars, hourly, "
            "herd_hourly, steps, clusters, jsmm, features, gps_features, sample_flags, "
            "measurements or dead_letters."
        ),
    ],
    data: Data = DATA,
    herd: Annotated[list[str] | None, Option(help="Only this herd. It can be repeated.")] = None,
    animal: Annotated[list[str] | None, Option(help="Only this animal. It can be repeated.")] = None,
    start: Annotated[
        str | None, Option(metavar="TIME", help="From this time: 2026-05-10 (UTC) or 2026-05-10T08:00+02:00.")
    ] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="Up to this time, which is left out.")] = None,
    out: Annotated[Path | None, Option(help="A file, in place of standard output.")] = None,
    format_name: Annotated[
        Literal["csv", "parquet", "geojson", "movebank"] | None,
        Option("--format", case_sensitive=False, help="By default that of the suffix of --out, or CSV."),
    ] = None,
) -> None:
    """Write a table of results, by default as CSV on standard output."""
    leave_pandas_unloaded()
    from herdstream.records.storage.snapshot import Snapshot
    from herdstream.streams.export.formats import choose_writer, write_file
    from herdstream.streams.export.tables import Selection, exported, span_between

    writer = choose_writer(table, format_name, out)
    selection = Selection(herd or (), animal or (), span_between(start, end))
    rows = exported(Snapshot(Store(data, create=False)), table, selection)
    try:
        if out:
            write_file(rows, writer, out)
        else:
            writer(rows, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
