"""The options of a joint fit. docs/jsmm.md describes them."""

from dataclasses import dataclass, fields
from typing import Any

from herdstream.models.jsmm.sampler import BLOCK_SWEEPS
from herdstream.records.errors import InputError

MOST_CHAINS = 32


@dataclass(frozen=True)
class Settings:
    """Of the hierarchy and its sampler, whatever the likelihood. Tables are paths or data frames."""

    traits: Any = None
    # With "none", not even the taxonomy columns of the traits are used.
    phylogeny: Any = None
    use_traits: tuple[str, ...] = ()
    log_traits: tuple[str, ...] | None = None
    raw_traits: bool = False
    predict: tuple[str, ...] = ()
    chains: int = 4
    max_sweeps: int = 300_000
    max_rhat: float = 1.01
    min_ess: float = 400
    seed: int = 0

    def __post_init__(self) -> None:
        if not 2 <= self.chains <= MOST_CHAINS:
            raise InputError(f"--chains must be from 2 to {MOST_CHAINS}, not {self.chains}")
        if self.max_sweeps < BLOCK_SWEEPS:
            raise InputError(f"--max-sweeps must be {BLOCK_SWEEPS} or more, not {self.max_sweeps}")
        if not 1 < self.max_rhat <= 1.1:
            raise InputError(f"--max-rhat must be above 1 and at most 1.1, not {self.max_rhat}")
        if not self.min_ess >= 50:
            raise InputError(f"--min-ess must be 50 or more, not {self.min_ess}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")


@dataclass(frozen=True)
class TrackSettings:
    """Of the redistribution kernel."""

    cells: Any = None
    habitat: Any = None
    # The name of each code of the raster. Codes of one name are one habitat.
    classes: dict[str, str] | None = None
    baseline: str | None = None
    every: str | None = None
    only_herd: str | None = None
    start: str | None = None
    end: str | None = None

    def __post_init__(self) -> None:
        if self.cells is not None and self.habitat is not None:
            raise InputError("give the landscape as --cells or as --habitat, not both")
        if self.classes and self.habitat is None:
            raise InputError("--class names the codes of a --habitat raster, and there is none")


def given(settings: Any) -> dict[str, Any]:
    """What differs from the defaults of such a dataclass, for the record of a fit."""
    values = [(field, getattr(settings, field.name)) for field in fields(settings) if field.name != "seed"]
    return {
        field.name: value
        for field, value in values
        if value is not None and (field.default is None or value != field.default)
    }
