"""Times are whole microseconds since the Unix epoch, UTC."""

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

# Before and after every real time, with room left to add and subtract spans.
BEGINNING_US = -(2**62)
END_US = 2**62


def floor_to(time_us: int, step_us: int) -> int:
    return time_us // step_us * step_us


def ceil_to(time_us: int, step_us: int) -> int:
    return -floor_to(-time_us, step_us)
