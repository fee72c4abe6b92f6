"""What a model is trained on: a variable's readings, interpolated over the grazings that they belong to."""

from typing import NamedTuple

import numpy as np

from herdstream.models.environment.model import HerdHours
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US

# Outside a known grazing, a reading speaks for the hours this near it.
NEAR_H = 12
_MIN_READINGS_FOR_TREND = 4
# A move shifts the herd's mean place over so many hours by far more than its wandering usually does.
_SETTLING_H, _MOVE_IN_USUAL_SHIFTS, _LEAST_MOVE_M = 12, 5, 20
# With fewer readings than this in a period, its score would be mostly luck.
ENOUGH_READINGS = 20
_ROUNDS, _SHORTEST_STRETCH_US = 6, 5 * DAY_US
# The correlation of one block's readings with the next's, beyond which a variable changes slowly.
_SLOW = 0.4


class Stays(NamedTuple):
    """Every hour belongs to a stay: a herd's grazing of a paddock, or a stretch in no known one."""

    of_hour: Ints  # [hour]; a stay's hours follow one another
    # [hour]: the share of its grazing that has passed, or NaN where the herd's entry and exit are not known.
    passed: Floats
    # [stay]: whether it is in one paddock throughout.
    in_paddock: Bools


class Readings(NamedTuple):
    """One variable's, at most one an hour among those taken while the herd was there."""

    hour: Ints  # The hour it was taken in, or the nearest of its grazing.
    value: Floats
    # Hours from the herd's entry (negative) or exit (positive), if it was taken while the paddock rested.
    rest_h: Floats

    def select(self, chosen: Bools) -> "Readings":
        return Readings._make(each[chosen] for each in self)

    def direct(self) -> "Readings":
        """Those that say how things stood in an hour of behaviour, and so can test an estimate."""
        return self.select(self.rest_h == 0)


class Trend(NamedTuple):
    over_a_grazing: float = 0.0
    in_an_hour_of_rest: float = 0.0


def interpolated(hours: HerdHours, stays: Stays, readings: Readings, trend: Trend) -> Floats:
    """A value for each hour, NaN where no reading speaks for it. No reading reaches beyond its own stay.

    One reading cannot show how a paddock ran down, but the readings of all grazings can. So their common
    trend is taken out, the rest is interpolated linearly, and the trend is put back.
    """
    found = np.full(len(hours.time_us), np.nan)
    if not len(readings.hour):
        return found
    passed, time_h = np.nan_to_num(stays.passed, nan=0.5), hours.time_us / HOUR_US
    decline, regrowth = trend
    level = readings.value - decline * passed[readings.hour] - regrowth * readings.rest_h
    read, place = np.unique(readings.hour, return_inverse=True)
    level = np.bincount(place, level) / np.bincount(place)
    for own in np.split(np.arange(len(read)), np.flatnonzero(np.diff(stays.of_hour[read])) + 1):
        stay, read_h = stays.of_hour[read[own[0]]], time_h[read[own]]
        span = slice(*np.searchsorted(stays.of_hour, [stay, stay + 1]))
        values = np.interp(time_h[span], read_h, level[own]) + decline * passed[span]
        if not stays.in_paddock[stay]:
            after = np.searchsorted(read_h, time_h[span])
            sides = np.clip([after - 1, after], 0, len(read_h) - 1)
            values[np.abs(read_h[sides] - time_h[span]).min(axis=0) > NEAR_H] = np.nan
        found[span] = values
    return found


def trend_of(stays: Stays, readings: Readings) -> Trend:
    """Each part is 0 unless the readings show it, at the 5% level."""
    from scipy.special import stdtrit

    passed = stays.passed[readings.hour]
    known = ~np.isnan(passed)
    count, values = int(known.sum()), readings.value[known]
    terms = np.column_stack([passed[known], readings.rest_h[known]])
    slopes, used = np.zeros(2), [0, 1]
    while used and count >= _MIN_READINGS_FOR_TREND:
        centred = terms[:, used] - terms[:, used].mean(axis=0)
        inverse = np.linalg.pinv(centred.T @ centred)
        fitted = inverse @ centred.T @ values
        freedom = count - len(used) - 1
        variance = np.sum((values - values.mean() - centred @ fitted) ** 2) / freedom
        margin = np.abs(fitted) - stdtrit(freedom, 0.975) * np.sqrt(variance * np.abs(np.diag(inverse)))
        if (margin > 0).all():
            slopes[used] = fitted
            break
        used.pop(int(np.flatnonzero(margin <= 0)[-1]))
    return Trend(*slopes.tolist())


def find_moves(centres_m: Floats) -> Ints:
    """The hours at which a herd went to other ground and stayed, from its centre in each."""
    from scipy.signal import find_peaks

    if len(centres_m) < 4 * _SETTLING_H:
        return np.empty(0, np.int64)
    sums, at = (
        np.cumsum(np.pad(centres_m, ((1, 0), (0, 0))), axis=0),
        np.arange(_SETTLING_H, len(centres_m) - _SETTLING_H),
    )
    shift_m = np.hypot(*(sums[at + _SETTLING_H] - 2 * sums[at] + sums[at - _SETTLING_H]).T) / _SETTLING_H
    least_m = max(_MOVE_IN_USUAL_SHIFTS * np.median(shift_m), _LEAST_MOVE_M)
    moves: Ints = at[find_peaks(shift_m, least_m, distance=_SETTLING_H)[0]]
    return moves


def parts(hours: HerdHours, block: Ints, readings: Readings, count: int) -> Ints:
    """Each hour's part, of up to `count` that hold about as many read blocks.

    A block, such as a grazing, is never divided, and herds are cut at the same times, since they share weather.
    Parts follow one another. But a few readings in a row seldom span a variable's range, so with few, short
    stretches are dealt out in turn. Not so for a slow variable: any drift in behaviour would tell a model the
    date, and so the readings on both sides of a stretch.
    """
    read = readings.hour
    middle_us = np.bincount(block, hours.time_us) / np.maximum(np.bincount(block), 1)
    read_us = np.unique(middle_us[block[read]])
    stretches = count
    if 0 < len(read) < count * ENOUGH_READINGS and not _is_slow(block[read], readings.value):
        stretches = int(np.clip(np.ptp(read_us) / _SHORTEST_STRETCH_US, count, count * _ROUNDS))
    firsts_us = [each[0] for each in np.array_split(read_us, max(min(stretches, len(read_us)), 1))[1:]]
    return np.searchsorted(firsts_us, middle_us, "right")[block] % count


def _is_slow(block: Ints, values: Floats) -> bool:
    place = np.unique(block, return_inverse=True)[1]
    means = np.bincount(place, values) / np.bincount(place)
    means -= means.mean()
    return bool(means[1:] @ means[:-1] > _SLOW * (means @ means))
