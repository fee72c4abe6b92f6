"""What to simulate. docs/simulator.md describes each setting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from herdstream.offline.problems.catalogue import PROBLEMS
from herdstream.offline.simulator.scenario import check_ranges
from herdstream.records.errors import InputError

DAY_S = 86_400
# By setting: the least number of animals and the default one.
_ANIMALS = {"dairy": (2, 300), "reserve": (30, 60)}
_WHOLE_NUMBERS = {
    "seed": (0, math.inf),
    "cases": (1, 1000),
    "fix_interval_s": (1, DAY_S),
    "acceleration_hz": (0, 100),
    "burst_interval_s": (10, DAY_S),
    "measurement_interval_s": (0, 30 * DAY_S),
}
_NUMBERS = {"days": (0.001, 400), "baseline_days": (0, 400)}
_OPTIONAL = ("animals", "fix_interval_s", "measurement_interval_s")


@dataclass(frozen=True)
class Placed:
    """A problem that begins at a given time. Its animal and its hours are drawn if they are not given."""

    problem: str
    at: datetime
    animal_id: str | None = None
    hours: float | None = None


@dataclass(frozen=True)
class Trial:
    """A dairy farm or a reserve, and its problems. None stands for the setting's own default."""

    setting: str = "dairy"
    animals: int | None = None
    days: float = 28
    seed: int = 0
    start: datetime = datetime(2024, 6, 1, tzinfo=UTC)

    # Names, in a list or joined by commas, or "all" or "none". They are drawn after the baseline.
    problems: str | Sequence[str] = "all"
    cases: int = 1  # Of each problem that befalls a single animal.
    baseline_days: float = 10
    placed: Sequence[Placed] = ()

    fix_interval_s: int | None = None
    acceleration_hz: int = 0
    burst_interval_s: int = 600
    measurement_interval_s: int | None = None  # 0 for none.

    def __post_init__(self) -> None:
        if self.setting not in _ANIMALS:
            raise InputError(f"setting must be dairy or reserve, not {self.setting!r}")
        whole = _WHOLE_NUMBERS | {"animals": (_ANIMALS[self.setting][0], 10_000)}
        check_ranges(self, whole, _NUMBERS, _OPTIONAL)
        for moment in (self.start, *(each.at for each in self.placed)):
            if not isinstance(moment, datetime) or moment.utcoffset() is None:
                raise InputError(f"start and at must be times with a time zone, not {moment}")
        for name in (*self.drawn_problems, *(each.problem for each in self.placed)):
            if name not in PROBLEMS:
                raise InputError(
                    f"there is no problem {name!r}: choose all, none or from {', '.join(PROBLEMS)}"
                )
        for each in self.placed:
            if not self.start_s <= self.seconds(each.at) < self.end_s:
                raise InputError(f"{each.problem} at {each.at} is outside the {self.days:g} days simulated")
            if each.animal_id is not None and PROBLEMS[each.problem].of != "animal":
                raise InputError(f"{each.problem} is not a problem of one animal: leave animal_id out")
            if each.hours is not None and not 0 < each.hours <= 24 * 400:
                raise InputError(f"the hours of {each.problem} must be above 0 and at most 9,600")

    @property
    def drawn_problems(self) -> list[str]:
        names = self.problems.split(",") if isinstance(self.problems, str) else self.problems
        names = [name.strip().lower().replace("-", "_") for name in names]
        return list(PROBLEMS) if "all" in names else [name for name in dict.fromkeys(names) if name != "none"]

    @property
    def animal_count(self) -> int:
        return self.animals or _ANIMALS[self.setting][1]

    @property
    def origin_s(self) -> int:
        """The Unix time of the midnight before the start. The simulation counts its seconds from here."""
        return int(self.start.timestamp()) // DAY_S * DAY_S

    @property
    def start_s(self) -> int:
        return self.seconds(self.start)

    @property
    def end_s(self) -> int:
        return self.start_s + round(self.days * DAY_S)

    def seconds(self, moment: datetime) -> int:
        return int(moment.timestamp()) - self.origin_s

    def generator(self, purpose: str, number: int = 0) -> np.random.Generator:
        """Random numbers for one purpose, so that changing the collars, say, leaves the herd as it was."""
        return np.random.default_rng([self.seed, number, *f"{self.setting} {purpose}".encode()])
