"""What the watch remembers of the result tables. A rule names the feeds that it reads, and may define its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from herdstream.models.baselines import BASELINE_DAYS
from herdstream.models.kernel import Floats
from herdstream.models.ledger import INTERVAL_ROWS, Combine
from herdstream.models.positions.spells import EARLIER_GAPS
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US

# The earlier days, and a day's window before the earliest.
BASELINE_US = (BASELINE_DAYS + 1) * DAY_US + 6 * HOUR_US
SLOT_US = 30 * MINUTE_US


class Feed(NamedTuple):
    """Columns of a table, as float32, thinned to a row for each subject and cell of time."""

    # Its ledger is checkpointed under this name, so a feed that changes its columns needs a new one.
    name: str
    table: str
    columns: tuple[str, ...]
    cell_us: int
    # A subject keeps this much before its newest row, and so many rows more. A rule must look back no further.
    keep_us: int
    keep_rows: int = 1
    # Under "sum" and "max" a row is dated at the end of its cell, when it is complete.
    combine: Combine = "first"
    # The column that names the subject. With "herd_id" there is only one.
    by: str = "animal_id"
    # Gives the values in place of the plain columns. `columns` then holds the beginnings of the names it reads.
    derive: Callable[[pa.Table], Floats] | None = None

    def values(self, table: pa.Table) -> Floats:
        """A row of nothing but NaN is left out of the ledger."""
        return self.derive(table) if self.derive else numbers(table, *self.columns)


def numbers(table: pa.Table, *names: str) -> Floats:
    """Columns side by side. What is absent, not finite or too large for a ledger is NaN."""
    found = np.full((len(table), len(names)), np.nan)
    present = set(table.column_names)
    for place, name in enumerate(names):
        if name in present and table[name].null_count < len(table):
            found[:, place] = table[name].to_numpy()
    found[np.abs(found) > 1e30] = np.nan
    return found


def _positions(fixes: pa.Table) -> Floats:
    """The history passes on good fixes only, and a herd's are all of one kind."""
    positions = numbers(fixes, "lon", "lat")
    planar = np.isnan(positions[:, 0])
    return np.where(planar[:, None], numbers(fixes, "x", "y"), positions) if planar.any() else positions


MIN_WINDOWS = 3


def _hours(hourly: pa.Table) -> Floats:
    values = numbers(hourly, "grazing_share", "", "vedba_m_s2")
    chewing = numbers(
        hourly, *(name for name in hourly.column_names if name.casefold().startswith("share_rumin"))
    )
    values[:, RUMINATION] = np.where(np.isnan(chewing).all(axis=1), np.nan, np.nansum(chewing, axis=1))
    values[~(numbers(hourly, "windows")[:, 0] >= MIN_WINDOWS)] = np.nan
    return values


def _reports(readings: pa.Table) -> Floats:
    """Sums and counts, so that an hour has the mean of its reports whatever span each of them covers."""
    minutes = numbers(readings, "grazing_min", "rumination_min")
    known = minutes >= 0
    values = np.hstack([np.where(known, minutes, 0), known])
    return np.where(known.any(axis=1, keepdims=True), values, np.nan)


_PLACE = ("lon", "lat", "x", "y", "flag")
TRACK = Feed("track", "fixes", _PLACE, SLOT_US, 8 * DAY_US, 2 * INTERVAL_ROWS, derive=_positions)
RECENT = Feed("recent", "fixes", _PLACE, MINUTE_US, 95 * MINUTE_US, 2 * INTERVAL_ROWS, derive=_positions)

GRAZING, RUMINATION, VEDBA = range(3)
_HOURLY = ("windows", "path_fixes", "grazing_share", "share_", "vedba_m_s2")
HOURS = Feed("hours", "hourly", _HOURLY, HOUR_US, BASELINE_US, combine="max", derive=_hours)
_MINUTES = ("grazing_min", "rumination_min")
REPORTS = Feed("reports", "readings", _MINUTES, HOUR_US, BASELINE_US, combine="sum", derive=_reports)

# When each collar was heard: on arrival if the herd is live, else at its rows' own times. The history fills it.
HEARD = Feed("heard", "", (), 15 * MINUTE_US, 7 * DAY_US, EARLIER_GAPS + 1)
# From `RECENT`, by the history: pace over short steps and over long ones, and the shares of time spent walking
# and travelling.
MOVES = Feed("paces", "", (), HOUR_US, BASELINE_US)
