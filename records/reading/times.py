"""The time columns of one table, turned into UTC by one date format and one zone."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.units import DAY_US, SECOND_US
from herdstream.records.observations import TIME
from herdstream.records.reading.cells import (
    Faults,
    as_mask,
    as_text,
    blank_out,
    is_number,
    matches,
    present,
    tidy,
)
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.time_formats import (
    DAY_FIRST,
    MONTH_FIRST,
    USUAL_FORMATS,
    YEAR_FIRST,
    compile_format,
    formats_like,
    parse_written,
)

Columns = Mapping[str, pa.Array]

_LOCAL = pa.timestamp("us")
# 1979 to 2286. Spreadsheet serial numbers, elapsed seconds and 20260510080000 fall outside in any unit.
_UNIX_RANGE_S = (3 * 10**8, 10**10)
# The years 1678 to 2261, which every library downstream can hold.
_LIMIT_US = 9_214_000_000 * 10**6
_HAS_DATE = r"^\s*(\d{8}|\w+[-/. ]\w+[-/., ]+\d)"
_NOT_A_TIME = "write times like 2026-05-10T08:00:00Z or as Unix seconds"
# The --time-format of spreadsheets' serial days.
_SERIAL = "excel"
# 1979 to 2119, counted from 30 December 1899.
_SERIAL_RANGE_DAYS, _SERIAL_1970_DAYS = (29_000, 80_000), 25_569


@dataclass(frozen=True)
class TimeHabits:
    """What a table's format says about its times."""

    utc: bool = False
    day_first_with: str = ""  # The separators of dates that are day first, unless some date shows otherwise.
    serial_days: bool = False  # Whether a small number is a spreadsheet's.


class TimeParser:
    """`rescan` gives the whole table afresh, to settle day and month. Without it dates are year first."""

    def __init__(
        self, options: ReadOptions, rescan: Callable[[], Iterable[Columns]] | None, habits: TimeHabits
    ) -> None:
        self.notes: dict[str, str] = {}
        self._options, self._rescan, self._habits = options, rescan, habits
        self._serial_days = habits.serial_days or options.time_format == _SERIAL
        self._time_format = None if options.time_format == _SERIAL else options.time_format
        self._pattern = None if rescan else YEAR_FIRST
        if self._time_format is not None:
            self._pattern = compile_format(self._time_format)

    def parse(self, columns: Columns, faults: Faults, *, may_be_blank: bool = False) -> pa.Array:
        """Times in UTC, null where blank or impossible."""
        cells = _join_date_and_time(columns)
        if pa.types.is_timestamp(cells.type):
            times = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
        elif is_number(cells) and self._time_format is None:
            times = self._from_numbers(cells, faults)
        elif (times := self._from_iso(as_text(cells))) is None:
            cells = tidy(cells)
            times = self._from_text(cells, faults)
        times = times.cast(TIME) if times.type.tz else self._to_utc(times, cells, faults)
        time_us = times.view(pa.int64())
        time_us = (time_us.fill_null(0) if times.null_count else time_us).to_numpy()
        if len(time_us) and max(int(time_us.max()), -int(time_us.min())) > _LIMIT_US:
            times = blank_out(times, (time_us > _LIMIT_US) | (time_us < -_LIMIT_US))
        if times.null_count:
            given = present(cells)
            faults.add(~given & (not may_be_blank), "the time is blank", "time", fatal=False)
            faults.add(given & ~present(times), "is an impossible time", "time", cells, fatal=False)
        return times

    def _from_iso(self, text: pa.Array) -> pa.Array | None:
        """The quick way, for a column of nothing but strict ISO 8601."""
        if self._pattern not in (None, YEAR_FIRST) or text.null_count == len(text):
            return None
        for kind in (TIME, _LOCAL):
            try:
                text[:16].cast(kind)  # A cast that fails on every row is slow.
                times = text.cast(kind)
            except pa.ArrowInvalid:
                continue
            self._pattern = YEAR_FIRST
            return times
        return None

    def _from_numbers(self, cells: pa.Array, faults: Faults) -> pa.Array:
        if not self._serial_days:
            return _from_unix(cells, faults)
        days = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        serial = (days >= _SERIAL_RANGE_DAYS[0]) & (days < _SERIAL_RANGE_DAYS[1])
        # To the second: spreadsheets write about five decimals of a day.
        time_s = np.rint(np.where(serial, days - _SERIAL_1970_DAYS, 0) * (DAY_US // SECOND_US))
        local = pa.array(time_s.astype(np.int64) * SECOND_US, _LOCAL, mask=~serial)
        return pc.coalesce(self._to_utc(local, cells, faults), _from_unix(blank_out(cells, serial), faults))

    def _from_text(self, text: pa.Array, faults: Faults) -> pa.Array:
        time_format = self._time_format
        numeric = matches(text, r"^\d+([.,]\d*)?(e\+?\d+)?$") & (time_format is None)
        numbers = pc.replace_substring(blank_out(text, ~numeric), ",", ".").cast(pa.float64())
        unix = self._from_numbers(numbers, faults)
        text = blank_out(text, numeric)
        if text.null_count == len(text):
            return unix
        self._pattern = self._pattern or self._choose_format(text, faults)
        written = parse_written(text, self._pattern)
        if time_format is not None:
            problem = f"does not fit --time-format {time_format!r}; correct one of them"
        elif self._rescan:
            problem = f"is not a time in the table's one format; {_NOT_A_TIME}, or give --time-format"
        else:
            problem = f"is not a time; {_NOT_A_TIME}"
        faults.add(present(text) & ~written.matched, problem, "time", text)
        zoned = pa.array(written.time_us, TIME, mask=~(written.possible & written.zoned))
        local = pa.array(written.time_us, _LOCAL, mask=~(written.possible & ~written.zoned))
        return pc.coalesce(unix, zoned, self._to_utc(local, text, faults))

    def _choose_format(self, text: pa.Array, faults: Faults) -> str:
        sample = text.drop_null()[:100]
        pattern = max(USUAL_FORMATS, key=lambda usual: int(matches(sample, usual).sum()))
        if pattern != DAY_FIRST:
            return pattern
        assert self._rescan is not None
        order_matters = contradicts = False
        for dates in chain([text], (tidy(_join_date_and_time(columns)) for columns in self._rescan())):
            day_first, month_first = parse_written(dates, DAY_FIRST), parse_written(dates, MONTH_FIRST)
            order_matters |= bool((day_first.time_us != month_first.time_us).any())
            only_day_first = (day_first.possible & ~month_first.possible).any()
            only_month_first = (month_first.possible & ~day_first.possible).any()
            if contradicts := bool(only_day_first and only_month_first):
                break
            if only_day_first or only_month_first:
                order = "day" if only_day_first else "month"
                self.notes["order"] = f"Dates were read {order} first, as some can be read no other way."
                return DAY_FIRST if only_day_first else MONTH_FIRST
        marks = self._habits.day_first_with
        if order_matters and marks and not contradicts and matches(sample, rf"^\d+[{marks}]").any():
            self.notes["order"] = (
                "Dates were read day first, as this format writes them; if they are not, give --time-format."
            )
        elif order_matters:
            unclear = matches(text, DAY_FIRST)
            day_first_format, month_first_format = formats_like(text[int(unclear.argmax())].as_py())
            problem = (
                "may be day first or month first, and the other dates do not settle it; "
                f"give --time-format {day_first_format!r} or {month_first_format!r}, "
                "or the same as time_format under [tables] in the site file"
            )
            faults.add(unclear, problem, "time", text)
        return DAY_FIRST

    def _to_utc(self, local: pa.Array, cells: pa.Array, faults: Faults) -> pa.Array:
        if self._habits.utc or local.null_count == len(local):
            return local.cast(TIME)
        zone = self._options.timezone or self._options.site.timezone
        if zone is None:
            self.notes["zone"] = "Times with no zone were taken as UTC; if they are local, give --timezone."
            return local.cast(TIME)
        origin = "--timezone" if self._options.timezone else "the site file"
        self.notes["zone"] = f"Times with no zone were taken as {zone}, from {origin}."
        early, late = (
            pc.assume_timezone(local, zone, ambiguous=side, nonexistent=side).cast(TIME)
            for side in ("earliest", "latest")
        )
        unclear = as_mask(pc.not_equal(early, late))
        if unclear.any():
            real = as_mask(pc.equal(pc.local_timestamp(late.cast(pa.timestamp("us", zone))), local))
            fix = "add its offset from UTC, or for a clock with no summer time use a zone like Etc/GMT-1"
            faults.add(unclear & real, f"is ambiguous in {zone}, as clocks went back; {fix}", "time", cells)
            faults.add(unclear & ~real, f"does not exist in {zone}, as clocks went on; {fix}", "time", cells)
        return early


def _join_date_and_time(columns: Columns) -> pa.Array:
    date, time = columns.get("date"), columns.get("time")
    if time is not None and pa.types.is_duration(time.type):
        time = time.cast(pa.duration("us"), safe=False).view(pa.time64("us"))
    if date is None or time is None:
        return date if time is None else time
    if pa.types.is_timestamp(time.type):
        return time
    if pa.types.is_timestamp(date.type):
        date = date.cast(pa.date32())
    time = tidy(time)
    return pc.if_else(matches(time, _HAS_DATE), time, pc.binary_join_element_wise(tidy(date), time, " "))


def _from_unix(cells: pa.Array, faults: Faults) -> pa.Array:
    """Seconds, milli-, micro- or nanoseconds, told apart by size. Zero is a clock that was never set."""
    numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    time_us = np.zeros(len(numbers), np.int64)
    for per_s in (1, 10**3, 10**6, 10**9):
        fits = (numbers >= float(_UNIX_RANGE_S[0] * per_s)) & (numbers < float(_UNIX_RANGE_S[1] * per_s))
        time_us[fits] = np.rint(numbers[fits] * (10**6 / per_s))
    wrong = (time_us == 0) & (numbers != 0) & ~np.isnan(numbers)
    faults.add(
        wrong,
        f"is no Unix time from 1979 to 2286; {_NOT_A_TIME}, or for spreadsheet days give --time-format {_SERIAL}",
        "time",
        cells,
    )
    return pa.array(time_us, TIME, mask=time_us == 0)
