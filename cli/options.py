"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_READING = "Reading tables"

Files = Annotated[list[Path], Argument(help="Plain tables, CSV or Parquet.", show_default=False)]
Data = Annotated[Path, Option(envvar="HERDSTREAM_DATA", help="The data directory.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same numbers.")]
OneHerd = Annotated[str | None, Option("--herd", help="Only this herd.")]

Site = Annotated[Path | None, Option(help="The site file (TOML).", rich_help_panel=_READING)]
Timezone = Annotated[
    str | None, Option(help="Of times that state none, as Africa/Nairobi.", rich_help_panel=_READING)
]
Crs = Annotated[str | None, Option(help="Of x and y, as EPSG:32633.", rich_help_panel=_READING)]
TimeFormat = Annotated[str | None, Option(help="As '%d/%m/%Y %H:%M'.", rich_help_panel=_READING)]
Herd = Annotated[str | None, Option(help="The herd of rows that name none.", rich_help_panel=_READING)]
