"""The options with which every command on tracks chooses its fixes."""

from typing import Annotated, Any

from typer import Option

FIXES = "Which fixes"


def option(panel: str, metavar: str | None, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)


OnlyHerd = Annotated[str | None, option(FIXES, "HERD", "Only this herd.")]
Animals = Annotated[
    list[str] | None, option(FIXES, "ID", "Only this animal. Repeat it for each.", "--animal")
]
Start = Annotated[str | None, option(FIXES, "TIME", "From this time, as 2026-05-10.")]
End = Annotated[str | None, option(FIXES, "TIME", "Up to this time, which is left out.")]
Season = Annotated[
    str | None, option(FIXES, "DAYS", "Only these days of each year, as Nov-Mar or '15 May-30 Jun'.")
]
