"""From tracks to visits that are nearly independent: one fix an occasion."""

import numpy as np
from scipy.stats import rankdata

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US

# Of an animal's positions an occasion apart.
MOST_CORRELATION = 0.1
LEAST_OCCASIONS, LONGEST_US = 20, 7 * DAY_US
MOST_ANIMALS, MOST_PAIRS = 100, 2000
_GOLDEN = (5**0.5 - 1) / 2


def occasion_of(time_us: Ints, occasion_us: int) -> Ints:
    """Occasions begin unevenly, so that those of a day or half a day do not all begin at one hour."""
    whole, part = np.divmod(time_us, occasion_us)
    return np.asarray(whole - (part < (whole * _GOLDEN % 1) * occasion_us))


def first_of_each(animal: Ints, period: Ints) -> Bools:
    """Rows are in order of animal and time."""
    return np.asarray((np.diff(animal, prepend=-1) != 0) | (np.diff(period, prepend=period[:1]) != 0))


def forgetting_time_us(offsets: Ints, time_us: Ints, xy: Floats) -> int:
    """The lag at which the usual animal's position no longer tells much of where it was."""
    animals = np.flatnonzero(np.diff(offsets) > 1)
    tracks = [
        slice(offsets[each], offsets[each + 1]) for each in animals[:: len(animals) // MOST_ANIMALS + 1]
    ]
    if not tracks:
        return 1
    interval_us = np.median([np.median(np.diff(time_us[track])) for track in tracks])
    # Without the long gaps, in which no occasion would be filled.
    tracked_us = np.median(
        [np.minimum(np.diff(time_us[track]), max(DAY_US, 3 * interval_us)).sum() for track in tracks]
    )
    longest_us = max(min(tracked_us / LEAST_OCCASIONS, LONGEST_US), 1)
    lags_us = np.geomspace(max(min(interval_us, longest_us), 1), longest_us, 40)
    found = np.median([_correlations(time_us[track], xy[track], lags_us) for track in tracks], axis=0)
    return round(
        lags_us[np.argmax(found <= MOST_CORRELATION)] if found.min() <= MOST_CORRELATION else longest_us
    )


def _correlations(time_us: Ints, xy: Floats, lags_us: Floats) -> Floats:
    """Of ranks, or one trip to a far place would outweigh all the rest."""
    xy = rankdata(xy, axis=0)
    firsts = np.arange(0, len(xy), len(xy) // MOST_PAIRS + 1)
    seconds = time_us.searchsorted(time_us[firsts] + 0.95 * lags_us[:, None])
    exists = seconds < len(xy)
    squares = ((xy[np.minimum(seconds, len(xy) - 1)] - xy[firsts]) ** 2).sum(axis=-1) * exists
    spread = 2 * xy.var(axis=0).sum()
    return np.asarray(
        1 - squares.sum(axis=1) / np.maximum(exists.sum(axis=1), 1) / spread if spread else 0 * lags_us
    )
