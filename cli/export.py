"""The export command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from herdstream.cli.options import DATA, Data, OneHerd
from herdstream.records.store import Store


def export(
    table: Annotated[
        str,
        Argument(
            help="fixes, activity, herd, correlation, environment, hourly, herd_hourly, features, gps_features, "
            "sample_flags, measurements or dead_letters."
        ),
    ],
    data: Data = DATA,
    herd: OneHerd = None,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file, in place of standard output.")] = None,
) -> None:
    """Write a table of results, as CSV on standard output."""
    from herdstream.offline.exporting import exported, write_csv, write_file
    from herdstream.records.snapshot import Snapshot

    tables = exported(Snapshot(Store(data, create=False)), table, herd)
    if out:
        write_file(tables, out)
    else:
        write_csv(tables, sys.stdout.buffer)
