"""An observer's sheet of who did what from when to when, as people type it."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.models.kernel import Bools, Ints
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records.errors import InputError
from herdstream.records.reading.cells import MISSING, Faults
from herdstream.records.reading.columns import plain
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.times import TimeHabits, TimeParser
from herdstream.records.sheets.side_tables import Table, read_side_table, row_fault

MAX_ROWS = 1_000_000
# An end that is given by the clock alone may be after midnight, and one that is not given may be the next
# row's start, if the bout is then no longer than these.
LONGEST_OVERNIGHT_US, LONGEST_OPEN_US = 6 * HOUR_US, HOUR_US

_WHO = (
    "animal",
    "cow",
    "individual",
    "subject",
    "focal",
    "focalanimal",
    "eartag",
    "tag",
    "bird",
    "sheep",
    "",
)
_FROM, _TO = ("start", "begin", "from", "started", "onset"), ("end", "stop", "to", "until", "finish", "ended")
# By preference.
_NAMES = {
    "animal": [
        who + suffix for who in _WHO for suffix in ("id", "", "no", "nr", "number", "name") if who + suffix
    ],
    "activity": ["activity", "behaviour", "behavior", "activitytype", "label", "state", "posture", "class"],
    "start": [*(form for word in _FROM for form in (word, f"{word}time", f"time{word}")), "time", "datetime"],
    "end": [form for word in _TO for form in (word, f"{word}time", f"time{word}")],
    "date": ["date", "startdate", "observationdate", "day"],
    "end_date": ["enddate"],
    "minutes": ["durationmin", "durationminutes", "minutes"],
    "seconds": ["durations", "durationsec", "durationseconds", "seconds"],
    "duration": ["duration"],
    "ruminating": ["ruminating", "rumination"],
}
_DITTO = ('"', "''", "〃", "”", "ditto", "idem", "same")
_NO_ACTIVITY = ("end", "?", "unknown", "out of sight", "out of view", "not visible", "oos")
_YES = ("1", "y", "yes", "true", "x", "r", "ruminating")
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.h] ?(\d\d)(?:[:.m](\d\d(?:[.,]\d+)?)s?)?|(\d\d)|h)? ?(?:([ap])\.?m\.?|h|hrs)?"
)
_DATED = re.compile(r"(\d{1,4}[-/. ]+\w+[-/., ]+\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})(?:(?:t|,? +)(.+))?")
_YEAR_LAST = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?= )")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? +")

Cells = list[str | None]


class Bout(NamedTuple):
    animal_id: str
    start_us: int
    end_us: int
    activity: str


class Observed(NamedTuple):
    name: str
    bouts: list[Bout]
    notes: list[str]  # What was assumed or left out.


def read_sheet(table: Table, options: ReadOptions, has_data: Callable[[Ints], Bools]) -> Observed:
    """`has_data` says which times the collars cover. It settles whether 05/06 is in May or in June."""
    frame = read_side_table(table, {name for names in _NAMES.values() for name in names})
    reader = _Reader(frame, replace(options, time_format=None))
    animals, activities = reader.filled_down("animal"), reader.activities()
    start_us, end_us = reader.spans(has_data)
    bouts, unended = [], 0
    for row, (animal, activity) in enumerate(zip(animals, activities, strict=True)):
        if activity is None:
            continue
        if animal is None or not start_us[row]:
            raise reader.fault(row, f"it has no {'animal' if animal is None else 'start time'}")
        if not end_us[row]:
            goes_on = row + 1 < len(animals) and animals[row + 1] == animal
            if not goes_on or not 0 <= start_us[row + 1] - start_us[row] <= LONGEST_OPEN_US:
                unended += 1
                continue
            end_us[row] = start_us[row + 1]
        if not 0 <= end_us[row] - start_us[row] <= DAY_US:
            raise reader.fault(row, "it ends before it starts, or over a day later; use the 24-hour clock")
        bouts.append(Bout(animal, int(start_us[row]), int(end_us[row]), activity))
    if unended:
        reader.notes.append(f"Rows with no end, and no next row to end them, were left out: {unended:,}.")
    if not bouts:
        raise InputError(f"{reader.name}: no row has an activity, a start and an end")
    return Observed(reader.name, bouts, reader.notes)


class _Reader:
    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        self.name, self.notes = str(frame.attrs["name"]), list[str]()
        self._frame, self._options = frame, options
        if len(frame) > MAX_ROWS:
            raise InputError(f"{self.name}: it has more than {MAX_ROWS:,} rows, the limit")
        # A heading may explain itself in brackets, as in "Start (hh:mm)".
        written = {plain(re.sub(r"[(\[].*", "", name)): place for place, name in enumerate(frame.columns)}
        written |= {plain(name): place for place, name in enumerate(frame.columns)}
        self._places = {
            ours: places[0]
            for ours, names in _NAMES.items()
            if (places := [written[name] for name in names if name in written])
        }
        if absent := [name for name in ("animal", "start", "activity") if name not in self._places]:
            raise InputError(
                f"{self.name}: it has no column for the {' or the '.join(absent)}. Name them animal, date, "
                f"start, end and activity. It has: {', '.join(map(str, frame.columns[:12]))}"
            )

    def fault(self, row: int, problem: str) -> InputError:
        return row_fault(self._frame, row, problem)

    def cells(self, name: str) -> Cells:
        if name not in self._places:
            return [None] * len(self._frame)
        column = self._frame.iloc[:, self._places[name]]
        return [None if pd.isna(cell) or cell in MISSING else " ".join(cell.split()) for cell in column]

    def filled_down(self, name: str, *, blanks: bool = True) -> Cells:
        """People write an animal or a date once, and then leave it blank or put ditto marks."""
        cells = self.cells(name)
        for row, cell in enumerate(cells):
            if blanks if cell is None else cell.casefold() in _DITTO:
                cells[row] = cells[row - 1] if row else None
        return cells

    def activities(self) -> Cells:
        names = (cell and cell.casefold() for cell in self.filled_down("activity", blanks=False))
        return [
            None
            if name is None or name in _NO_ACTIVITY
            else name + " ruminating" * ((mark or "").casefold() in _YES and "rumin" not in name)
            for name, mark in zip(names, self.cells("ruminating"), strict=True)
        ]

    def spans(self, has_data: Callable[[Ints], Bools]) -> tuple[Ints, Ints]:
        """Starts and ends, 0 where there is none."""
        dates, own_dates = self.filled_down("date"), self.cells("date")
        starts, ends, carried, same_day = [], [], [], []
        date = None
        for row, (start, end, end_date) in enumerate(
            zip(*map(self.cells, ("start", "end", "end_date")), strict=True)
        ):
            (start_date, start_clock), (own_end_date, end_clock) = _parts(start), _parts(end)
            date = start_date or _parts(dates[row])[0] or dates[row] or date
            if start and date is None:
                raise self.fault(row, f"{start[:40]!r} has no date; add a column date")
            if start and start_clock is None:
                raise self.fault(row, f"{start[:40]!r} has no time of day")
            end_date = own_end_date or _parts(end_date)[0]
            starts.append(start_clock and f"{date} {start_clock}")
            ends.append(end_clock and f"{end_date or date} {end_clock}")
            carried.append(start_date is None and own_dates[row] in (None, *_DITTO))
            same_day.append(end_date is None)
        start_us, end_us = np.split(self._times(starts + ends, has_data), 2)
        overnight = np.array(same_day) & (end_us > 0) & (end_us + DAY_US - start_us <= LONGEST_OVERNIGHT_US)
        end_us[overnight] += DAY_US
        # A date that was written once, in the evening, does not hold after midnight.
        days = previous_us = 0
        for row in np.flatnonzero(start_us).tolist():
            days = (
                days + (previous_us - start_us[row] >= DAY_US - LONGEST_OVERNIGHT_US) if carried[row] else 0
            )
            previous_us = start_us[row]
            start_us[row] += days * DAY_US
            end_us[row] += days * DAY_US * bool(end_us[row] and same_day[row])
        for name, unit_us in (("minutes", MINUTE_US), ("seconds", SECOND_US), ("duration", None)):
            for row, cell in enumerate(self.cells(name) if "end" not in self._places else ()):
                if cell and not end_us[row]:
                    end_us[row] = start_us[row] + self._duration_us(row, cell, unit_us)
        return start_us, end_us

    def _duration_us(self, row: int, cell: str, unit_us: int | None) -> int:
        if unit_us and re.fullmatch(r"\d{1,6}([.,]\d+)?", cell):
            return round(float(cell.replace(",", ".")) * unit_us)
        if clock := re.fullmatch(r"(\d\d?):(\d\d):(\d\d)", cell):
            return int(clock[1]) * HOUR_US + int(clock[2]) * MINUTE_US + int(clock[3]) * SECOND_US
        raise self.fault(row, f"{cell[:40]!r} is no clear duration; write 0:05:00, or head it duration_min")

    def _times(self, texts: Cells, has_data: Callable[[Ints], Bools]) -> Ints:
        readings = {order: self._parse(texts, order) for order in ("day", "month")}
        sound = {order: time_us for order, (time_us, faults) in readings.items() if not faults}
        if not sound:
            faults = min(
                (faults for _, faults in readings.values()), key=lambda each: sum(len(f.rows) for f in each)
            )
            place = int(faults[0].rows[0])
            # The reader's other advice is about options of the collars' files.
            problem = faults[0].problem if "clocks" in faults[0].problem else "is not a date and time"
            raise self.fault(
                place % len(self._frame),
                f"{str(texts[place])[:40]!r} {problem}; write them like 2026-05-10 and 14:05",
            )
        if len(sound) == 1 or np.array_equal(sound["day"], sound["month"]):
            return next(iter(sound.values()))
        covered = {order: int(has_data(time_us).sum()) for order, time_us in sound.items()}
        order = max(covered, key=covered.__getitem__)
        if covered["day"] == covered["month"] and not any(re.match(r"\d\d?\.", text or "") for text in texts):
            raise InputError(
                f"{self.name}: its dates may be day first or month first, and the collars' dates do not settle "
                "it; write them year first, like 2026-05-10"
            )
        self.notes.append(f"Dates were read {order} first.")
        return sound[order]

    def _parse(self, texts: Cells, first: str) -> tuple[Ints, Faults]:
        def year_first(date: re.Match[str]) -> str:
            day, month = (date[1], date[2]) if first == "day" else (date[2], date[1])
            return f"{date[3] if len(date[3]) == 4 else '20' + date[3]}-{month}-{day}"

        cells = pa.array([text and _YEAR_LAST.sub(year_first, text) for text in texts], pa.string())
        parser, faults = TimeParser(self._options, list, TimeHabits()), Faults()
        times = parser.parse({"time": cells}, faults, may_be_blank=True)
        if "zone" in parser.notes:
            zone = self._options.timezone or self._options.site.timezone or "UTC"
            note = f"Times with no zone were taken as {zone}; if they are not, give --labels-timezone."
            self.notes += [note] * (note not in self.notes)
        return times.view(pa.int64()).fill_null(0).to_numpy().copy(), faults


def _parts(cell: str | None) -> tuple[str | None, str | None]:
    """A cell's date and its time of day. 9.05, 9h05, 0905 and 9:05 a.m. all become 9:05."""
    if cell is None:
        return None, None
    if re.fullmatch(r"[3-7]\d{4}", cell):  # A spreadsheet's count of days.
        return str(np.datetime64("1899-12-30") + int(cell)), None
    date, clock = None, _WEEKDAY.sub("", cell.casefold())
    if not _CLOCK.fullmatch(clock) and (dated := _DATED.fullmatch(clock)):
        date, clock = re.sub(r"(?<=[a-z]{3}[-/ ])(\d\d)$", r"20\1", dated[1]), dated[2]
    if clock and (typed := _CLOCK.fullmatch(clock)):
        hour, minute, second, bare_minute, half = typed.groups()
        clock = f"{hour}:{minute or bare_minute or '00'}:{second or '00'}{f' {half}m' if half else ''}"
    return date, clock
