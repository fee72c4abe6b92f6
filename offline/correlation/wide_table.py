"""corrMove's layout: a row for each time, and a pair of columns for each animal, as x1, x2, y1, y2."""

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from herdstream.records.errors import InputError
from herdstream.records.sheets.side_tables import open_side_table, read_side_table, side_numbers

TIME_NAMES = ("t", "time", "timestamp", "datetime", "date")
_EXPECTED = (*TIME_NAMES, "x1", "y1")
_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet"}
_AXIS = re.compile(r"(x|y|lon|lat)(?:[._ ](.+)|(\d+))", re.IGNORECASE)
_OF_LONG_TABLES = {"x", "y", "lon", "lat", "longitude", "latitude", "animal_id", "device_id"}

# By animal, then by axis, the column's name.
Pairs = dict[str, dict[str, str]]


def as_plain_table(table: Path | pd.DataFrame, herd: str | None) -> pd.DataFrame | None:
    """A wide table with a row for each fix; None for any other. `herd` keeps several such tables apart."""
    layout = _find_layout(_read_names(table))
    if layout is None:
        return None
    time_column, pairs = layout
    cells = read_side_table(table, _EXPECTED)
    parts: list[pd.DataFrame] = []
    for animal, axes in pairs.items():
        if set(axes) not in ({"x", "y"}, {"lon", "lat"}):
            raise InputError(
                f"{cells.attrs['name']}: the column {next(iter(axes.values()))} has no partner; "
                "each animal needs x and y, or lon and lat"
            )
        position = {axis: side_numbers(cells, column) for axis, column in axes.items()}
        names = {"animal_id": f"{herd}-{animal}", "herd_id": herd} if herd else {"animal_id": animal}
        part = pd.DataFrame({"time": cells[time_column]} | position | names)
        # The first animal keeps its empty rows, so that a bad time is reported at the table's own row.
        parts.append(part[np.isfinite(sum(position.values()))] if parts else part)
    return pd.concat(parts, ignore_index=True)


def _read_names(table: Path | pd.DataFrame) -> list[str]:
    if isinstance(table, pd.DataFrame):
        return list(map(str, table.columns))
    if not _SUFFIXES & {suffix.lower() for suffix in table.suffixes}:
        return []
    try:
        with ExitStack() as held:
            return open_side_table(table, held, _EXPECTED).names
    except InputError:
        return []  # The reader of plain tables says what is wrong with it.


def _find_layout(names: list[str]) -> tuple[str, Pairs] | None:
    lowered = {name.strip().lower(): name for name in names}
    pairs: Pairs = {}
    for name in names:
        if match := _AXIS.fullmatch(name.strip()):
            pairs.setdefault(match[2] or match[3], {})[match[1].lower()] = name
    time_column = next((lowered[name] for name in TIME_NAMES if name in lowered), None)
    if (
        time_column is None
        or sum(len(axes) == 2 for axes in pairs.values()) < 2
        or _OF_LONG_TABLES & set(lowered)
    ):
        return None
    return time_column, pairs
