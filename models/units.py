"""Times are whole microseconds since the Unix epoch, UTC."""

from datetime import UTC, datetime, timedelta

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

# Before and after every real time, with room left to add and subtract spans.
BEGINNING_US = -(2**62)
END_US = 2**62
_EPOCH = datetime.fromtimestamp(0, UTC)


def microseconds(time: datetime) -> int:
    """A time with no zone is in UTC."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def as_time(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time_us))


def floor_to(time_us: int, step_us: int) -> int:
    return time_us // step_us * step_us


def ceil_to(time_us: int, step_us: int) -> int:
    return -floor_to(-time_us, step_us)


def duration_text(duration_us: float) -> str:
    seconds = duration_us / SECOND_US
    for unit, size_s in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size_s and (unit == "min" or seconds % (size_s / 2) == 0):
            return f"{seconds / size_s:.4g} {unit}"
    return f"{seconds:.3g} s"
