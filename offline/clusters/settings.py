"""The options of a clustering. docs/clusters.md describes them."""

from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import pandas as pd

from herdstream.models.clusters.fitting import Plan
from herdstream.models.clusters.model import Prior
from herdstream.offline.jobs.choice import Choice
from herdstream.offline.jobs.settings import flag
from herdstream.records.errors import InputError

DEFAULT_MAX_GROUPS = 100


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(Choice):
    RANGES = MappingProxyType(
        {
            "grid": (0.1, 1_000_000),
            "max_groups": (1, 250),
            "alpha": (0.001, 1000),
            "epsilon": (0.001, 1000),
            "chains": (1, 64),
            "sweeps": (20, 100_000),
            "least_share": (0, 1),
            "critical_rate": (0, 1),
        }
    )
    CHOICES = MappingProxyType({"model": ("dispersed", "paper"), "method": ("auto", "mcmc", "variational")})

    sites: Path | None = None
    grid: float | None = None
    occasion: str | None = None
    splits: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    period: str | None = None
    traits: Path | pd.DataFrame | None = None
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sites is not None and self.grid is not None:
            raise InputError("the sites are polygons (--sites) or cells (--grid), not both")
        self.microseconds("occasion")
        self.microseconds("half_life")

    def plan(self) -> Plan:
        dispersed, paper = self.model == "dispersed", Prior()
        prior = Prior(
            self.max_groups or (DEFAULT_MAX_GROUPS if dispersed else paper.max_groups),
            self.alpha,
            self.epsilon or paper.epsilon,
            learns_epsilon=dispersed and self.epsilon is None,
        )
        return Plan(prior, dispersed, self.chains, self.sweeps, self.least_share, self.seed)

    def refuse(self, keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if key in self.given():
                raise InputError(f"{flag(key)} {reason}")
