"""What to simulate. docs/simulator.md describes each setting."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from numbers import Integral, Real

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.records.errors import InputError

HOUR_S = 3600

_WHOLE_NUMBERS = {
    "animals": (1, 1_000_000),
    "seed": (0, math.inf),
    "herds": (1, 10_000),
    "fix_interval_s": (1, 1_000_000_000),
    "acceleration_hz": (0, 500),
    "burst_s": (1, 1_000_000_000),
    "burst_interval_s": (0, 1_000_000_000),
    "measurement_interval_s": (0, 1_000_000_000),
}
_NUMBERS = {
    "hours": (0, 1_000_000),
    "fix_loss": (0, 1),
    "gps_error_m": (0, 1000),
    "drift": (0, 30),
    "correlation": (0, 1),
    "diffusion_m2_s": (1e-6, 1000),
    "behaviour_noise": (0, 3),
    "measurement_error_kg_ha": (0, 10_000),
}
_OPTIONAL = ("drift", "correlation")
# Whether grazing share, grazing speed and bite vigour respond. Both sensors can see the share.
GRASS_SHOWS_IN = {"both": (1, 1, 1), "gps": (0, 1, 0), "accelerometer": (0, 0, 1), "neither": (0, 0, 0)}
# Further than this, the farm's map projection distorts steps by over 1%.
_MAX_DRIFT_KM = 900


Ranges = Mapping[str, tuple[float, float]]


def check_ranges(settings: object, whole_numbers: Ranges, numbers: Ranges, optional: Sequence[str]) -> None:
    for ranges, kind, noun in ((whole_numbers, Integral, "whole number"), (numbers, Real, "number")):
        for name, (least, most) in ranges.items():
            value = getattr(settings, name)
            if value is None and name in optional:
                continue
            if not (isinstance(value, kind) and least <= getattr(settings, name) <= most):
                bounds = f"from {least:,} " + ("up" if most == math.inf else f"to {most:,}")
                raise InputError(f"{name} must be a {noun} {bounds}, not {value!r}")


@dataclass(frozen=True)
class Scenario:
    """A simulated farm. Giving `drift` or `correlation` makes movement follow the correlation model."""

    animals: int = 20
    hours: float = 1.0
    seed: int = 0
    start: datetime = datetime(2024, 6, 1, 6, tzinfo=UTC)
    herds: int = 1

    fix_interval_s: int = 1
    acceleration_hz: int = 32  # 0 for none.
    fix_loss: float = 0.0
    gps_error_m: float = 1.5  # SD on each axis.
    synchronised_fixes: bool = True
    burst_s: int = 6
    burst_interval_s: int = 0  # 0 for continuous acceleration.

    drift: float | None = None  # The speed that the herd shares, in m/s, eastwards.
    correlation: float | None = None  # Between two animals' random steps: ρ/σ.
    diffusion_m2_s: float = 0.5  # σ.

    behaviour_noise: float = 0.6
    measurement_interval_s: int = 6 * HOUR_S  # 0 for none.
    measurement_error_kg_ha: float = 150.0
    grass_shows_in: str = "both"  # One of GRASS_SHOWS_IN.

    def __post_init__(self) -> None:
        check_ranges(self, _WHOLE_NUMBERS, _NUMBERS, _OPTIONAL)
        if self.grass_shows_in not in tuple(GRASS_SHOWS_IN):
            raise InputError(
                f"grass_shows_in must be one of {', '.join(GRASS_SHOWS_IN)}, not {self.grass_shows_in!r}"
            )
        if self.duration_s < 1:
            raise InputError(f"hours must come to at least a second, not {self.hours!r}")
        if self.herds > self.animals:
            raise InputError(f"{self.animals} animals cannot make {self.herds} herds")
        if 0 < self.burst_interval_s < self.burst_s:
            raise InputError(f"burst_interval_s must be 0 or at least burst_s ({self.burst_s})")
        if not isinstance(self.start, datetime) or self.start.utcoffset() is None or self.start.microsecond:
            raise InputError(f"start must be a time in whole seconds with a time zone, not {self.start}")
        if (self.drift or 0) * self.duration_s > _MAX_DRIFT_KM * 1000:
            raise InputError(
                f"a drift of {self.drift} m/s for {self.hours} hours carries the herd over {_MAX_DRIFT_KM} km"
            )

    @property
    def start_s(self) -> int:
        return int(self.start.timestamp())

    @property
    def duration_s(self) -> int:
        return round(self.hours * HOUR_S)

    @property
    def follows_correlation_model(self) -> bool:
        return self.drift is not None or self.correlation is not None

    def herd_of_animals(self) -> Ints:
        """Each animal's herd. Herds are runs of animals whose sizes differ by at most one."""
        return np.arange(self.animals) * self.herds // self.animals

    def generator(self, purpose: str) -> np.random.Generator:
        """Random numbers for one purpose, so that changing the collars, say, leaves the herd as it was."""
        return np.random.default_rng([self.seed, *purpose.encode()])
