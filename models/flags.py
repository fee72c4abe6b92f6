"""The checks that flag doubtful observations."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from herdstream.models.flag_reasons import Flag
from herdstream.models.kernel import Bools, Floats, Floats32, Ints, kernel
from herdstream.models.series import grown
from herdstream.models.units import DAY_US, END_US, MINUTE_US, SECOND_US

Flags = NDArray[np.uint8]


# By the verdicts of `Series.merge`.
MERGE_FLAGS = np.array([Flag.GOOD, Flag.GOOD, Flag.DUPLICATE, Flag.CONFLICT], np.uint8)

EARLIEST_US = -70 * 365 * DAY_US  # About 1900.
CLOCK_TOLERANCE_US = 2 * MINUTE_US
MAX_HDOP = 5.0
MAX_PLANE_M = 1e8
# 32 g is beyond any animal, and far below gravity in milli-g or in counts.
MAX_ACCELERATION_M_S2 = 314.0
JUMP_SLACK_M = 100.0
AGREEING_FIXES = 3
_GOOD, _SEEN = 0, 1


@kernel()
def flag_time(time_us: int, received_us: int) -> int:
    if not EARLIEST_US <= time_us < END_US:
        return Flag.BAD_TIME.value
    return Flag.FUTURE.value if time_us - CLOCK_TOLERANCE_US > received_us else Flag.GOOD.value


@kernel()
def flag_fixes(time_us: Ints, received_us: Ints, positions: Floats, planar: Bools, hdop: Floats) -> Flags:
    flags = np.empty(len(time_us), np.uint8)
    for row in range(len(flags)):
        east, north = abs(positions[row, 0]), abs(positions[row, 1])
        flags[row] = flag_time(time_us[row], received_us[row])
        if flags[row]:
            continue
        if math.isnan(east) or math.isnan(north):
            flags[row] = Flag.MISSING_VALUE.value
        elif max(east, north) > MAX_PLANE_M if planar[row] else east > 180 or north > 90:
            flags[row] = Flag.OUT_OF_RANGE.value
        elif east == 0 and north == 0 and not planar[row]:
            flags[row] = Flag.ZERO_POSITION.value
        elif hdop[row] > MAX_HDOP:
            flags[row] = Flag.HDOP.value
    return flags


@kernel()
def flag_samples(time_us: Ints, received_us: Ints, acceleration_m_s2: Floats32) -> Flags:
    """`acceleration_m_s2` is [axis, row]."""
    flags = np.empty(len(time_us), np.uint8)
    for row in range(len(flags)):
        flags[row] = flag_time(time_us[row], received_us[row])
    for values in acceleration_m_s2:
        for row in range(len(flags)):
            fault = Flag.MISSING_VALUE.value if math.isnan(values[row]) else Flag.IMPLAUSIBLE_UNITS.value
            flags[row] = flags[row] if flags[row] or abs(values[row]) <= MAX_ACCELERATION_M_S2 else fault
    return flags


@dataclass
class JumpFilter:
    """Flags a fix that the animal could not have reached from its last good one.

    The third such fix in a row is taken if they agree with each other, so that a wrong first fix or a move
    by lorry does not condemn the rest.
    """

    # By animal, of its last good fix and of the last one seen.
    time_us: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))
    points_m: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))
    agreeing: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def flag(
        self, flags: Flags, order: Ints, animal: Ints, time_us: Ints, points_m: Floats, max_speed_m_s: Floats
    ) -> Ints:
        """Returns the rows that were taken although they could not be reached, where the track is broken."""
        self.time_us = grown(self.time_us, len(max_speed_m_s), END_US)
        self.points_m = grown(self.points_m, len(max_speed_m_s))
        self.agreeing = grown(self.agreeing, len(max_speed_m_s))
        breaks = _flag_jumps(
            flags, order, animal, time_us, points_m, max_speed_m_s, self.time_us, self.points_m, self.agreeing
        )
        return np.flatnonzero(breaks)


@kernel()
def _is_reachable(point_m: Floats, other_m: Floats, apart_us: int, speed_m_s: float) -> bool:
    squared_m2 = (
        (point_m[0] - other_m[0]) ** 2 + (point_m[1] - other_m[1]) ** 2 + (point_m[2] - other_m[2]) ** 2
    )
    return bool(squared_m2 <= (JUMP_SLACK_M + speed_m_s * abs(apart_us) / SECOND_US) ** 2)


@kernel()
def _flag_jumps(
    flags: Flags,
    order: Ints,
    animal: Ints,
    time_us: Ints,
    points_m: Floats,
    max_speed_m_s: Floats,
    last_us: Ints,
    last_m: Floats,
    agreeing: Ints,
) -> Bools:
    breaks = np.zeros(len(flags), np.bool_)
    for row in order:
        index, at_us = animal[row], time_us[row]
        # A second fix at a good one's instant is a duplicate or a conflict, and is flagged as that.
        if at_us == last_us[index, _GOOD]:
            continue
        speed_m_s = max_speed_m_s[index]
        good = _is_reachable(points_m[row], last_m[index, _GOOD], at_us - last_us[index, _GOOD], speed_m_s)
        if not good and at_us != last_us[index, _SEEN]:
            agrees = _is_reachable(
                points_m[row], last_m[index, _SEEN], at_us - last_us[index, _SEEN], speed_m_s
            )
            agreeing[index] = 1 + agrees * agreeing[index]
        if good or agreeing[index] >= AGREEING_FIXES:
            agreeing[index], breaks[row] = 0, not good
        else:
            flags[row] = Flag.JUMP.value
        for which in range(_SEEN if flags[row] else _GOOD, 2):
            last_us[index, which] = at_us
            for axis in range(3):
                last_m[index, which, axis] = points_m[row, axis]
    return breaks
