"""Counts, lists of names and times as messages and reports write them."""

from collections.abc import Iterable

from herdstream.models.units import as_time


def counted(count: int, noun: str) -> str:
    """As "1 animal" or "1,200 animals"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 8, *, of: int | None = None) -> str:
    """As "a, b and 3 more". `of` is how many there are in all, where `names` are only the first."""
    names = list(names)
    more = (of or len(names)) - most
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)


def iso_time(time_us: int, timespec: str = "auto") -> str:
    """As 2024-05-01T06:30:00Z. `timespec` is that of `datetime.isoformat`."""
    return as_time(time_us).isoformat(timespec=timespec).replace("+00:00", "Z")
