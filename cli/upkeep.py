"""The commands that look after a data directory."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from herdstream import upkeep
from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data


def backup(
    to: Annotated[str, Argument(help="A new folder, or s3://BUCKET/PREFIX.")], data: Data = DATA
) -> None:
    """Copy the data directory, also while the service runs."""
    with progress_bars() as on_progress:
        files = upkeep.backup(to, data, on_progress=on_progress)
    print(f"Copied {files:,} files to {to}.")


def restore(backup: Annotated[str, Argument(help="Where the backup is.")], data: Data = DATA) -> None:
    """Make a new data directory from a backup."""
    with progress_bars() as on_progress:
        files = upkeep.restore(backup, data, on_progress=on_progress)
    print(f"Restored {files:,} files to {data}.")


def compact(
    data: Data = DATA, site: Annotated[Path | None, Option(help="The site file, for its retention.")] = None
) -> None:
    """Join small files and apply retention, as the service does by itself."""
    with progress_bars() as on_progress:
        counts = upkeep.compact(data, site=site, on_progress=on_progress)
    print(
        "Replaced {files_replaced:,} files with {files_written:,}, and deleted {files_deleted:,} old ones.".format(
            **counts
        )
    )
