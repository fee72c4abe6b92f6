"""Feeds a herd's fixes to the published models that follow them: steps, clusters and jsmm."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import BEGINNING_US, END_US, MINUTE_US, floor_to
from herdstream.records import arrays
from herdstream.records.model_kinds import FOLLOWER_KINDS
from herdstream.records.storage.registry import Arrays
from herdstream.streams.engine.output import Output
from herdstream.streams.live.loading import Published

_COLUMNS = ("animal_id", "time", "lon", "lat", "x", "y", "species")


class Fixes(NamedTuple):
    """Good fixes of one herd, by animal and then time."""

    # A place in `animal_ids`, which only grows while a memory lasts. The order of ids is arbitrary.
    animal: Ints
    time_us: Ints
    # Lon and lat, or x and y if `planar`.
    positions: Floats
    planar: bool
    animal_ids: list[str]
    # By place, as the site or the data write it.
    species: list[str | None]
    herd_id: str = ""


class Scored(NamedTuple):
    """Rows of results: at most one for an animal and a time."""

    animal: Ints
    time_us: Ints
    # NumPy or Arrow arrays. NaN is stored as null.
    columns: dict[str, Any]


class Follower(Protocol):
    @property
    def look_back_us(self) -> int:
        """A fresh memory that has followed this much of the past gives (nearly) the rows of an old one."""

    def follow(self, memory: Arrays, fixes: Fixes) -> Scored | None:
        """Every fix is later than all those of earlier calls. `memory` is changed in place."""

    def layer(self, fixes: Fixes, rows: pa.Table) -> dict[str, Any]:
        """A GeoJSON FeatureCollection for the map, from the herd's latest fixes and rows, oldest row first.

        Features have the properties `label` and `value`, from 0 to 1, and `animal_id` if they are of one.
        """


def good_fixes(fixes: pa.Table) -> pa.Table:
    """From rows of the `fixes` table."""
    good = fixes.filter(pc.equal(arrays.single(fixes["flag"]), ""))
    return good.select([name for name in _COLUMNS if name in good.column_names])


@dataclass
class Following:
    waiting: list[pa.Table] = field(default_factory=list)
    given_until_us: int = BEGINNING_US
    tried_until_us: int = BEGINNING_US
    animal_ids: list[str] = field(default_factory=list)
    species: list[str | None] = field(default_factory=list)
    # By version.
    memories: dict[str, Arrays] = field(default_factory=dict)

    def advance(
        self, herd_id: str, new_fixes: pa.Table | None, complete_until_us: int, published: Published
    ) -> dict[str, pa.Table]:
        """The rows of each kind. Fixes wait until the herd's are complete, and are given a minute at a time."""
        followers = {kind: each for kind in FOLLOWER_KINDS if (each := published.for_herd(kind, herd_id))}
        if not followers:
            self.waiting, self.memories = [], {}
            return {}
        if new_fixes is not None:
            self.waiting.append(good_fixes(new_fixes))
        until_us = floor_to(complete_until_us, MINUTE_US)
        is_due = until_us != self.tried_until_us or complete_until_us == END_US
        if not is_due or (due := self._take_due(until_us)) is None:
            return {}
        fixes = self.as_fixes(herd_id, due)
        self.memories = {each.version: self.memories.get(each.version, {}) for each in followers.values()}
        output = Output(herd_id, self.animal_ids)
        for kind, loaded in followers.items():
            if scored := loaded.model.follow(self.memories[loaded.version], fixes):
                columns = {
                    name: pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values
                    for name, values in scored.columns.items()
                }
                columns["surprise"] = columns["surprise"].cast(pa.float64())
                columns["model"] = arrays.same_text(loaded.version, len(scored.animal))
                output.add_animal_rows(kind, scored.animal, scored.time_us, columns)
        return output.tables()

    def _take_due(self, until_us: int) -> pa.Table | None:
        """Fixes that come after their time has been given are passed over."""
        if not self.waiting:
            return None
        self.tried_until_us = until_us
        rows = arrays.join(self.waiting)
        time_us = arrays.times_us(rows)
        later, due = time_us >= until_us, (time_us >= self.given_until_us) & (time_us < until_us)
        self.waiting = [rows.filter(later)] if later.any() else []
        if not due.any():
            return None
        self.given_until_us = int(time_us[due].max()) + 1
        return rows.filter(due)

    def as_fixes(self, herd_id: str, good: pa.Table) -> Fixes:
        good = good.combine_chunks()
        names = arrays.single(good["animal_id"])
        place_of = {name: place for place, name in enumerate(self.animal_ids)}
        codes = names.indices.to_numpy()
        used, last_rows = np.unique(codes[::-1], return_index=True)
        places = np.zeros(len(names.dictionary), np.int64)
        places[used] = [
            place_of.setdefault(name, len(place_of)) for name in names.dictionary.take(used).to_pylist()
        ]
        self.animal_ids = list(place_of)
        self.species += [None] * (len(place_of) - len(self.species))
        if "species" in good.column_names:
            for place, species in zip(
                places[used], good["species"].take(len(good) - 1 - last_rows).to_pylist(), strict=True
            ):
                self.species[place] = species or self.species[place]
        animal, time_us = places[codes], arrays.times_us(good)
        planar = good["lon"].null_count == len(good)
        positions = arrays.numbers(good, *(("x", "y") if planar else ("lon", "lat")))
        order = np.lexsort([time_us, animal])
        order = order[np.isfinite(positions[order, 0])]
        return Fixes(
            animal[order], time_us[order], positions[order], planar, self.animal_ids, self.species, herd_id
        )
