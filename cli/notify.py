"""The command that tries the recipients of incidents."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from herdstream import notifying
from herdstream.cli.console import start_logging


def command(
    site: Annotated[Path, Option(help="The site file, for its recipients.", show_default=False)],
    to: Annotated[list[str] | None, Option(help="Only this recipient. It can be repeated.")] = None,
) -> None:
    """Send a test message to each recipient of incidents."""
    start_logging()
    failures = notifying.notify(site, to or None)
    for name, failure in failures.items():
        print(f"{name}: {f'not delivered: {failure}' if failure else 'delivered'}")
    if any(failures.values()):
        raise Exit(1)
