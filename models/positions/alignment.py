"""When a herd is measured, and where each animal is at that time.

A herd's step is a minute, or its collars' fix interval where that is longer. Each multiple of the step
is an anchor and gives one mark. For fast collars the mark is the anchor. For slow ones it is the median
time of the fixes nearest to the anchor, so collars that fix together are measured when they fix. All of
it follows from recent fixes alone, so a recomputation finds the same marks wherever it starts.
"""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints, kernel
from herdstream.models.units import DAY_US, END_US, HOUR_US, MINUTE_US, SECOND_US

# An animal's fix interval is the median of this many, none older than this many intervals or an hour.
CADENCE_INTERVALS = 15
CADENCE_HORIZON_INTERVALS = 32
MAX_INTERVAL_US = 2 * DAY_US
# Fixes in short runs between long gaps are bursts, and the interval is then that of the bursts.
BURST_GAP_US, LONGEST_BURST_US, MAX_BURST_ROWS = 90 * SECOND_US, 2 * MINUTE_US, 600
FAST_INTERVAL_US = 30 * SECOND_US
# An anchor's fixes lie from this share of a step before it, for one step. Not a half, which is where
# schedules in local time tend to put their fixes.
CELL_LEAD = 0.53
SPEED_SPAN_US = 10 * SECOND_US
MAX_SPEED_SPAN_US = 90 * SECOND_US


class Cadence(NamedTuple):
    step_us: int
    interval_us: int
    # The collars that are fixing.
    collars: int

    @property
    def fast(self) -> bool:
        return self.interval_us <= FAST_INTERVAL_US

    @property
    def tolerance_us(self) -> int:
        """A fix this near to a time stands for the position at that time."""
        return self.interval_us // 20

    @property
    def max_gap_us(self) -> int:
        """Positions are interpolated between fixes that are at most this far apart."""
        return max(self.interval_us * 3 // 2, FAST_INTERVAL_US)

    def cell(self, anchor_us: int) -> tuple[int, int]:
        start_us = anchor_us - int(CELL_LEAD * self.step_us)
        return start_us, start_us + self.step_us


@kernel()
def _lower_median(values: Ints) -> int:
    return int(np.sort(values)[(len(values) - 1) // 2])


# These run for every animal and minute, so they work on rows `first:end` and in arrays that they are given.
@kernel(inline="always")
def _recent_bursts(time_us: Ints, first: int, end: int, starts_us: Ints) -> tuple[int, int]:
    """Fill in when the latest bursts began, newest first. A lone fix is a burst.

    Returns how many there are, and the earliest row that shows it.
    """
    count, row, end_us = 0, end - 1, time_us[end - 1]
    while row >= first and count < len(starts_us) and end - row <= MAX_BURST_ROWS:
        if end_us - time_us[row] > LONGEST_BURST_US:
            break
        if row == first or time_us[row] - time_us[row - 1] > BURST_GAP_US:
            starts_us[count] = time_us[row]
            count += 1
            end_us = time_us[row - 1]
        row -= 1
    return count, max(min(row, end - len(starts_us)), first)


@kernel()
def _median_interval_us(newest_first_us: Ints, intervals: int, scratch: Ints) -> int:
    """The lower median, by an insertion sort, which has little to do where intervals are alike."""
    for back in range(intervals):
        interval_us, place = newest_first_us[back] - newest_first_us[back + 1], back
        while place and scratch[place - 1] > interval_us:
            scratch[place] = scratch[place - 1]
            place -= 1
        scratch[place] = interval_us
    return int(scratch[(intervals - 1) // 2]) if intervals > 0 else 0


@kernel()
def _usual_interval_us(newest_first_us: Ints, intervals: int, at_us: int, scratch: Ints) -> int:
    interval_us = _median_interval_us(newest_first_us, intervals, scratch)
    oldest_us, recent = at_us - max(HOUR_US, CADENCE_HORIZON_INTERVALS * interval_us), intervals
    while recent > 0 and newest_first_us[recent] < oldest_us:
        recent -= 1
    if recent < intervals:
        interval_us = _median_interval_us(newest_first_us, recent, scratch)
    return interval_us if interval_us <= MAX_INTERVAL_US else 0


@kernel(inline="always")
def _animal_interval_us(
    time_us: Ints, first: int, end: int, at_us: int, starts_us: Ints, scratch: Ints
) -> int:
    if end - first < 2 or at_us - time_us[end - 1] > 2 * MAX_INTERVAL_US + MINUTE_US:
        return 0
    bursts, _ = _recent_bursts(time_us, first, end, starts_us)
    interval_us = _usual_interval_us(starts_us, bursts - 1, at_us, scratch)
    if not interval_us:
        fixes = min(end - first, len(starts_us))
        for back in range(fixes):
            starts_us[back] = time_us[end - 1 - back]
        interval_us = _usual_interval_us(starts_us, fixes - 1, at_us, scratch)
    return 0 if at_us - time_us[end - 1] > 2 * interval_us + MINUTE_US else interval_us


def animal_interval_us(time_us: Ints, at_us: int) -> int:
    """The usual interval of fixes, or of their bursts, up to a time; 0 if unknown or the collar has gone quiet."""
    return _animal_interval_us(
        time_us, 0, len(time_us), at_us, *np.empty((2, CADENCE_INTERVALS + 1), np.int64)
    )


@kernel()
def cadence_rows(offsets: Ints, time_us: Ints, ends: Ints) -> Ints:
    """Each animal's earliest row on which its interval can depend, once it has the rows before `ends`."""
    rows, starts_us = offsets[:-1].copy(), np.empty(CADENCE_INTERVALS + 1, np.int64)
    for animal in range(len(rows)):
        if ends[animal] > offsets[animal]:
            rows[animal] = _recent_bursts(time_us, offsets[animal], ends[animal], starts_us)[1]
    return rows


@kernel()
def step_for(interval_us: int) -> int:
    """A fix interval as a round number of minutes."""
    grain_us = MINUTE_US * (1 if interval_us < 9 * MINUTE_US else 5 if interval_us < 110 * MINUTE_US else 30)
    return max((interval_us + grain_us // 2) // grain_us * grain_us, MINUTE_US)


@kernel()
def next_anchor(offsets: Ints, time_us: Ints, minute_us: int, before_us: int) -> tuple[int, int, int, int]:
    """The first anchor from a whole minute on and before a time, with the fields of its Cadence.

    Where there is none, the step is 0 and the time is the minute from which to search on.
    """
    intervals_us, ends = np.empty(len(offsets) - 1, np.int64), np.empty(len(offsets) - 1, np.int64)
    starts_us, scratch = np.empty(CADENCE_INTERVALS + 1, np.int64), np.empty(CADENCE_INTERVALS, np.int64)
    for animal in range(len(ends)):
        ends[animal] = offsets[animal] + np.searchsorted(
            time_us[offsets[animal] : offsets[animal + 1]], minute_us
        )
    while minute_us < before_us:
        known, change_us = 0, before_us
        for animal in range(len(ends)):
            end = ends[animal]
            while end < offsets[animal + 1] and time_us[end] <= minute_us:
                end += 1
            ends[animal] = end
            if end < offsets[animal + 1]:
                change_us = min(change_us, time_us[end])
            intervals_us[known] = _animal_interval_us(
                time_us, offsets[animal], end, minute_us, starts_us, scratch
            )
            if intervals_us[known]:
                change_us = min(change_us, time_us[end - 1] + 2 * intervals_us[known] + MINUTE_US + 1)
                known += 1
        if known:
            interval_us = _lower_median(intervals_us[:known])
            step_us = step_for(interval_us)
            if minute_us % step_us == 0:
                return minute_us, step_us, interval_us, known
            change_us = min(change_us, minute_us - minute_us % step_us + step_us)
        minute_us = -(-change_us // MINUTE_US) * MINUTE_US
    return minute_us, 0, 0, 0


@kernel()
def median_fix_time(offsets: Ints, time_us: Ints, anchor_us: int, start_us: int, end_us: int) -> int:
    """The median time of each animal's fix nearest to an anchor, within a span; else the anchor."""
    nearest_us = np.empty(len(offsets) - 1, np.int64)
    count = 0
    for animal in range(len(offsets) - 1):
        times_us = time_us[offsets[animal] : offsets[animal + 1]]
        after = np.searchsorted(times_us, anchor_us)
        best_us = END_US
        for at_us in times_us[max(after - 1, 0) : after + 1]:
            if start_us <= at_us < end_us and abs(at_us - anchor_us) < abs(best_us - anchor_us):
                best_us = at_us
        if best_us != END_US:
            nearest_us[count] = best_us
            count += 1
    return _lower_median(nearest_us[:count]) if count else anchor_us


@kernel()
def is_settled(
    offsets: Ints, time_us: Ints, at_us: int, tolerance_us: int, gap_us: int, watermark_us: int
) -> bool:
    """Whether no fix at or after the watermark can change any position up to a time."""
    for animal in range(len(offsets) - 1):
        times_us = time_us[offsets[animal] : offsets[animal + 1]]
        known = np.searchsorted(times_us, watermark_us)
        if known and watermark_us - gap_us <= times_us[known - 1] < at_us - tolerance_us:
            return False
    return watermark_us > at_us + tolerance_us


@kernel()
def positions_at(
    offsets: Ints, time_us: Ints, positions: Floats, at_us: Ints, tolerance_us: int, gap_us: int, planar: bool
) -> tuple[Floats, Floats]:
    """Positions [time, animal, axis] at increasing times, NaN where no fix is near.

    Also the times in seconds [animal, (before, after)] of the fixes that gave the last positions.
    """
    found = np.full((len(at_us), len(offsets) - 1, 2), np.nan)
    fix_times_s = np.full((len(offsets) - 1, 2), np.nan)
    for animal in range(len(offsets) - 1):
        first, end = offsets[animal], offsets[animal + 1]
        after = first + np.searchsorted(time_us[first:end], at_us[0])
        for point in range(len(at_us)):
            while after < end and time_us[after] < at_us[point]:
                after += 1
            since_us = at_us[point] - time_us[after - 1] if after > first else END_US // 2
            until_us = time_us[after] - at_us[point] if after < end else END_US // 2
            if min(since_us, until_us) <= tolerance_us:
                left = right = after - 1 if since_us <= until_us else after
                share = 0.0
            elif since_us + until_us <= gap_us:
                left, right, share = after - 1, after, since_us / (since_us + until_us)
            else:
                continue
            for axis in range(2):
                change = positions[right, axis] - positions[left, axis]
                if not planar and abs(change) > 180:
                    change -= math.copysign(360.0, change)
                found[point, animal, axis] = positions[left, axis] + share * change
            if point == len(at_us) - 1:
                fix_times_s[animal, 0] = time_us[left] / SECOND_US
                fix_times_s[animal, 1] = time_us[right] / SECOND_US
    return found, fix_times_s


@kernel()
def speed_fixes(offsets: Ints, time_us: Ints, animal: Ints, before_us: Ints) -> Ints:
    """For each animal and time, the rows [earlier, later] that give its recent speed; else -1."""
    rows = np.full((2, len(animal)), -1, np.int64)
    for place in range(len(animal)):
        first = offsets[animal[place]]
        times_us = time_us[first : offsets[animal[place] + 1]]
        later = np.searchsorted(times_us, before_us[place]) - 1
        if later > 0 and before_us[place] - times_us[later] <= MAX_SPEED_SPAN_US:
            earlier = np.searchsorted(times_us, times_us[later] - SPEED_SPAN_US + 1) - 1
            if earlier >= 0 and times_us[later] - times_us[earlier] <= MAX_SPEED_SPAN_US:
                rows[0, place], rows[1, place] = first + earlier, first + later
    return rows
