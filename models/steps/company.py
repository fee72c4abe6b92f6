"""The rest of the group: where each animal was last seen, where they have been, and where they slept."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Ints, kernel
from herdstream.models.steps.paths import StepRule, Tracks
from herdstream.models.units import DAY_US, HOUR_US

NOBODY = -1
# A group that is first seen later in the day than this is no longer at its sleep site.
LATEST_WAKING_US = 9 * HOUR_US
TIMES_AT_ONCE = 256

Rows = NDArray[np.int32]


def last_seen(tracks: Tracks, focal: Ints, since_us: Ints, before_us: Ints) -> Floats:
    """[query, animal, xy]: each animal's last fix in a span that excludes its end. NaN for none, and the focal."""
    found = np.full((len(focal), tracks.animals, 2), np.nan)
    _fill_last_seen(tracks.offsets, tracks.time_us, tracks.xy, focal, since_us, before_us, found)
    return found


def social_density(points: Floats, others: Floats, radius_m: float) -> Floats:
    """The share of the others [step, animal, xy] within the radius of each of [step, option, xy]."""
    found = np.zeros(points.shape[:2])
    _fill_density(np.ascontiguousarray(points), others, float(radius_m), found)
    return found


class Visits:
    """A spatial hash of every fix, to ask who has been within `radius_m` of a point."""

    def __init__(self, tracks: Tracks, radius_m: float) -> None:
        self._tracks, self._radius_m = tracks, float(radius_m)
        buckets = 2 ** max(len(tracks.time_us) // 4, 1).bit_length()
        self._starts, self._rows = np.zeros(buckets + 2, np.int32), np.empty(len(tracks.time_us), np.int32)
        _fill_buckets(tracks.xy, 2 * self._radius_m, self._starts, self._rows)

    def count(
        self, points: Floats, focal: Ints, since_us: Ints, before_us: Ints, most: int = 2**31
    ) -> Floats:
        """How many other animals came by each of [step, option, xy] in each step's span, up to `most`."""
        found, tracks = np.zeros(points.shape[:2]), self._tracks
        index = (self._radius_m, self._starts, self._rows, tracks.offsets, tracks.time_us, tracks.xy)
        _count_visitors(*index, np.ascontiguousarray(points), focal, since_us, before_us, most, found)
        return found


class SleepSites(NamedTuple):
    """Each holds from when it was found until the day ends."""

    since_us: Ints = np.empty(0, np.int64)
    xy: Floats = np.empty((0, 2))

    def at(self, time_us: Ints, rule: StepRule) -> Floats:
        latest = np.searchsorted(self.since_us, time_us, "right")
        today = latest > np.searchsorted(self.since_us, rule.day_start_us(time_us))
        return np.vstack([[np.nan, np.nan], self.xy])[latest * today]

    def extended(self, tracks: Tracks, times_us: Ints, quorum: int, rule: StepRule) -> "SleepSites":
        """With the centroid at the first of these fix times, on each new day, when a quorum is in sight."""
        early_us = np.unique(times_us[rule.time_of_day_us(times_us) <= LATEST_WAKING_US])
        since_us, xy = list(self.since_us), list(self.xy)
        for day_us in np.setdiff1d(rule.day_start_us(early_us), rule.day_start_us(self.since_us)):
            first, end = np.searchsorted(early_us, [day_us, day_us + DAY_US])
            for start in range(first, end, TIMES_AT_ONCE):
                at_us = early_us[start : min(start + TIMES_AT_ONCE, end)]
                seen = last_seen(
                    tracks, np.full(len(at_us), NOBODY), np.maximum(at_us - rule.gap_us, day_us), at_us
                )
                enough = np.isfinite(seen[:, :, 0]).sum(axis=1) >= quorum
                if enough.any():
                    since_us.append(at_us[enough.argmax()])
                    xy.append(np.nanmean(seen[enough.argmax()], axis=0))
                    break
        return SleepSites(np.array(since_us, np.int64), np.reshape(xy, (-1, 2)))


@dataclass(frozen=True)
class Company:
    """One herd, as its members' steps see it."""

    tracks: Tracks
    visits: Visits | None
    sleep_sites: SleepSites


@kernel()
def _fill_last_seen(
    offsets: Ints, time_us: Ints, xy: Floats, focal: Ints, since_us: Ints, before_us: Ints, found: Floats
) -> None:
    for animal in range(len(offsets) - 1):
        first, end = offsets[animal], offsets[animal + 1]
        after = first
        for query in range(len(focal)):
            # Queries mostly come in time order, so the search widens from the last answer.
            low = after if after > first and time_us[after - 1] < before_us[query] else first
            after, reach = low, 1
            while after < end and time_us[after] < before_us[query]:
                low, after, reach = after + 1, min(after + reach, end), 2 * reach
            while low < after:
                middle = (low + after) // 2
                if time_us[middle] < before_us[query]:
                    low = middle + 1
                else:
                    after = middle
            if animal != focal[query] and after > first and time_us[after - 1] >= since_us[query]:
                found[query, animal, 0], found[query, animal, 1] = xy[after - 1, 0], xy[after - 1, 1]


@kernel()
def _fill_density(points: Floats, others: Floats, radius_m: float, found: Floats) -> None:
    for step in range(len(points)):
        for option in range(points.shape[1]):
            seen = near = 0
            for animal in range(others.shape[1]):
                east_m = others[step, animal, 0] - points[step, option, 0]
                north_m = others[step, animal, 1] - points[step, option, 1]
                seen += not math.isnan(east_m)
                near += east_m**2 + north_m**2 <= radius_m**2
            found[step, option] = near / max(seen, 1)


@kernel()
def _bucket(column: int, row: int, buckets: int) -> int:
    return (column + row * 2_654_435_761) & (buckets - 1)


@kernel()
def _fill_buckets(xy: Floats, cell_m: float, starts: Rows, rows: Rows) -> None:
    """A counting sort, which leaves each bucket in order of animal and time."""
    for counting in (True, False):
        for row in range(len(xy)):
            bucket = _bucket(
                math.floor(xy[row, 0] / cell_m), math.floor(xy[row, 1] / cell_m), len(starts) - 2
            )
            if counting:
                starts[bucket + 2] += 1
            else:
                rows[starts[bucket + 1]] = row
                starts[bucket + 1] += 1
        if counting:
            for bucket in range(1, len(starts)):
                starts[bucket] += starts[bucket - 1]


@kernel()
def _first_from(ordered: Rows | Ints, low: int, high: int, least: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < least:
            low = middle + 1
        else:
            high = middle
    return low


@kernel()
def _count_visitors(
    radius_m: float,
    starts: Rows,
    rows: Rows,
    offsets: Ints,
    time_us: Ints,
    xy: Floats,
    points: Floats,
    focal: Ints,
    since_us: Ints,
    before_us: Ints,
    most: int,
    found: Floats,
) -> None:
    animals = len(offsets) - 1
    # Each animal's rows within the step's span, found when first needed; and the last point it was counted at.
    spans, counted = np.full((animals, 3), -1), np.full(animals, -1)
    for step in range(len(points)):
        for option in range(points.shape[1]):
            x, y, point = points[step, option, 0], points[step, option, 1], step * points.shape[1] + option
            # Cells are two radii wide, so four of them cover the circle.
            west, south = math.floor(x / (2 * radius_m) - 0.5), math.floor(y / (2 * radius_m) - 0.5)
            for corner in range(4):
                bucket = _bucket(west + corner % 2, south + corner // 2, len(starts) - 2)
                # Adding widens them, so that the searches are compiled for one type.
                place, end = starts[bucket] + 0, starts[bucket + 1] + 0
                while place < end and found[step, option] < most:
                    animal = _first_from(offsets, offsets[0], animals, rows[place] + 1) - 1
                    if animal != focal[step] and counted[animal] != point:
                        if spans[animal, 0] != step:
                            first = _first_from(time_us, offsets[animal], offsets[animal + 1], since_us[step])
                            spans[animal, 0], spans[animal, 1] = step, first
                            spans[animal, 2] = _first_from(
                                time_us, first, offsets[animal + 1], before_us[step]
                            )
                        place = _first_from(rows, place, end, spans[animal, 1])
                        while place < end and rows[place] < spans[animal, 2]:
                            if (xy[rows[place], 0] - x) ** 2 + (xy[rows[place], 1] - y) ** 2 <= radius_m**2:
                                found[step, option] += 1
                                counted[animal] = point
                                break
                            place += 1
                    place = _first_from(rows, place, end, offsets[animal + 1])
