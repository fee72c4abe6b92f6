"""Rows of a file that lie 1,024 weeks behind the rest, because a GPS receiver's week counter wrapped."""

import time
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from herdstream.models.flag_reasons import WEEK_ROLLOVER_US, Flag
from herdstream.models.units import DAY_US, SECOND_US
from herdstream.records.arrays import times_us
from herdstream.records.observations import Observations

_WRAP_DAYS = WEEK_ROLLOVER_US // DAY_US
# Wrapped rows, once put forward, are within this of the others. A longer pause ends a run of them.
_NEAR_DAYS = 60

Days = NDArray[np.int64]


class RolloverWatch:
    """`rescan` gives all the file's times. It is called only if some row is old enough to have wrapped."""

    def __init__(self, rescan: Callable[[], Iterable[pa.Array]]) -> None:
        self._rescan = rescan
        self._tomorrow = int(time.time()) * SECOND_US // DAY_US + 1
        self._wrapped_days: Days | None = None

    def mark(self, observations: Observations) -> Observations:
        return {
            kind: self._mark(table) if kind in ("fixes", "samples") else table
            for kind, table in observations.items()
        }

    def _mark(self, table: pa.Table) -> pa.Table:
        time_us = times_us(table)
        if time_us.min() // DAY_US + _WRAP_DAYS > self._tomorrow:
            return table
        if self._wrapped_days is None:
            self._wrapped_days = _find_wrapped(self._gather_days())
        wrapped = np.isin(time_us // DAY_US, self._wrapped_days)
        if not wrapped.any():
            return table
        doubt = pa.array(np.full(len(table), Flag.WEEK_ROLLOVER, np.uint8), mask=~wrapped)
        if "doubt" in table.column_names:
            doubt, table = pc.coalesce(table["doubt"], doubt), table.drop_columns("doubt")
        return table.append_column("doubt", doubt)

    def _gather_days(self) -> Days:
        days: Days = np.empty(0, np.int64)
        for times in self._rescan():
            days = np.union1d(days, times.drop_null().cast(pa.int64()).to_numpy() // DAY_US)
        return days[days <= self._tomorrow]


def _find_wrapped(days: Days) -> Days:
    """Of the days before a gap of about ten years, the runs that fit among the later ones when put forward."""
    gaps = np.flatnonzero(np.diff(days) > _WRAP_DAYS // 2)
    if not len(gaps):
        return days[:0]
    early, late = np.split(days, [gaps[-1] + 1])
    runs = np.split(early, np.flatnonzero(np.diff(early) > _NEAR_DAYS) + 1)
    least, most = late[0] - _WRAP_DAYS - _NEAR_DAYS, late[-1] - _WRAP_DAYS + _NEAR_DAYS
    return np.concatenate([days[:0], *(run for run in runs if run[-1] >= least and run[0] <= most)])
