"""Quiet hours, which go by the clock on the wall."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from herdstream.models.units import MINUTE_US


def after_quiet_us(time_us: int, quiet_min: tuple[int, ...], timezone: str | None) -> int:
    """The first moment, from a time on, that is outside the quiet hours."""
    if not quiet_min:
        return time_us
    return max(time_us, _first_loud_minute(time_us // MINUTE_US, *quiet_min, timezone or "UTC") * MINUTE_US)


@lru_cache(256)
def _first_loud_minute(minute: int, start_min: int, end_min: int, timezone: str) -> int:
    # Walking needs no special case for an end that a change of the clocks skips or repeats.
    zone = ZoneInfo(timezone)
    while True:
        local = datetime.fromtimestamp(60 * minute, zone)
        if (60 * local.hour + local.minute - start_min) % 1440 >= (end_min - start_min) % 1440:
            return minute
        minute += 1
