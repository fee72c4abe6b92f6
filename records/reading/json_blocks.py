"""Decoded JSON rows, gathered into columns and converted a block at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.reading.bursts import Burst, expand_bursts
from herdstream.records.reading.columns import NUMBERS
from herdstream.records.reading.conversion import Converter
from herdstream.records.reading.json_text import check_nesting

# Rows are Python objects until they are converted, so a block is kept small.
_BLOCK_BYTES = 4 * 2**20
_BLOCK_CELLS = 500_000
_USUAL_COLUMNS = 8
_NONE = type(None)


@dataclass(frozen=True, eq=False)
class Layout:
    """The key under which rows of one shape hold each of our columns, and each other column."""

    columns: Mapping[str, Any]
    others: Mapping[str, Any]


class Block:
    """Rows on their way through one converter. `reasons` gains why each refused row was, by its origin."""

    def __init__(self, converter: Converter, reasons: dict[int, str]) -> None:
        self._converter, self._reasons = converter, reasons
        self._clear()

    def _clear(self) -> None:
        self._rows: list[Mapping[Any, Any]] = []
        self._origins: list[int] = []
        self._bursts: list[Burst] = []
        self._rows_by_layout: dict[Layout, list[int]] = {}
        self._most_rows = 0
        self._other_names: set[str] = set()
        self._size_bytes = 0

    def add(
        self, origin: int, layout: Layout, row: Mapping[Any, Any], size_bytes: int, burst: Burst | None = None
    ) -> bool:
        """Returns whether the block is now full. Either every row of a block has a burst or none has."""
        if layout not in self._rows_by_layout:
            self._rows_by_layout[layout] = []
            self._other_names.update(layout.others)
            self._most_rows = _BLOCK_CELLS // (len(self._other_names) + _USUAL_COLUMNS)
        self._rows_by_layout[layout].append(len(self._rows))
        self._rows.append(row)
        self._origins.append(origin)
        self._size_bytes += size_bytes
        if burst is not None:
            self._bursts.append(burst)
        return self._size_bytes > _BLOCK_BYTES or len(self._rows) > self._most_rows

    def convert(self) -> Observations:
        """The observations of the rows added since the last call."""
        if not self._rows:
            return {}
        refused: dict[int, str] = {}
        known, others = self._gather()
        columns = {name: _to_array(name, cells, refused) for name, cells in known.items()}
        texts = {name: _to_text(cells, refused) for name, cells in others.items()}
        if refused:
            # A row with no time is left out of the observations.
            timed = pa.array([at not in refused for at in range(len(self._rows))])
            columns["time"] = pc.if_else(timed, columns["time"], None)
        observations, faults = self._converter.convert(columns, texts)
        for fault in sorted(faults, key=lambda fault: not fault.fatal):
            prefix = "" if fault.cells is None else f"{fault.column}: "
            for at in fault.rows.tolist():
                if at not in refused:
                    refused[at] = prefix + fault.describe(at)
        if self._bursts and "samples" in observations:
            bursts = [burst for at, burst in enumerate(self._bursts) if at not in refused]
            observations["samples"] = expand_bursts(observations["samples"], bursts)
        for at, reason in refused.items():
            self._reasons.setdefault(self._origins[at], reason)
        self._clear()
        return observations

    def _gather(self) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
        """The values of our columns and of the others, None where a row has none."""
        known: dict[str, list[Any]] = {"time": [None] * len(self._rows)}
        others: dict[str, list[Any]] = {}
        rows = self._rows
        for layout, places in self._rows_by_layout.items():
            for columns, keys in ((known, layout.columns), (others, layout.others)):
                for name, key in keys.items():
                    cells = columns[name] = columns.get(name) or [None] * len(rows)
                    for at in places:
                        cells[at] = rows[at][key]
        return known, others


def _to_array(name: str, cells: list[Any], refused: dict[int, str]) -> pa.Array:
    if name == "doubt":
        return pa.array(cells, pa.uint8())
    types = set(map(type, cells)) - {_NONE}
    if types <= {str}:
        return pa.array(cells, pa.string())
    if types <= {int, float} and (name in NUMBERS or name == "time"):
        try:
            return pa.array(cells, pa.float64())
        except (pa.ArrowInvalid, OverflowError):
            pass  # A whole number that no float holds exactly.
    for at, cell in enumerate(cells):
        if type(cell) in (int, float):
            cells[at] = str(cell).removesuffix(".0")
        elif type(cell) not in (str, _NONE):
            refused.setdefault(at, f"{name}: expected text or a number, got {type(cell).__name__}")
            cells[at] = None
    return pa.array(cells, pa.string())


def _to_text(cells: list[Any], refused: dict[int, str]) -> pa.Array:
    """Strings as they are, and anything else as JSON."""
    for at, cell in enumerate(cells):
        if cell is not None and type(cell) is not str:
            try:
                if type(cell) in (dict, list):
                    check_nesting(cell, depth=2)
                cells[at] = msgspec.json.encode(cell).removesuffix(b".0")
            except InputError as error:
                refused.setdefault(at, str(error))
                cells[at] = None
    return pa.array(cells, pa.string())
