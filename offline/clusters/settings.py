"""The options of a clustering. docs/clusters.md describes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from herdstream.models.clusters.fitting import Plan
from herdstream.models.clusters.model import Prior
from herdstream.models.units import SECOND_US
from herdstream.records.errors import InputError
from herdstream.records.site.sources import duration_s

MODELS, METHODS = ("dispersed", "paper"), ("auto", "mcmc", "variational")
DEFAULT_MAX_GROUPS = 100
MOST_DURATION_S = 3660 * 86_400
_RANGES = {
    "grid": (0.1, 1_000_000),
    "max_groups": (1, 250),
    "alpha": (0.001, 1000),
    "epsilon": (0.001, 1000),
    "chains": (1, 64),
    "sweeps": (20, 100_000),
    "least_share": (0, 1),
    "critical_rate": (0, 1),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class ClusterSettings:
    sites: Path | None = None
    grid: float | None = None
    occasion: str | None = None
    splits: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    period: str | None = None
    traits: Path | None = None
    trait_columns: tuple[str, ...] = ()
    model: str = "dispersed"
    method: str = "auto"
    max_groups: int | None = None
    alpha: float = 0.1
    epsilon: float | None = None
    chains: int = 4
    sweeps: int = 200
    least_share: float = 0.01
    critical_rate: float | None = None
    half_life: str | None = None
    renumber: bool = False
    only_herd: str | None = None
    animals: tuple[str, ...] = ()
    start: str | None = None
    end: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for key, choices in (("model", MODELS), ("method", METHODS)):
            if getattr(self, key) not in choices:
                raise InputError(f"--{key} must be one of {', '.join(choices)}, not {getattr(self, key)!r}")
        for key, (least, most) in _RANGES.items():
            if (value := getattr(self, key)) is not None and not least <= value <= most:
                raise InputError(f"{flag(key)} must be from {least:,} to {most:,}, not {value}")
        if self.sites is not None and self.grid is not None:
            raise InputError("the sites are polygons (--sites) or cells (--grid), not both")
        self.microseconds("occasion")
        self.microseconds("half_life")

    def microseconds(self, key: str) -> int | None:
        if (text := getattr(self, key)) is None:
            return None
        seconds = duration_s(str(text), flag(key))
        if not 0.001 <= seconds <= MOST_DURATION_S:
            raise InputError(f"{flag(key)} must be from 0.001s to 3660d, not {text}")
        return round(seconds * SECOND_US)

    def plan(self) -> Plan:
        dispersed, paper = self.model == "dispersed", Prior()
        prior = Prior(
            self.max_groups or (DEFAULT_MAX_GROUPS if dispersed else paper.max_groups),
            self.alpha,
            self.epsilon or paper.epsilon,
            learns_epsilon=dispersed and self.epsilon is None,
        )
        return Plan(prior, dispersed, self.chains, self.sweeps, self.least_share, self.seed)

    def given(self) -> dict[str, Any]:
        """What differs from the defaults."""
        defaults = vars(ClusterSettings())
        return {key: value for key, value in vars(self).items() if value != defaults[key] and key != "seed"}

    def refuse(self, keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if key in self.given():
                raise InputError(f"{flag(key)} {reason}")


def flag(key: str) -> str:
    short = {"splits": "split", "animals": "animal", "trait_columns": "trait_column"}.get(key, key)
    return "--" + short.replace("_", "-")
