"""The command that refits models on a schedule."""

import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from herdstream import refitting
from herdstream.cli.console import start_logging
from herdstream.cli.options import DATA, Data


def refit(
    site: Annotated[Path | None, Option(help="The site file, for its schedule.")] = None,
    data: Data = DATA,
    once: Annotated[bool, Option("--once", help="Run the jobs that are due, and stop.")] = False,
) -> None:
    """Refit models from the archive, on the site file's schedule."""
    start_logging(with_times=True)
    # The default handler would end the process at once, and a fit that was cut off would count as attempted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if None in refitting.refit(data, site=site, once=once).values():
        raise Exit(1)
