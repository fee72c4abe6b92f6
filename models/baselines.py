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
HERD_SPREAD_DAYS = 30
# The chance that one look at a healthy animal finds it unusual, if its swings are normal.
FALSE_CHANCE = 3e-5
# So many animals give a spread of their own.
LARGE_HERD = 8
# With this share of its steps fast, a herd is on its way somewhere.
TRAVELLING_SHARE = 0.2


def median(values: Floats, axis: int = -1, at_least: int = 1) -> Floats:
    """Of the known values. NaN, without a warning, where there are too few."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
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
    """One animal that is off on an errand of its own counts as no more than the next highest."""
    known = ~np.isnan(values)
    if len(values) >= 3:
        second = -np.sort(-values, axis=0)[1]
        values = np.where(known.sum(axis=0) >= 3, np.minimum(values, second), values)
    filled, others = np.where(known, values, 0), known.sum(axis=0) - known
    return np.where(others >= at_least, (filled.sum(axis=0) - filled) / np.maximum(others, 1), np.nan)


def unusualness(hourly: Floats) -> Floats:
    """Each hour in spreads from the herd's mean, so that a walk while the others lie counts most."""
    known = ~np.isnan(hourly)
    count = np.where(known.sum(axis=0) >= LARGE_HERD, known.sum(axis=0), np.nan)
    mean = np.nansum(hourly, axis=0) / count
    spread = 1.25 * np.nansum(np.abs(hourly - median(hourly, axis=0)), axis=0) / count + 0.05 * mean
    return np.asarray(np.clip((hourly - mean) / np.where(spread > 0, spread, np.nan), -3, 3))


def windows(values: Floats, columns: Ints, width: int) -> Floats:
    """Sums over the windows that end with some columns: now, and on each earlier day, along a new last axis."""
    sums = trailing_sum(values, width)
    return np.concatenate([sums[:, columns, None], earlier_days(sums, columns, 24)], axis=-1)


def window_means(hourly: Floats, columns: Ints, width: int, min_hours: int) -> Floats:
    """As `windows`. One with much less data than the others is unknown."""
    hours = windows(~np.isnan(hourly) * 1.0, columns, width)
    usual_hours = median(np.where(hours > 0, hours, np.nan)[..., 1:])[..., None]
    hours[hours < np.fmax(min_hours, 0.6 * usual_hours)] = np.nan
    return windows(hourly, columns, width) / hours


def excess(hourly: Floats, columns: Ints, width: int) -> Floats:
    """As `windows`: how far each animal was over the herd's mean, in the herd's hourly spreads."""
    known = ~np.isnan(hourly)
    count = np.where(known.sum(axis=0) >= LARGE_HERD, known.sum(axis=0), np.nan)
    over = hourly - np.nansum(hourly, axis=0) / count
    spreads = windows(np.sqrt(np.nansum(over**2, axis=0, keepdims=True) / count), columns, width)
    sums = np.where(
        windows(~np.isnan(over) * 1.0, columns, width) > 0.5, windows(over, columns, width), np.nan
    )
    return sums / np.where(spreads > 1e-6, spreads, np.nan)


def as_shares(levels: Floats) -> Floats:
    """Of the animal's usual level."""
    usual = median(levels[..., 1:], at_least=MIN_BASELINE_DAYS)[..., None]
    return levels / np.where(usual > 1e-9, usual, np.nan)


class Levels(NamedTuple):
    """Shares of what is usual for each animal, as [animal, column, days ago]."""

    own: Floats
    # With the herd's change taken out. Without a herd, the same.
    in_herd: Floats


def levels(
    hourly: Floats,
    columns: Ints,
    width: int,
    min_hours: int,
    *,
    together: bool,
    travel: Floats | None = None,
) -> Levels:
    """The rows are animals of one kind. Each is held to the others in just those hours that it has itself.

    With `travel`, each hour's share of fast steps, the hours count in which the others move at their own pace. At
    rest there is only GPS error to compare, and on the way to the shed the lame keep up.
    """
    own = as_shares(window_means(hourly, columns, width, min_hours))
    if not together or len(hourly) < 3:
        return Levels(own, own)
    others = np.where(np.isnan(hourly), np.nan, mean_of_others(hourly))
    weights = np.where(np.isnan(others), np.nan, 1)
    if travel is not None:
        weights = others * np.fmax(1 - mean_of_others(travel) / TRAVELLING_SHARE, 0.02)
    mine, theirs = (windows(each * weights, columns, width) for each in (hourly, others))
    known = (window_means(others, columns, width, min_hours) > 1e-9) & ~np.isnan(own)
    in_herd = as_shares(mine / np.where(known, theirs, np.nan))
    return Levels(own, np.where(np.isnan(in_herd[..., :1]), own, in_herd))


def _spreads(earlier: Floats) -> tuple[Floats, Floats, Ints]:
    """Each animal's usual level, its σ times its degrees of freedom, and those."""
    usual = median(earlier, at_least=MIN_BASELINE_DAYS)
    deviations = np.abs(earlier - usual[..., None])
    # For normal values, 1.2 times their summed distance from their median is about σ times the degrees.
    return (
        usual,
        1.2 * np.nansum(deviations, axis=-1),
        np.maximum(np.sum(~np.isnan(deviations), axis=-1) - 1, 0),
    )


def _pooled(summed: Floats, degrees: Ints) -> tuple[Floats, Ints]:
    """The herd's σ and its degrees of freedom, without the animals that have lately been ill or down."""
    own = summed / np.where(degrees, degrees, np.nan)
    # Chance puts about one healthy animal in a hundred beyond this.
    most = median(own, axis=0, at_least=LARGE_HERD) * (1 + 2.2 / np.sqrt(np.maximum(degrees, 1)))
    kept = ~((own > most) & (most > 0))
    all_degrees = np.sum(degrees * kept, axis=0)
    return np.sum(summed * kept, axis=0) / np.where(all_degrees, all_degrees, np.nan), all_degrees


def blend(parts: list[Floats]) -> Floats:
    """One index of several measures' levels. Each counts by how steady it is in this herd."""
    weights = []
    for part in parts:
        spread, _ = _pooled(*_spreads(part[..., 1:])[1:])
        weights.append(np.fmax(1 / np.maximum(spread, 1e-9), 1e-9)[:, None])
    return np.asarray(sum(weight * part for weight, part in zip(weights, parts, strict=True)) / sum(weights))


def change(levels: Floats, days: int, false_chance: float = FALSE_CHANCE) -> tuple[Floats, Floats]:
    """The mean of the last days' levels less that of those before, and how large that can be by chance."""
    from scipy.special import stdtrit

    middle, summed, degrees = _spreads(earlier := levels[..., days:])
    pooled, all_degrees = _pooled(summed, degrees)
    # An animal that was steady by luck is not held to it, and one that is erratic is given room.
    spread = np.fmax(pooled, (HERD_SPREAD_DAYS * pooled + summed) / (HERD_SPREAD_DAYS + degrees))
    # A mean is steadier than a median, once a day of earlier illness has been pulled in.
    reach = 1.5 * spread[..., None]
    usual = middle + np.nansum(np.clip(earlier - middle[..., None], -reach, reach), axis=-1) / (degrees + 1)
    found, error = levels[..., :days].mean(axis=-1) - usual, spread * np.sqrt(1 / days + 1.1 / (degrees + 1))
    # On a day that unsettles the herd, its animals differ more from each other than they did from day to day.
    today = 1.48 * median(np.abs(found - median(found, axis=0)), axis=0, at_least=LARGE_HERD)
    return found, np.fmax(error, today / 1.2) * -stdtrit(np.maximum(all_degrees, 1), false_chance)
