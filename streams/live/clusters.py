"""A space-use model in the stream: each animal's group by its recent visits, and the groups' sites on the map."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import shapely

from herdstream.models.clusters.membership import UNSEEN, Groups
from herdstream.models.clusters.model import Dispersion, Prior
from herdstream.models.clusters.occasions import first_of_each
from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import BEGINNING_US, HOUR_US
from herdstream.records.habitat.layers import as_json
from herdstream.records.habitat.plane import Plane
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.live.cluster_sites import SiteMap
from herdstream.streams.live.following import Fixes, Scored

UNLIKE = 0
# An animal's memory holds this many sites, and forgets the least visited for a new one.
SLOTS = 96
LOOK_BACK_HALF_LIVES = 6
# On the map a group shares a site if its rate there is this much of the highest.
SHARING = 0.25


class _Recipe(msgspec.Struct):
    prior: Prior
    dispersion: Dispersion | None
    occasion_us: int
    half_life_us: int
    crs: str | None
    cell_m: float | None
    names: list[str]
    outlines: list[bytes | None]


@dataclass(frozen=True)
class ClusterFollower:
    groups: Groups
    # Those that users know the groups by.
    numbers: Ints
    sites: SiteMap
    occasion_us: int
    half_life_us: int

    @property
    def look_back_us(self) -> int:
        return LOOK_BACK_HALF_LIVES * self.half_life_us

    @property
    def _tick_us(self) -> int:
        return min(self.occasion_us, HOUR_US)

    def follow(self, memory: Arrays, fixes: Fixes) -> Scored | None:
        """An animal's first fix of each tick counts, as the part of an occasion that has passed since its last."""
        if fixes.planar != (self.sites.plane.crs is None):
            return None
        self._make_room(memory, len(fixes.animal_ids))
        tick = fixes.time_us // self._tick_us
        is_new = first_of_each(fixes.animal, tick) & (tick > memory["last_us"][fixes.animal] // self._tick_us)
        if not is_new.any():
            return None
        animal, time_us = fixes.animal[is_new], fixes.time_us[is_new]
        site = self.sites.locate(
            np.nan_to_num(self.sites.plane.from_lon_lat(fixes.positions[is_new]), nan=1e12)
        )
        turn = np.arange(len(animal)) - animal.searchsorted(animal)
        chances = np.empty((len(animal), len(self.numbers) + 1))
        surprise, visits = np.empty((2, len(animal)))
        for rows in np.split(np.argsort(turn, kind="stable"), np.bincount(turn).cumsum()[:-1]):
            own = animal[rows]
            surprise[rows] = -np.log(
                (memory["chances"][own] * self.groups.visit_chances(site[rows])).sum(axis=1)
            )
            self._remember(memory, own, time_us[rows], site[rows])
            memory["chances"][own] = chances[rows] = self.groups.membership(
                memory["site"][own], memory["visits"][own]
            )
            visits[rows] = memory["visits"][own].sum(axis=1)
        best = chances.argmax(axis=1)
        outcomes = [*(f"group {number}" for number in self.numbers), "unlike any group"]
        columns = {
            "group": np.append(self.numbers, UNLIKE)[best],
            "outcome": pa.array(outcomes).take(best),
            "probability": chances.max(axis=1),
            "p_unlike": chances[:, -1],
            "visits": visits,
            "site": pa.array(self.sites.names).take(pa.array(site, mask=site == UNSEEN)),
            "surprise": surprise,
        }
        return Scored(animal, time_us, columns)

    def _make_room(self, memory: Arrays, animals: int) -> None:
        slots = min(SLOTS, len(self.sites.names) + 1)
        fresh: Arrays = {
            "last_us": np.array(BEGINNING_US),
            "site": np.arange(slots, dtype=np.int32) - 1,
            "visits": np.zeros(slots),
            "chances": self.groups.weights,
        }
        for name, row in fresh.items():
            known = memory.get(name, row[None][:0])
            if len(known) < animals or not known.flags.writeable:
                memory[name] = np.concatenate([known, np.repeat(row[None], animals - len(known), axis=0)])

    def _remember(self, memory: Arrays, animal: Ints, time_us: Ints, site: Ints) -> None:
        last_us = memory["last_us"][animal]
        elapsed_us = np.where(last_us == BEGINNING_US, self._tick_us, time_us - last_us)
        visits: Floats = memory["visits"][animal] * np.exp2(-elapsed_us / self.half_life_us)[:, None]
        slot = np.where(memory["site"][animal] == site[:, None], -1, visits).argmin(axis=1)
        earlier = visits[np.arange(len(slot)), slot] * (memory["site"][animal, slot] == site)
        memory["visits"][animal], memory["last_us"][animal], memory["site"][animal, slot] = (
            visits,
            time_us,
            site,
        )
        memory["visits"][animal, slot] = earlier + np.minimum(elapsed_us / self.occasion_us, 1)

    def layer(self, fixes: Fixes, rows: pa.Table) -> dict[str, Any]:
        """Each site under the group that uses it most. `value` is its rate, against that group's top site."""
        if self.sites.plane.crs is None:
            return {"type": "FeatureCollection", "features": []}
        rates = self.groups.counts / self.groups.counts.sum(axis=1, keepdims=True)
        properties = [
            {
                "label": f"Group {self.numbers[top]}",
                "value": round(float(here[top] / rates[top].max()), 3),
                "site": name,
                "groups": sorted(self.numbers[here >= SHARING * here[top]].tolist()),
            }
            for name, here, top in zip(self.sites.names, rates.T, rates.argmax(axis=0), strict=True)
        ]
        return self.sites.features(properties)

    def to_arrays(self) -> Arrays:
        groups, sites = self.groups, self.sites
        recipe = _Recipe(
            *(groups.prior, groups.dispersion, self.occasion_us, self.half_life_us),
            *(sites.plane.crs, sites.cell_m, sites.names, shapely.to_wkb(sites.shapes).tolist()),
        )
        return {
            "recipe": as_json(recipe),
            "sizes": groups.sizes,
            "counts": groups.counts,
            "numbers": self.numbers,
        }


class Unmapped:
    """A fit to counts whose sites have no outlines. It cannot place a fix, and only holds the groups' numbers."""

    look_back_us = 0

    def follow(self, memory: Arrays, fixes: Fixes) -> None:
        return None

    def layer(self, fixes: Fixes, rows: pa.Table) -> dict[str, Any]:
        return {"type": "FeatureCollection", "features": []}


def load(version: Version) -> ClusterFollower | Unmapped:
    arrays = version.arrays
    if "recipe" not in arrays and "numbers" in arrays:
        return Unmapped()
    recipe = msgspec.json.decode(arrays["recipe"].tobytes(), type=_Recipe)
    sizes, counts, numbers = arrays["sizes"], arrays["counts"], arrays["numbers"]
    if not counts.shape == (len(sizes), len(recipe.names)) == (len(numbers), len(recipe.outlines)):
        raise ValueError("its arrays do not fit its groups and sites")
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.any(axis=1).all()):
        raise ValueError("its counts are impossible")
    shapes = shapely.from_wkb(np.array(recipe.outlines, object))
    sites = SiteMap(Plane(recipe.crs), recipe.names, shapes, recipe.cell_m)
    groups = Groups(sizes, counts, recipe.prior, recipe.dispersion)
    return ClusterFollower(groups, numbers, sites, recipe.occasion_us, recipe.half_life_us)
