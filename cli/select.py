"""The command that writes the good fixes of chosen animals and seasons."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from herdstream.cli.console import progress_bars
from herdstream.cli.options import DATA, Data
from herdstream.cli.reading_options import reads_tables
from herdstream.cli.track_options import Animals, End, OnlyHerd, Season, Start
from herdstream.records.reading.options import Reading
from herdstream.selecting import select_fixes


@reads_tables
def command(
    files: Annotated[list[Path] | None, Argument(help="Tables of fixes. With none, the archive.")] = None,
    every: Annotated[
        str | None, Option(metavar="TIME", help="Resample to this step, as 6h, or auto to have it chosen.")
    ] = None,
    tolerance: Annotated[
        str | None, Option(metavar="TIME", help="How far off that a step may be, as 15m.")
    ] = None,
    only_herd: OnlyHerd = None,
    animals: Animals = None,
    start: Start = None,
    end: End = None,
    season: Season = None,
    data: Data = DATA,
    **reading: Unpack[Reading],
) -> None:
    """Write the good fixes of chosen animals and seasons as CSV, resampled if you wish."""
    from herdstream.offline.jobs.report import write_frame

    with progress_bars(transient=True) as on_progress:
        fixes = select_fixes(
            files or (),
            data,
            every=every,
            tolerance=tolerance,
            only_herd=only_herd,
            animals=animals,
            start=start,
            end=end,
            season=season,
            on_progress=on_progress,
            **reading,
        )
    with suppress(BrokenPipeError):
        write_frame(fixes, sys.stdout.buffer)
