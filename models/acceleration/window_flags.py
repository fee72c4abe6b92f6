"""The checks that need a whole window: a stuck or saturated sensor, and units that cannot be m/s²."""

from dataclasses import dataclass, field

import numpy as np

from herdstream.models.acceleration.resampling import Windows
from herdstream.models.flag_reasons import Flag
from herdstream.models.flags import Flags
from herdstream.models.kernel import Bools, Floats32, Ints, kernel
from herdstream.models.series import grown

# Over a window the mean resultant is near gravity. In g it would be 1. Two axes may miss gravity altogether.
LEAST_RESULTANT_M_S2, MOST_RESULTANT_M_S2 = 4.0, 60.0
# A coarse sensor on a sleeping animal can repeat one reading for a while, so it takes half a minute.
STUCK_WINDOWS = 10
# The narrowest range in use is ±2 g. A sensor is saturated if this share of an axis sits at one extreme beyond it.
LEAST_RANGE_M_S2 = 19.0
SATURATED_SHARE = 0.2


@dataclass
class WindowCheck:
    # By animal, how many windows in a row have held a single reading.
    flat_windows: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def flag(self, windows: Windows, samples: Floats32, two_axes: Bools, animals: int) -> Flags:
        """`samples` are the raw ones that the windows were cut from, and `two_axes` is by window."""
        self.flat_windows = grown(self.flat_windows, animals)
        return _flag(samples, windows.rows, windows.animal, windows.follows, two_axes, self.flat_windows)


@kernel(fastmath=True)
def _flag(
    samples: Floats32, rows: Ints, animal: Ints, follows: Bools, two_axes: Bools, flat_windows: Ints
) -> Flags:
    flags = np.zeros(len(animal), np.uint8)
    for window, index in enumerate(animal):
        own = samples[rows[window, 0] : rows[window, 1]]
        changes, total_m_s2, extreme_m_s2 = 0, np.float32(0), np.float32(0)
        for row in range(len(own)):
            x, y, z = own[row, 0], own[row, 1], own[row, 2]
            changes += (x != own[0, 0]) | (y != own[0, 1]) | (z != own[0, 2])
            total_m_s2 += np.sqrt(x * x + y * y + z * z)
            extreme_m_s2 = max(extreme_m_s2, abs(x), abs(y), abs(z))
        flat_windows[index] = 0 if changes else 1 + follows[window] * flat_windows[index]
        resultant_m_s2 = total_m_s2 / len(own)
        if flat_windows[index] >= STUCK_WINDOWS:
            flags[window] = Flag.STUCK.value
        elif resultant_m_s2 > MOST_RESULTANT_M_S2 or (
            resultant_m_s2 < LEAST_RESULTANT_M_S2 and not two_axes[window]
        ):
            flags[window] = Flag.IMPLAUSIBLE_UNITS.value
        elif extreme_m_s2 >= LEAST_RANGE_M_S2:
            for axis in range(3):
                at_extreme = 0
                for row in range(len(own)):
                    # The two ends of a range differ by a count.
                    at_extreme += abs(own[row, axis]) >= 0.99 * extreme_m_s2
                if at_extreme >= SATURATED_SHARE * len(own):
                    flags[window] = Flag.SATURATED.value
    return flags
