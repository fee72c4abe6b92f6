"""What a clustering starts from, whichever kind of input it came from."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from herdstream.models.clusters.visits import Counts
from herdstream.models.kernel import Floats, Ints
from herdstream.records.errors import InputError
from herdstream.records.wording import some
from herdstream.streams.live.cluster_sites import SiteMap

MOST_SITES, MOST_PERIODS = 20_000, 60


class Sightings(NamedTuple):
    """The fixes that were counted, by animal and time."""

    animal_id: pd.Series
    time_us: Ints
    # Lon and lat, or x and y.
    positions: Floats


@dataclass
class Study:
    animals: pd.Index
    sites: list[str]
    # Each as [animal, site]. The groups are fitted to the first.
    periods: dict[str, Counts]
    # Text by animal id.
    traits: pd.DataFrame
    notes: list[str]
    map: SiteMap | None = None
    occasion_us: int | None = None
    sightings: Sightings | None = None
    left_out: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        seen = np.diff(self.counts.indptr) > 0
        if seen.sum() < 2:
            where = f" in the first period ({next(iter(self.periods))})" * (len(self.periods) > 1)
            raise InputError(
                f"clustering needs visits of two animals or more{where}, and there are {seen.sum()}"
            )
        if not seen.all():
            self.left_out, self.animals = list(self.animals[~seen]), self.animals[seen]
            self.periods = {name: counts[np.flatnonzero(seen)] for name, counts in self.periods.items()}
            where = " in the first period" * (len(self.periods) > 1)
            self.notes.append(f"Left out, with no visits{where}: {some(self.left_out)}.")

    @property
    def counts(self) -> Counts:
        return next(iter(self.periods.values()))


def spelt_alike(names: Iterable[str]) -> str | None:
    """Two of these distinct names that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            return f"{first!r} and {name!r}"
    return None


def check_size(sites: int, periods: int) -> None:
    if sites > MOST_SITES:
        raise InputError(f"there are {sites:,} sites, and the limit is {MOST_SITES:,}; use larger ones")
    if periods > MOST_PERIODS:
        raise InputError(f"there are {periods:,} periods, and the limit is {MOST_PERIODS}; use longer ones")
