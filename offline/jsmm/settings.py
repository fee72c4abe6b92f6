"""The options of a joint fit. docs/jsmm.md describes them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from herdstream.models.jsmm.sampler import BLOCK_SWEEPS
from herdstream.offline.jobs.settings import FitSettings
from herdstream.records.errors import InputError
from herdstream.records.sheets.side_tables import Table


@dataclass(frozen=True, kw_only=True)
class Settings(FitSettings):
    """Of the hierarchy and its sampler, whatever the likelihood."""

    RANGES: ClassVar[dict[str, tuple[float, float]]] = {
        "chains": (2, 32),
        "max_sweeps": (BLOCK_SWEEPS, math.inf),
        "min_ess": (50, math.inf),
    }

    traits: Table | None = None
    # With "none", not even the taxonomy columns of the traits are used.
    phylogeny: Table | None = None
    use_traits: tuple[str, ...] = ()
    log_traits: tuple[str, ...] | None = None
    raw_traits: bool = False
    predict: tuple[str, ...] = ()
    chains: int = 4
    max_sweeps: int = 300_000
    max_rhat: float = 1.01
    min_ess: float = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 < self.max_rhat <= 1.1:
            raise InputError(f"--max-rhat must be above 1 and at most 1.1, not {self.max_rhat}")


@dataclass(frozen=True, kw_only=True)
class TrackSettings(Settings):
    """And of the redistribution kernel."""

    cells: Table | None = None
    habitat: Path | None = None
    # The name of each code of the raster. Codes of one name are one habitat.
    classes: dict[str, str] | None = None
    baseline: str | None = None
    every: str | None = None
    only_herd: str | None = None
    start: str | None = None
    end: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cells is not None and self.habitat is not None:
            raise InputError("give the landscape as --cells or as --habitat, not both")
        if self.classes and self.habitat is None:
            raise InputError("--class names the codes of a --habitat raster, and there is none")
