"""Which of the fixes a job works on: the herd, the animals, the span and the season."""

import re
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from herdstream.offline.jobs.settings import FitSettings
from herdstream.records.errors import InputError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_END = r"(?:(\d\d?) ?)?([a-z]{3,})"
_SEASON = re.compile(rf"{_END}(?:(?: ?[-–] ?| to ){_END})?")


class Season(NamedTuple):
    """The same days of every year, in UTC. Its first and last are counted in, as 100 × month + day."""

    first: int
    last: int

    @classmethod
    def of(cls, text: str) -> Self:
        try:
            if not (match := _SEASON.fullmatch(" ".join(str(text).lower().split()))):
                raise ValueError
            first = match[1], match[2]
            last = (match[3], match[4]) if match[4] else first
            return cls(_month_and_day(*first, whole=1), _month_and_day(*last, whole=31))
        except ValueError:
            raise InputError(
                f"--season: {text!r} is no season; write it like May-Sep, Nov-Mar, June or '15 May-30 Jun'"
            ) from None

    def holds(self, times: pa.ChunkedArray) -> pa.ChunkedArray:
        times = times.cast(pa.timestamp("us"))
        days = pc.add(pc.multiply(pc.month(times), 100), pc.day(times))
        join = pc.and_ if self.first <= self.last else pc.or_
        return join(pc.greater_equal(days, self.first), pc.less_equal(days, self.last))


def _month_and_day(day: str | None, name: str, *, whole: int) -> int:
    (month,) = (number for number, each in enumerate(_MONTHS, 1) if each.startswith(name))
    # Any leap year tells whether there is such a day.
    return 100 * month + (date(2000, month, int(day)).day if day else whole)


@dataclass(frozen=True, kw_only=True)
class Choice(FitSettings):
    """The settings of every job on tracks."""

    only_herd: str | None = None
    animals: tuple[str, ...] = ()
    start: str | None = None
    end: str | None = None
    season: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.season is not None:
            Season.of(self.season)
