"""The options of a step-selection fit. docs/steps.md describes them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from herdstream.models.steps.terms import FEATURES, MOVEMENT_VARIABLES
from herdstream.models.units import SECOND_US
from herdstream.records.errors import InputError
from herdstream.records.site.sources import duration_s

MOST_ALTERNATIVES = 1000
MOST_RADIUS_M = 100_000
MOST_DURATION_S = 366 * 86_400

Covariate = Callable[[pd.DataFrame], ArrayLike]


@dataclass(frozen=True)
class StepSettings:
    every: str | None = None
    tolerance: str | None = None
    distance: float | None = None
    alternatives: int | None = None
    rasters: dict[str, Path] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    interactions: tuple[str, ...] = ()
    vegetation: Path | None = None
    elevation: Path | None = None
    point_cloud: Path | None = None
    roads: Path | None = None
    paths: Path | None = None
    sleep_site: tuple[float, float] | None = None
    movement: bool = True
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    environment_radius: float | None = None
    social_radius: float | None = None
    used_radius: float | None = None
    recent_window: str | None = None
    select_scales: bool = False
    look_ahead: bool = False
    subsets: int = 15
    only_herd: str | None = None
    animals: tuple[str, ...] = ()
    start: str | None = None
    end: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.distance is not None and (self.every or self.tolerance):
            raise InputError("steps are by --distance or by time (--every, --tolerance), not both")
        for key in ("every", "tolerance", "recent_window"):
            self.microseconds(key)
        for key in ("distance", "environment_radius", "social_radius", "used_radius"):
            if (metres := getattr(self, key)) is not None and not 0.01 <= metres <= MOST_RADIUS_M:
                raise InputError(f"{flag(key)} must be from 0.01 to {MOST_RADIUS_M:,} metres, not {metres}")
        if self.alternatives is not None and not 1 <= self.alternatives <= MOST_ALTERNATIVES:
            raise InputError(
                f"--alternatives must be from 1 to {MOST_ALTERNATIVES:,}, not {self.alternatives}"
            )
        if self.subsets < 1:
            raise InputError(f"--subsets must be 1 or more, not {self.subsets}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")
        if self.sleep_site and not (len(self.sleep_site) == 2 and all(map(math.isfinite, self.sleep_site))):
            raise InputError(
                "--sleep-site needs two numbers: lon and lat, or x and y if the fixes have those"
            )
        known = (*FEATURES, *MOVEMENT_VARIABLES)
        for key, names in (("--with", self.include), ("--without", self.exclude)):
            for name in set(names) - set(known):
                raise InputError(f"{key}: there is no feature {name!r}. There are: {', '.join(known)}")

    def microseconds(self, key: str) -> int | None:
        if (text := getattr(self, key)) is None:
            return None
        seconds = duration_s(str(text), flag(key))
        if not 0.01 <= seconds <= MOST_DURATION_S:
            raise InputError(f"{flag(key)} must be from 0.01s to 366d, not {text}")
        return round(seconds * SECOND_US)

    def given(self) -> dict[str, Any]:
        """What differs from the defaults."""
        defaults = vars(StepSettings())
        return {key: value for key, value in vars(self).items() if value != defaults[key] and key != "seed"}


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")
