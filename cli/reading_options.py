"""The options of every command that reads tables."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

# By the keys of `Reading`: the type, what stands for the value, and the help.
_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "site": (Path, "FILE", "The site file (TOML)."),
    "timezone": (str, "ZONE", "Of times that state none, as Africa/Nairobi."),
    "crs": (str, "CODE", "Of x and y, as EPSG:32633."),
    "time_format": (str, "FORMAT", "As '%d/%m/%Y %H:%M'."),
    "herd": (str, "NAME", "The herd of rows that name none."),
    "species": (str, "NAME", "The species of rows that name none."),
    "columns": (
        list[str],
        "OURS=NAME",
        "Our name for a column and the table's, as lon=GPS_X. Repeat it for each.",
    ),
    "acc_unit": (str, "UNIT", "Of acceleration: m/s2 (the default), g, mg or counts."),
    "counts_per_g": (float, "N", "For acceleration in counts, as 1024."),
    "zero_count": (float, "N", "For acceleration in counts: the count at 0 g."),
}
_FLAGS = {"columns": "--column"}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `**reading` to Typer as these options."""
    *own, reading = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name,
            reading.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None,
                Option(
                    _FLAGS.get(name, "--" + name.replace("_", "-")),
                    metavar=metavar,
                    help=text,
                    rich_help_panel="Reading tables",
                ),
            ],
        )
        for name, (kind, metavar, text) in _OPTIONS.items()
    ]
    command.__dict__["__signature__"] = inspect.Signature([*own, *shared])
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    return command
