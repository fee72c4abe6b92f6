"""A herd's hourly values as arrays of animals by hours, and sums over them that pass over gaps."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.kernel import Bools, Floats32, Ints
from herdstream.models.units import HOUR_US, as_time, ceil_to, floor_to
from herdstream.records import arrays
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.stored import SHARE
from herdstream.streams.dashboard.view import View, values

# Each divides a day, so that a period is the same time of day on every day.
PERIODS_H = (1, 2, 3, 4, 6, 8, 12, 24)


class HourGrid:
    """The span is of whole hours. Animals that are numbered after this is made are not in it."""

    def __init__(self, view: View, herd_id: str, span: Span) -> None:
        self.span, self.hours = span, (span.end_us - span.start_us) // HOUR_US
        self._parts = view.hours(herd_id, span)
        self.animals = len(view.names(herd_id))
        self._cells = [self.cells(values(rows, "animal_id"), arrays.times_us(rows)) for rows in self._parts]
        self.columns = {name for rows in self._parts for name in rows.column_names}
        self.activities = sorted(name.removeprefix(SHARE) for name in self.columns if name.startswith(SHARE))

    def cells(self, animal: Ints, time_us: Ints) -> Ints:
        """Hours follow one another in memory, as rows do in files."""
        return (time_us - self.span.start_us) // HOUR_US * self.animals + animal

    def _filled(self, blank: Any, columns: Iterable[Any]) -> NDArray[Any]:
        grid = np.full(self.hours * self.animals, blank)
        for cells, column in zip(self._cells, columns, strict=True):
            grid[cells] = column
        return grid.reshape(self.hours, self.animals).T

    def column(self, name: str) -> Floats32:
        return self._filled(np.float32("nan"), (values(rows, name) for rows in self._parts))

    def share(self, *activities: str) -> Floats32:
        """Of some activities together. An hour that another model classified has none of them."""

        def of(rows: pa.Table) -> Floats32:
            total: Floats32 = 0 * values(rows, "resting_share")
            for name in activities:
                total += np.nan_to_num(values(rows, SHARE + name))
            return total

        return self._filled(np.float32("nan"), map(of, self._parts))

    @cached_property
    def has_data(self) -> Bools:
        return self._filled(False, [True] * len(self._parts))

    @cached_property
    def last_heard_us(self) -> Ints:
        """The start of each animal's last hour with data, or 0."""
        hour = self.hours - 1 - self.has_data[:, ::-1].argmax(axis=1)
        return np.where(self.has_data.any(axis=1), self.span.start_us + hour * HOUR_US, 0)

    @cached_property
    def usual_gap_h(self) -> int:
        """From one hour with data to the next, among some of the animals."""
        animal, hour = np.nonzero(self.has_data[:: max(1, self.animals // 200)])
        gaps = np.diff(hour)[np.diff(animal) == 0]
        return int(np.median(gaps)) if len(gaps) else 1


def period_for(hours: float) -> int:
    return next((each for each in PERIODS_H if each >= hours), PERIODS_H[-1])


def whole_periods(span: Span, period_h: int, timezone: str) -> Span:
    """Widened to periods that count from the whole hour nearest to local midnight, at the span's end."""
    offset = as_time(span.end_us).astimezone(ZoneInfo(timezone)).utcoffset() or timedelta()
    offset_us, period_us = round(offset / timedelta(hours=1)) * HOUR_US, period_h * HOUR_US
    return Span(
        floor_to(span.start_us + offset_us, period_us) - offset_us,
        ceil_to(span.end_us + offset_us, period_us) - offset_us,
    )


def mean_of(grid: NDArray[Any], axis: int | None) -> NDArray[Any]:
    """Of the known values. Sums of a day's hours or fewer are quicker, and exact enough, in narrow types."""
    is_known, is_short = ~np.isnan(grid), axis is not None and grid.shape[axis] <= 24
    total = np.where(is_known, grid, 0).sum(axis, None if is_short else np.float64)
    with np.errstate(invalid="ignore"):
        return np.asarray(total / is_known.sum(axis, np.uint8 if is_short else np.int64))


def period_means(grid: Floats32, period_h: int) -> NDArray[Any]:
    """Animals by periods."""
    if period_h == 1:
        return grid
    return mean_of(grid.T.reshape(grid.shape[1] // period_h, period_h, len(grid)), 1).T
