"""Each animal's pace in each hour, from its own recent fixes.

The hourly table's speeds will not do: at 1 Hz they are mostly GPS error, and they wait for the whole herd.
"""

import numpy as np

from herdstream.models.geodesy import to_space
from herdstream.models.kernel import Floats, Ints
from herdstream.models.ledger import Ledger
from herdstream.models.units import HOUR_US, MINUTE_US, SECOND_US

# Over this long, a grazing animal goes further than GPS errs.
STEP_US = 10 * MINUTE_US
# A lame cow walks as far to the shed as any, which would drown the rest. So short steps count up to this speed.
GRAZING_M_S = 0.1
# No grazing animal gets this far in a step.
TRAVEL_M_S = 0.15
# Faster than grazing, over a step of a minute or two.
WALKING_M_S, SHORT_US = 0.25, 150 * SECOND_US


def hourly_moves(recent: Ledger, rows: Ints, until_us: int, *, planar: bool) -> tuple[Ints, Ints, Floats]:
    """For the whole hours among some rows: the animal, the hour's end, and the columns of `feeds.MOVES`."""
    animal, time_us = recent.subject(rows), recent.time_us(rows)
    points_m = to_space(recent.values[rows].astype(float), planar)
    hour = time_us // HOUR_US
    begins = (np.diff(animal, prepend=-1) != 0) | (np.diff(hour, prepend=0) != 0)
    cell, cells = np.cumsum(begins) - 1, int(begins.sum())

    def steps(among: Ints) -> tuple[Ints, Ints, Floats]:
        own = animal[among[1:]] == animal[among[:-1]]
        end, start = among[1:][own], among[:-1][own]
        step_us = time_us[end] - time_us[start]
        return end, step_us, np.linalg.norm(points_m[end] - points_m[start], axis=1) * SECOND_US / step_us

    def mean(end: Ints, values: Floats, at_least: int) -> Floats:
        count = np.bincount(cell[end], minlength=cells)
        return np.bincount(cell[end], values, cells) / np.where(count >= at_least, count, np.nan)

    end, step_us, speed_m_s = steps(np.flatnonzero(begins | (np.diff(time_us // STEP_US, prepend=0) != 0)))
    short = (step_us >= STEP_US // 2) & (step_us <= 2.5 * STEP_US)
    grazing_pace = mean(end[short], np.minimum(speed_m_s[short], GRAZING_M_S), 2)
    travel = mean(end[short], (speed_m_s[short] > TRAVEL_M_S).astype(float), 2)
    # A step over a lost fix cuts corners, so it cannot be set beside the others'.
    long = np.flatnonzero(step_us > 2.5 * STEP_US)
    usual_us = recent.intervals_us(rows[end[long]])
    long = long[(step_us[long] < 1.5 * usual_us) & (usual_us > 2.5 * STEP_US)]
    pace = mean(end[long], speed_m_s[long], 1)
    end, step_us, speed_m_s = steps(np.arange(len(rows)))
    walking = mean(end[step_us <= SHORT_US], (speed_m_s > WALKING_M_S)[step_us <= SHORT_US].astype(float), 12)

    # An animal's first hour among the rows may be only a part of one.
    first = np.flatnonzero(begins)
    earliest_us = time_us[np.searchsorted(animal, animal[first])]
    end_us, values = (hour[first] + 1) * HOUR_US, np.column_stack([grazing_pace, pace, walking, travel])
    whole = (earliest_us <= end_us - HOUR_US - STEP_US) & (end_us <= until_us) & ~np.isnan(values).all(axis=1)
    return animal[first][whole], end_us[whole], values[whole]
