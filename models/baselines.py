"""An animal against its own earlier days at the same time of day, and against its herd now.

Arrays have a row for each animal and a column for each hour or slot, with NaN where nothing is known.
"""

from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints

BASELINE_DAYS = 7
MIN_BASELINE_DAYS = 3
PEAK_DAYS = 5
# An animal's own spread rests on a few days, so the herd's counts as this many more.
HERD_SPREAD_DAYS = 10
MAX_DEGREES_OF_FREEDOM = 40
# The chance that one look at a healthy animal finds it unusual, if its logarithms are normal.
FALSE_CHANCE = 1e-5
# Added to both sides of a ratio, as a share of the animal's usual daily mean, to steady hours of rest.
STEADYING = 0.1


def median(values: Floats, axis: int = -1, at_least: int = 1) -> Floats:
    """Of the known values. NaN, without a warning, where there are too few."""
    ordered = np.sort(values, axis)
    count = np.sum(~np.isnan(values), axis, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, each, axis) for each in (np.maximum(count - 1, 0) // 2, count // 2)
    )
    return np.where(count >= at_least, (low + high) / 2, np.nan).squeeze(axis)


def trailing_sum(values: Floats, width: int) -> Floats:
    sums: Floats = np.cumsum(np.where(np.isnan(values), 0, values), axis=-1, dtype=float)
    sums[..., width:] -= sums[..., :-width].copy()
    return sums


def trailing_max(values: Floats, width: int) -> Floats:
    peaks, covered = values.copy(), 1
    while covered < width:
        shift = min(covered, width - covered)
        peaks[..., shift:] = np.fmax(peaks[..., shift:], peaks[..., :-shift])
        covered += shift
    return peaks


def earlier_days(values: Floats, columns: Ints, per_day: int, days: int = BASELINE_DAYS) -> Floats:
    """The values at the same time of day as some columns, along a new last axis."""
    earlier = columns[:, None] - per_day * np.arange(1, days + 1)
    return np.where(earlier >= 0, values[..., np.maximum(earlier, 0)], np.nan)


def usual_peak(values: Floats, columns: Ints, per_day: int, around: int | None = None) -> Floats:
    """The highest value that an ordinary earlier day had: in all of it, or within some columns of this time."""
    peaks = trailing_max(values, per_day if around is None else 2 * around + 1)
    return median(earlier_days(peaks, columns + (around or 0), per_day, PEAK_DAYS))


def mean_of_others(values: Floats, at_least: int = 2) -> Floats:
    known = ~np.isnan(values)
    filled, others = np.where(known, values, 0), known.sum(axis=0) - known
    return np.where(others >= at_least, (filled.sum(axis=0) - filled) / np.maximum(others, 1), np.nan)


class Contrast(NamedTuple):
    """Changes are natural logarithms of ratios."""

    # Against its own earlier days alone.
    own: Floats
    # Beyond the change in its herd. Without a herd, the same as `own`.
    beyond_herd: Floats
    # The size of `beyond_herd` that its ordinary swings from day to day can reach.
    chance: Floats


def contrast(hourly: Floats, columns: Ints, window_h: int, min_hours: int, *, together: bool) -> Contrast:
    """Compare the windows that end with some columns. The rows are animals of one kind."""
    from scipy.special import stdtrit

    def windows(values: Floats, width: int = window_h) -> Floats:
        """Now, and then each earlier day, along the last axis."""
        sums = trailing_sum(values, width)
        return np.concatenate([sums[:, columns, None], earlier_days(sums, columns, 24)], axis=-1)

    known, others = ~np.isnan(hourly), mean_of_others(hourly) * (1 if together else np.nan)
    paired = known & ~np.isnan(others)
    with np.errstate(divide="ignore", invalid="ignore"):
        hours, paired_hours = windows(known * 1.0), windows(paired * 1.0)
        usual_hours = median(np.where(hours > 0, hours, np.nan)[..., 1:])[..., None]
        hours[hours < np.fmax(min_hours, 0.6 * usual_hours)] = np.nan
        paired_hours[~(paired_hours >= 0.75 * hours)] = np.nan
        daily = windows(hourly, 24) / windows(known * 1.0, 24)
        floor = STEADYING * median(daily[..., 1:])[..., None]
        floor[floor <= 1e-9] = np.nan
        alone = np.log(windows(hourly) / hours + floor)
        mine, theirs = (windows(np.where(paired, each, np.nan)) / paired_hours for each in (hourly, others))
        in_herd = np.log((mine + floor) / (theirs + floor))
        own, own_spread = _change(alone)
        beyond_herd, herd_spread = _change(in_herd)
        has_herd = ~np.isnan(beyond_herd)
        spread, degrees = (np.where(has_herd, a, b) for a, b in zip(herd_spread, own_spread, strict=True))
    quantiles = -stdtrit(np.arange(1, MAX_DEGREES_OF_FREEDOM + 1), FALSE_CHANCE)
    chance = spread * quantiles[np.clip(degrees, 1, MAX_DEGREES_OF_FREEDOM).astype(int) - 1]
    return Contrast(own, np.where(has_herd, beyond_herd, own), chance)


def _change(levels: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
    """Now less the median of the earlier days, with its standard deviation and that one's degrees of freedom."""
    earlier = levels[..., 1:]
    usual = median(earlier, at_least=MIN_BASELINE_DAYS)
    deviations = np.abs(earlier - usual[..., None])
    degrees = np.maximum(np.sum(~np.isnan(deviations), axis=-1) - 1, 0)
    # For normal values, 1.2 times their summed distance from their median is about σ times the degrees.
    summed = 1.2 * np.nansum(deviations, axis=-1)
    all_degrees = degrees.sum(axis=0)
    pooled, own = summed.sum(axis=0) / all_degrees, summed / degrees
    # An animal that was steady by luck is not held to it.
    spread = np.fmax(pooled, (HERD_SPREAD_DAYS * pooled + degrees * own) / (HERD_SPREAD_DAYS + degrees))
    return levels[..., 0] - usual, (spread * np.sqrt(1 + 1.5 / (degrees + 1)), all_degrees + 0 * degrees)
