"""What one table's columns mean, by its format and the user's word."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.flag_reasons import Flag
from herdstream.records.arrays import same_text
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import Mask, matches, tidy
from herdstream.records.reading.columns import (
    AXES,
    BURST_COLUMNS,
    IN_UNITS,
    LAST_RESORTS,
    MAX_COLUMNS,
    PLAIN,
    MissingColumn,
    keep_whole_kinds,
    plain,
    without_unit,
)
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.other_columns import name_others
from herdstream.records.reading.sources import Block, Source
from herdstream.records.reading.times import Columns, TimeHabits
from herdstream.records.reading.unpacking import OverLimit
from herdstream.records.reading.vendor_formats import recognise

_DATE_PARTS, _CLOCK_PARTS = ("year", "month", "day"), ("hour", "minute", "second")
_COUNTED_ROWS = 100_000
_UNITS = {"battery_v": "V", "battery_percent": "%", "temperature_c": "°C", "grazing_min": "min"}
_UNITS |= {"rumination_min": "min", "lon": "degrees", "lat": "degrees"}


class Layout:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.names = names = source.names
        place = source.name + source.header_place
        if len(names) > MAX_COLUMNS:
            raise OverLimit(f"{place}: there are more than {MAX_COLUMNS:,} columns, the limit")
        self.format = source.format or recognise(names)
        self.options = options if self.format else options.for_plain_table(names)
        self._at = {plain(name): at for at, name in reversed(list(enumerate(names)))}
        self.absent = {
            column: name for column, name in self.options.columns.items() if plain(name) not in self._at
        }
        try:
            self.positions = self._choose_columns(source)
        except InputError as error:
            found = ", ".join(repr(name[:30]) for name in names[:20])
            remedy = f"; {error.remedy}" if isinstance(error, MissingColumn) else ""
            raise InputError(f"{place}: {error}. The columns found are {found}{remedy}") from None
        self._others = name_others(names, self.positions)
        self.device = None
        if self.format and self.format.device_in_title and "device_id" not in self.positions:
            stated = re.search(self.format.device_in_title, source.title, re.IGNORECASE)
            self.device = stated and stated[1]

    def _choose_columns(self, source: Source) -> dict[str, int]:
        if self.absent and not self.format:
            column, name = next(iter(self.absent.items()))
            raise InputError(f"there is no column {name!r}, which --column gives for {column}")
        positions = (self.format.vocabulary if self.format else PLAIN).match(self.names, self.options.columns)
        if self.format and self.format.lists_deployments:
            return positions
        if "time" not in positions:
            for parts in (_CLOCK_PARTS,) if "date" in positions else (_DATE_PARTS, _CLOCK_PARTS):
                found = {part: self._at[part] for part in parts if part in self._at}
                if len(found) == 3 or found.keys() in ({"hour"}, {"hour", "minute"}):
                    positions |= found
        for columns, vocabulary in () if self.format else LAST_RESORTS.items():
            if positions.keys().isdisjoint(columns):
                unused = ["" if at in positions.values() else name for at, name in enumerate(self.names)]
                found = vocabulary.match(unused)
                positions |= {column: at for column, at in found.items() if not _numbers_rows(source, at)}
        return keep_whole_kinds(positions)

    @property
    def time_habits(self) -> TimeHabits:
        if self.format is None:
            return TimeHabits()
        renamed = (self.options.columns.keys() - self.absent.keys()) & {"time", "date"}
        return TimeHabits(self.format.utc and not renamed, self.format.day_first_with, serial_days=True)

    @property
    def other_names(self) -> list[str]:
        return [name for name, at in self._others.items() if self.names[at]]

    def name_of(self, column: str) -> str:
        """The table's own name or names for one of our columns."""
        if column != "time":
            return self.names[self.positions[column]] if column in self.positions else column
        parts = ("date", *_DATE_PARTS, "time", *_CLOCK_PARTS)
        return " + ".join(self.names[self.positions[part]] for part in parts if part in self.positions)

    def describe(self) -> dict[str, str]:
        """For each of our columns, the table's and its unit."""
        described = {"time": self.name_of("time") + " (UTC)" * self.time_habits.utc}
        declared = self.options.acceleration_scale()
        for column in self.positions:
            if column in ("time", "date", *_DATE_PARTS, *_CLOCK_PARTS, *BURST_COLUMNS[1:]):
                continue
            ours, unit = without_unit(column), _UNITS.get(column)
            if column in IN_UNITS:
                unit = IN_UNITS[column][1].unit
            elif column in AXES:
                unit = declared.unit if declared else "m/s²"
            elif column in ("x", "y"):
                unit = self.options.crs or "m"
            elif column in BURST_COLUMNS:
                ours, unit = "acceleration", "bursts of " + (declared.unit if declared else "e-obs counts")
            described[ours] = self.name_of(column) + (f" ({unit})" if unit else "")
        if self.device:
            described["device_id"] = f"{self.device}, from above the header"
        return described

    def columns(self, block: Block) -> dict[str, pa.Array]:
        """The block's cells under our names."""
        columns = {column: block.cells[at] for column, at in self.positions.items()}
        _join_time_parts(columns)
        if self.format is None:
            return columns
        for column in columns.keys() & {"animal_id", "device_id"}:
            columns[column] = _tidy_code(columns[column])
        if self.device:
            columns["device_id"] = same_text(self.device, len(block.cells[0]))
        if self.format.spare_time and (spare := self._at.get(plain(self.format.spare_time))) is not None:
            columns["time"] = pc.coalesce(tidy(columns["time"]), tidy(block.cells[spare]))
        invalid = self._fits(block, self.format.invalid) & ~self._fits(block, self.format.valid)
        if invalid.any():
            columns["doubt"] = pa.array(np.full(len(invalid), Flag.MARKED_INVALID, np.uint8), mask=~invalid)
        return columns

    def others(self, block: Block) -> Columns:
        return {name: block.cells[at] for name, at in self._others.items()}

    def _fits(self, block: Block, patterns: Mapping[str, str]) -> Mask:
        found = np.zeros(len(block.cells[0]), bool)
        for name, pattern in patterns.items():
            if (at := self._at.get(plain(name))) is not None:
                found |= matches(_tidy_code(block.cells[at]), f"^({pattern})$")
        return found


def _numbers_rows(source: Source, at: int) -> bool:
    """A serial number may be a collar's, or may count the rows from 0 or 1."""
    if plain(source.names[at]) != plain("serial_number") or not (block := next(source.blocks({}), None)):
        return False
    cells = _tidy_code(block.cells[at][:_COUNTED_ROWS]).drop_null().to_pylist()
    return len(cells) > 1 and any(
        all(cell.lstrip("0") == str(number or "") for number, cell in enumerate(cells, first))
        for first in (0, 1)
    )


def _tidy_code(cells: pa.Array) -> pa.Array:
    """Vendors write N/A for none, and a pass through pandas turns 17 into 17.0."""
    text = tidy(cells)
    if pc.ends_with(text, ".0").true_count:
        return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    return text


def _join_time_parts(columns: dict[str, pa.Array]) -> None:
    if "year" in columns:
        year, month, day = (_tidy_code(columns.pop(part)) for part in _DATE_PARTS)
        columns["date"] = pc.binary_join_element_wise(pc.utf8_lpad(year, 4, "0"), month, day, "-")
    if "hour" in columns:
        hour, minute, second = (
            _tidy_code(columns.pop(part)) if part in columns else "0" for part in _CLOCK_PARTS
        )
        date = tidy(columns["date"])
        has_clock = matches(date, r":|^\d{9}")
        clock = pc.if_else(matches(hour, ":"), hour, pc.binary_join_element_wise(hour, minute, second, ":"))
        columns["time"] = pc.if_else(has_clock, date, clock)
