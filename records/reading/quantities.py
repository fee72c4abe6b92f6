"""The numbers of one table, in our units."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.records.reading.acceleration_units import M_S2, Scale, doubt_scale
from herdstream.records.reading.cells import Faults, blank_out, parse_numbers, present, shows_decimal_mark
from herdstream.records.reading.columns import AXES, BURST_COLUMNS, IN_UNITS, NUMBERS, READING_SYNONYMS
from herdstream.records.reading.eobs_bursts import parse_bursts

_SAMPLES_JUDGED = 4096


class QuantityParser:
    """In a file, what one block shows about decimal marks and axes holds for the rest."""

    def __init__(self, acceleration: Scale | None, is_file: bool, decimal_comma: bool) -> None:
        self.notes: dict[str, str] = {}
        self._declared, self._acceleration = acceleration, acceleration or M_S2
        self._is_file = is_file
        self._decimal_comma = decimal_comma

    def parse(
        self, columns: Mapping[str, pa.Array], faults: Faults
    ) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """The numbers by column, and the cells of readings that hold something else, such as "low"."""
        given = {name: columns[name] for name in NUMBERS if name in columns}
        if self._is_file and not self._decimal_comma:
            self._decimal_comma = any(shows_decimal_mark(",", name, cells) for name, cells in given.items())
        values: dict[str, pa.Array] = {}
        unread: dict[str, pa.Array] = {}
        acceleration = self._acceleration
        for name, cells in given.items():
            if name in READING_SYNONYMS:
                numbers, unread[name] = self._parse_reading(name, cells)
            else:
                numbers = parse_numbers(name, cells, self._decimal_comma, faults)
            if name == "battery":
                found = self._split_battery(numbers)
            elif name in IN_UNITS or name in AXES:
                column, scale = IN_UNITS.get(name, (name, self._acceleration))
                found = {column: _rescale(numbers, scale)}
                acceleration = scale if column in AXES else acceleration
            else:
                found = {name: numbers}
            for column, numbers in found.items():
                values[column] = pc.coalesce(values[column], numbers) if column in values else numbers
        if values.keys() & set(AXES):
            self._complete_axes(values, columns.get("two_axes"))
            if self._is_file and "acceleration" not in self.notes:
                self._judge_unit(values, acceleration)
        if BURST_COLUMNS[0] in columns:
            values["burst"] = parse_bursts(columns, self._declared, faults, self.notes)
        return values, unread

    def _parse_reading(self, name: str, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        faults = Faults()
        numbers = parse_numbers(name, cells, self._decimal_comma, faults).cast(pa.float64())
        unread = np.isinf(numbers.to_numpy(zero_copy_only=False))
        for fault in faults:
            unread[fault.rows] = True
            self.notes.setdefault(
                name, f"Some cells of {name} were kept as text only: {fault.describe(fault.rows[0])}."
            )
        return blank_out(numbers, unread), blank_out(cells, ~unread)

    def _split_battery(self, numbers: pa.Array) -> dict[str, pa.Array]:
        self.notes["battery"] = (
            "The battery's unit is not stated, so it was told from each value's size; to state it, give "
            "--column with battery_v, battery_mv or battery_percent."
        )
        level = numbers.to_numpy(zero_copy_only=False)
        is_mv = level > 100
        is_v = (level < 15) & ((level != np.floor(level)) | (level == 3) | (level == 4))
        return {
            "battery_v": pa.array(np.where(is_mv, level / 1000, level), mask=~(is_mv | is_v)),
            "battery_percent": blank_out(numbers, is_mv | is_v),
        }

    def _complete_axes(self, values: dict[str, pa.Array], stated: pa.Array | None) -> None:
        """A file has two axes if it lacks a column. A row that stands alone has two if it fills just two."""
        given = [values[axis] for axis in AXES if axis in values]
        if self._is_file:
            if len(given) == 2:
                zero = pa.array(np.zeros(len(given[0])), mask=~(present(given[0]) | present(given[1])))
                values |= {axis: zero for axis in AXES if axis not in values}
                stated = pa.repeat(True, len(zero))
        elif (two := np.sum([present(axis) for axis in given], axis=0) == 2).any():
            zero = pa.array(np.zeros(len(two)), mask=~two)
            values |= {axis: pc.coalesce(values.get(axis, zero), zero) for axis in AXES}
            stated = pa.array(two, mask=~two)
        if stated is not None:
            values["two_axes"] = stated

    def _judge_unit(self, values: Mapping[str, pa.Array], scale: Scale) -> None:
        step = len(values["acc_x"]) // _SAMPLES_JUDGED + 1
        x, y, z = (values[axis].to_numpy(zero_copy_only=False)[::step].astype(float) for axis in AXES)
        with np.errstate(over="ignore"):
            norms = np.hypot(np.hypot(x, y), z)
        norms = norms[norms > 0]
        if len(norms) and (note := doubt_scale(scale, float(np.median(norms)), "two_axes" in values)):
            self.notes["acceleration"] = note


def _rescale(numbers: pa.Array, scale: Scale) -> pa.Array:
    if scale.factor == 1 and not scale.zero:
        return numbers
    return pc.multiply(pc.subtract(numbers.cast(pa.float64()), float(scale.zero)), scale.factor)
