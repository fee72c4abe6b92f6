"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from herdstream.records.storage.store import DEFAULT_DIRECTORY

DATA = DEFAULT_DIRECTORY

Files = Annotated[list[Path], Argument(help="Plain tables or vendors' files.", show_default=False)]
Data = Annotated[
    str, Option(envvar="HERDSTREAM_DATA", metavar="DIR", help="The data directory, or s3://BUCKET/PREFIX.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same numbers.")]
OneHerd = Annotated[str | None, Option("--herd", help="Only this herd.")]
Jobs = Annotated[int | None, Option(min=1, help="Processes to spread over.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread over this Dask scheduler's workers.")
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Write a report here: a page with plots, and its tables as CSV.")
]
Publish = Annotated[bool, Option("--publish", help="Make it the active model, also in a running service.")]
