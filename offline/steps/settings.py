"""The options of a step-selection fit. docs/steps.md describes them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from herdstream.models.steps.terms import FEATURES, MOVEMENT_VARIABLES
from herdstream.offline.jobs.choice import Choice
from herdstream.records.errors import InputError

AUTO = "auto"
_METRES = (0.01, 100_000)

Covariate = Callable[[pd.DataFrame], ArrayLike]


@dataclass(frozen=True, kw_only=True)
class StepSettings(Choice):
    RANGES = dict.fromkeys(("distance", "environment_radius", "social_radius", "used_radius"), _METRES) | {
        "alternatives": (1, 1000),
        "subsets": (1, 1000),
    }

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
    strata: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distance is not None and (self.every or self.tolerance):
            raise InputError("steps are by --distance or by time (--every, --tolerance), not both")
        for key in ("every", "tolerance", "recent_window"):
            self.microseconds(key)
        if self.sleep_site and not (len(self.sleep_site) == 2 and all(map(math.isfinite, self.sleep_site))):
            raise InputError(
                "--sleep-site needs two numbers: lon and lat, or x and y if the fixes have those"
            )
        known = (*FEATURES, *MOVEMENT_VARIABLES)
        for key, names in (("--with", self.include), ("--without", self.exclude)):
            for name in set(names) - set(known):
                raise InputError(f"{key}: there is no feature {name!r}. There are: {', '.join(known)}")

    def microseconds(self, key: str) -> int | None:
        return None if key == "every" and self.every == AUTO else super().microseconds(key)
