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
MAX_ACCELERATION_M_S2 = 2000.0  # The widest range of collar sensors is 200 g.
# Over a window, the mean resultant is near gravity. In g it would be 1, and in milli-g 1,000.
PLAUSIBLE_RESULTANT_M_S2 = (4.0, 60.0)
MAX_SPEED_M_S = 70.0
JUMP_SLACK_M = 100.0
JUMP_WITNESSES = 3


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
    flags = np.empty(len(time_us), np.uint8)
    for row in range(len(flags)):
        flag = flag_time(time_us[row], received_us[row])
        for axis in range(3):
            value = acceleration_m_s2[row, axis]
            if not flag and not abs(value) <= MAX_ACCELERATION_M_S2:
                flag = Flag.MISSING_VALUE.value if math.isnan(value) else Flag.OUT_OF_RANGE.value
        flags[row] = flag
    return flags


@dataclass
class JumpFilter:
    """Flags a fix that no animal could have reached from most of its last three.

    Those three include flagged ones, so a wrong first fix or a move by lorry does not condemn the rest.
    """

    time_us: Ints = field(default_factory=lambda: np.empty((0, JUMP_WITNESSES), np.int64))
    points_m: Floats = field(default_factory=lambda: np.empty((0, JUMP_WITNESSES, 3)))

    def flag(
        self, flags: Flags, order: Ints, animal: Ints, time_us: Ints, points_m: Floats, animals: int
    ) -> None:
        self.time_us = grown(self.time_us, animals, END_US)
        self.points_m = grown(self.points_m, animals)
        _flag_jumps(flags, order, animal, time_us, points_m, self.time_us, self.points_m)


@kernel()
def _flag_jumps(
    flags: Flags, order: Ints, animal: Ints, time_us: Ints, points_m: Floats, last_us: Ints, last_m: Floats
) -> None:
    for row in order:
        index = animal[row]
        against, repeated = 0, False
        for witness in range(JUMP_WITNESSES):
            if last_us[index, witness] == time_us[row]:
                repeated = True
            elif last_us[index, witness] != END_US:
                squared_m2 = 0.0
                for axis in range(3):
                    squared_m2 += (points_m[row, axis] - last_m[index, witness, axis]) ** 2
                reach_m = (
                    JUMP_SLACK_M + MAX_SPEED_M_S * abs(time_us[row] - last_us[index, witness]) / SECOND_US
                )
                against += 1 if squared_m2 > reach_m**2 else -1
        if against > 0:
            flags[row] = Flag.JUMP.value
        if not repeated:
            for witness in range(JUMP_WITNESSES):
                newest = witness == JUMP_WITNESSES - 1
                last_us[index, witness] = time_us[row] if newest else last_us[index, witness + 1]
                for axis in range(3):
                    last_m[index, witness, axis] = (
                        points_m[row, axis] if newest else last_m[index, witness + 1, axis]
                    )
