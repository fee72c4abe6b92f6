"""Raw acceleration, at any rate, cut into 3 s windows at 32 Hz.

A run is a stretch of samples with no gap. A window lies inside one run, holds every sample that the
sensor would have taken during it, and starts at a multiple of 3 s. A burst, which is a run of 3 s or
more that holds no such window, gives one window from its first sample.
"""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Floats32, Ints, kernel
from herdstream.models.series import Series
from herdstream.models.units import SECOND_US

RATE_HZ = 32
WINDOW_US = 3 * SECOND_US
WINDOW_SAMPLES = 96
SAMPLE_US = SECOND_US // RATE_HZ
# Longer intervals are gaps. This allows 5 Hz with jitter.
GAP_US = 300_000
# Times that were rounded to milliseconds are this far off at most.
ROUNDING_US = 2_000
# No window comes from fewer new samples than this.
FEWEST_SAMPLES = WINDOW_US // GAP_US - 3

# Faster sources pass a Hann-windowed sinc: flat to 10 Hz, and 40 dB down from 17 Hz.
FILTER_ABOVE_HZ = 36
FILTER_CUTOFF_HZ = 13.5
FILTER_REACH_SAMPLES = 8
FILTER_REACH_US = FILTER_REACH_SAMPLES * SAMPLE_US
MIN_OVERSAMPLING, MAX_OVERSAMPLING = 8, 64

# A window's own rows bracket it; the filter may reach from FIRST_ROW up to END_ROW.
ANIMAL, START_US, FOLLOWS, FIRST_ROW, END_ROW, INTERVAL_US, OWN_FIRST_ROW, OWN_END_ROW = range(8)


class Windows(NamedTuple):
    """Windows by animal, then time."""

    animal: Ints
    start_us: Ints
    follows: Bools  # No gap lies between this window and the animal's last.
    rate_hz: Floats32  # Of the source.
    rows: Ints  # The first and the end row of the samples that it was cut from.
    signal: Floats32  # Window, axis, sample.


def cut_windows(samples: Series, done_until_us: Ints, silent: Bools) -> tuple[Windows, Series]:
    """The windows that can be closed, and the samples that later windows still need.

    `done_until_us` is where each animal's last window ended, and is moved on. An animal that is `silent`
    is taken to have ended its run; if the run does go on, so do its windows.
    """
    plan, keep_from = _plan(samples.offsets, samples.time_us, done_until_us, silent)
    windows = Windows(
        plan[ANIMAL].copy(),
        plan[START_US].copy(),
        plan[FOLLOWS] > 0,
        (SECOND_US / plan[INTERVAL_US]).astype(np.float32),
        plan[OWN_FIRST_ROW:].T.copy(),
        _resample(samples.time_us, samples.values, plan.T.copy()),
    )
    return windows, samples.select(keep_from, samples.offsets[1:])


@kernel()
def _span(time_us: Ints, first: int, end: int, start_us: int) -> tuple[int, int, int]:
    """The rows of a run that bracket a window, and their mean interval."""
    while first + 2 < end and time_us[first + 1] <= start_us:
        first += 1
    last = first + 1
    while last + 1 < end and time_us[last] < start_us + WINDOW_US - SAMPLE_US:
        last += 1
    return first, last, (time_us[last] - time_us[first]) // (last - first)


@kernel()
def _plan(offsets: Ints, time_us: Ints, done_until_us: Ints, silent: Bools) -> tuple[Ints, Ints]:
    plan = np.empty((8, len(time_us) // FEWEST_SAMPLES), np.int64)
    keep_from = offsets[:-1].copy()
    count = 0
    for animal in range(len(offsets) - 1):
        end = offsets[animal]
        while end < offsets[animal + 1]:
            first = end
            end += 1
            while end < offsets[animal + 1] and time_us[end] - time_us[end - 1] <= GAP_US:
                end += 1
            keep_from[animal] = first
            if end - first < 2:
                continue
            ended = end < offsets[animal + 1] or silent[animal]
            first_us, last_us = time_us[first], time_us[end - 1]
            interval_us = time_us[first + 1] - first_us
            earliest_us = first_us - interval_us + min(ROUNDING_US, interval_us // 4)
            start_us = -(-max(earliest_us, done_until_us[animal]) // WINDOW_US) * WINDOW_US
            row = first
            while True:
                row, last, interval_us = _span(time_us, row, end, start_us)
                needed_us = start_us + WINDOW_US - SAMPLE_US
                if interval_us * FILTER_ABOVE_HZ < SECOND_US:
                    needed_us += FILTER_REACH_US
                covered = last_us + interval_us + ROUNDING_US >= start_us + WINDOW_US
                if last_us < needed_us and not (ended and covered):
                    if ended and first_us >= done_until_us[animal] and start_us != first_us:
                        start_us, row = first_us, first  # Try it as a burst.
                        continue
                    break
                plan[ANIMAL, count] = animal
                plan[START_US, count] = start_us
                plan[FOLLOWS, count] = start_us == done_until_us[animal] and first_us < start_us
                plan[INTERVAL_US, count] = interval_us
                plan[FIRST_ROW, count] = _row_before(time_us, first, row, start_us - FILTER_REACH_US)
                plan[END_ROW, count] = end
                plan[OWN_FIRST_ROW, count], plan[OWN_END_ROW, count] = row, last + 1
                count += 1
                done_until_us[animal] = start_us + WINDOW_US
                start_us = -(-done_until_us[animal] // WINDOW_US) * WINDOW_US
                row = last - 1
            keep_from[animal] = _row_before(time_us, first, end - 1, done_until_us[animal] - FILTER_REACH_US)
    return plan[:, :count], keep_from


@kernel()
def _row_before(time_us: Ints, first: int, row: int, at_us: int) -> int:
    while row > first and time_us[row] > at_us:
        row -= 1
    return row


@kernel()
def _interpolate(
    time_us: Ints, values: Floats32, row: int, end: int, start_us: int, step_us: float, out: Floats32
) -> None:
    """Fill out[axis, point] linearly. Points beyond the run take the value at its end."""
    for point in range(out.shape[1]):
        at_us = start_us + int(point * step_us)
        while row + 2 < end and time_us[row + 1] <= at_us:
            row += 1
        share = np.float32(at_us - time_us[row]) / np.float32(time_us[row + 1] - time_us[row])
        share = min(max(share, np.float32(0)), np.float32(1))
        for axis in range(3):
            out[axis, point] = values[row, axis] + share * (values[row + 1, axis] - values[row, axis])


@kernel()
def _filter_taps(oversampling: int) -> Floats32:
    reach = FILTER_REACH_SAMPLES * oversampling
    taps = np.empty(2 * reach + 1, np.float32)
    total = 0.0
    for tap in range(len(taps)):
        angle = 2 * math.pi * FILTER_CUTOFF_HZ * (tap - reach) / (RATE_HZ * oversampling)
        taps[tap] = (math.sin(angle) / angle if angle else 1.0) * (1 - math.cos(math.pi * tap / reach))
        total += taps[tap]
    for tap in range(len(taps)):
        taps[tap] /= total
    return taps


@kernel(fastmath={"reassoc", "contract"})
def _resample(time_us: Ints, values: Floats32, plan: Ints) -> Floats32:
    signal = np.empty((len(plan), 3, WINDOW_SAMPLES), np.float32)
    taps = np.empty(0, np.float32)
    for window in range(len(plan)):
        row, end, start_us = plan[window, FIRST_ROW], plan[window, END_ROW], plan[window, START_US]
        interval_us = plan[window, INTERVAL_US]
        if interval_us * FILTER_ABOVE_HZ >= SECOND_US:
            _interpolate(time_us, values, row, end, start_us, float(SAMPLE_US), signal[window])
            continue
        # An even grid at least as fine as the source comes first, so jitter does not reach the filter.
        oversampling = min(max(-(-SAMPLE_US // interval_us), MIN_OVERSAMPLING), MAX_OVERSAMPLING)
        if len(taps) != 2 * FILTER_REACH_SAMPLES * oversampling + 1:
            taps = _filter_taps(oversampling)
        fine = np.empty((3, (WINDOW_SAMPLES - 1) * oversampling + len(taps)), np.float32)
        _interpolate(time_us, values, row, end, start_us - FILTER_REACH_US, SAMPLE_US / oversampling, fine)
        for axis in range(3):
            for point in range(WINDOW_SAMPLES):
                around = fine[axis, point * oversampling :]
                total = np.float32(0)
                for tap in range(len(taps)):
                    total += taps[tap] * around[tap]
                signal[window, axis, point] = total
    return signal
