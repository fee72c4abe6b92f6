"""Why an observation is doubted. Flagged observations are kept, and left out of the maths."""

from enum import IntEnum

from herdstream.models.units import DAY_US


class Flag(IntEnum):
    """The numbers are stored, so they never change."""

    GOOD = 0
    BAD_TIME = 1
    FUTURE = 2
    MISSING_VALUE = 3
    OUT_OF_RANGE = 4
    ZERO_POSITION = 5
    HDOP = 6
    MIXED_COORDINATES = 7
    JUMP = 8
    DUPLICATE = 9
    CONFLICT = 10
    IMPLAUSIBLE_UNITS = 11
    MARKED_INVALID = 12
    WEEK_ROLLOVER = 13
    UNDEPLOYED = 14
    STUCK = 15
    SATURATED = 16
    SECOND_SENSOR = 17


FLAG_NAMES = ("", *(flag.name.lower() for flag in Flag if flag))
# A row with one of these has no real time or value. With another flag it is real, but doubted.
NOT_REAL = (Flag.BAD_TIME, Flag.FUTURE, Flag.MISSING_VALUE, Flag.OUT_OF_RANGE, Flag.ZERO_POSITION)

# A GPS receiver whose week counter has wrapped is this far behind.
WEEK_ROLLOVER_US = 1024 * 7 * DAY_US
