"""Whose an observation is: from the ids it came with, and its time, to an animal and a herd."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import compress, islice, pairwise, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.records import arrays
from herdstream.records.observations import DEFAULT_HERD, Observations
from herdstream.records.roster import (
    OPEN_END_US,
    OPEN_START_US,
    Animal,
    Deployment,
    Roster,
    by_device,
    device_key,
)
from herdstream.records.species import Traits, plain_species, usual_traits
from herdstream.records.storage.commits import Collar

Ints = NDArray[np.int64]

# "unknown": the site lists animals or collars, and not this one. "undeployed": it lists it, for other times.
Standing = Literal["known", "unknown", "undeployed"]


class Wearer(NamedTuple):
    herd_id: str
    animal_id: str
    species: str | None
    traits: Traits
    standing: Standing

    def gives_same_results(self, other: "Wearer") -> bool:
        mine, theirs = (
            (each.herd_id, each.animal_id, each.traits, each.standing == "undeployed")
            for each in (self, other)
        )
        return mine == theirs


class Timeline(NamedTuple):
    """Each wearer holds from its start until the next one's. The first start is open."""

    starts_us: list[int]
    wearers: list[Wearer]

    def at(self, time_us: int) -> Wearer:
        return self.wearers[bisect_right(self.starts_us, time_us) - 1]

    def stretches(self) -> Iterator[tuple[int, int, Wearer]]:
        for (start_us, end_us), wearer in zip(
            pairwise([*self.starts_us, OPEN_END_US]), self.wearers, strict=True
        ):
            yield start_us, end_us, wearer


# By column of ids, its dictionary and the codes of some combinations. -1 stands for null.
_Ids = dict[str, tuple[pa.Array, Ints]]
_NULL = np.array([None])


class Roll(NamedTuple):
    """Who wore some collars. A collar that changes wearer is there once for each."""

    collars: list[Collar]
    wearers: list[Wearer]
    # It also holds for any other rows that have these ids and lie in this span.
    ids: _Ids
    start_us: int
    end_us: int

    def holds_for(self, ids: _Ids, table: pa.Table) -> bool:
        if ids.keys() != self.ids.keys() or not all(
            names.equals(ids[column][0]) and codes.tobytes() == ids[column][1].tobytes()
            for column, (names, codes) in self.ids.items()
        ):
            return False
        if (self.start_us, self.end_us) == (OPEN_START_US, OPEN_END_US):
            return True
        time_us = arrays.times_us(table)
        return bool(self.start_us <= time_us.min() and time_us.max() < self.end_us)


def _distinct_ids(table: pa.Table) -> tuple[_Ids, Ints]:
    """The combinations of ids that a table's rows came with, and each row's place among them."""
    present = table.column_names
    columns = {}
    for name in Collar._fields:
        if name in present:
            column = arrays.single(table[name])
            codes = column.indices.fill_null(-1) if column.null_count else column.indices
            columns[name] = column.dictionary, codes.to_numpy(), column.null_count
    of_row, count = columns["animal_id"][1].astype(np.int64), len(columns["animal_id"][0])
    for name, (names, codes, nulls) in columns.items():
        if name != "animal_id" and (len(names) > 1 or nulls):
            combined = pa.array(codes.astype(np.int64) * count + of_row).dictionary_encode()
            of_row, count = combined.indices.to_numpy().astype(np.int64), len(combined.dictionary)
    example = np.full(count, -1)
    example[of_row] = np.arange(len(of_row))
    if example.min(initial=0) < 0:
        of_row, example = (np.cumsum(example >= 0) - 1)[of_row], example[example >= 0]
    return {name: (names, codes[example]) for name, (names, codes, _) in columns.items()}, of_row


def _as_collars(ids: _Ids) -> list[Collar]:
    texts = {
        column: np.append(names.to_numpy(zero_copy_only=False), _NULL)[codes].tolist()
        for column, (names, codes) in ids.items()
    }
    columns = (texts.get(column) or repeat(None) for column in Collar._fields)
    # As `Collar._make`, with no call of Python for each.
    return list(
        map(partial(tuple.__new__, Collar), islice(zip(*columns, strict=False), len(texts["animal_id"])))
    )


def distinct_collars(table: pa.Table) -> tuple[list[Collar], Ints]:
    """The collars that a table's rows came from, and each row's place among them."""
    ids, of_row = _distinct_ids(table)
    return _as_collars(ids), of_row


def collars_by_herd(herds: dict[str, Observations]) -> dict[str, list[Collar]]:
    return {
        herd_id: [
            each
            for kind, table in tables.items()
            if kind != "measurements"
            for each in distinct_collars(table)[0]
        ]
        for herd_id, tables in herds.items()
    }


def _has_species_and_no_herd(table: pa.Table) -> bool:
    return "species" in table.column_names and any(
        chunk.dictionary.index(DEFAULT_HERD).as_py() >= 0 for chunk in table["herd_id"].chunks
    )


class Resolver:
    """Applies one roster."""

    def __init__(self, roster: Roster | None = None) -> None:
        self.roster = roster = roster or Roster()
        self._deployments = by_device(roster.imported_deployments) | by_device(roster.deployments)
        self._listed = {
            *roster.animals,
            *(each.animal for some in self._deployments.values() for each in some),
        }
        self._timelines: dict[Collar, Timeline] = {}
        self._paddocks: dict[str, Any] = {}

    def timeline(self, collar: Collar) -> Timeline:
        if (timeline := self._timelines.get(collar)) is None:
            timeline = self._timelines[collar] = self._work_out(collar)
        return timeline

    def _work_out(self, collar: Collar) -> Timeline:
        # An id that stands alone may be a collar's or an animal's.
        is_animal = collar.device_id is None and collar.animal_id in self._listed
        deployments = (
            [] if is_animal else self._deployments.get(device_key(collar.device_id or collar.animal_id), [])
        )
        edges_us = {OPEN_START_US, *(at_us for each in deployments for at_us in each.span_us)}
        for name in (collar.animal_id, *(each.animal for each in deployments)):
            edges_us.update(at_us for at_us, _ in self.roster.animals.get(name, Animal()).moves)
        timeline = Timeline([], [])
        for at_us in sorted(edges_us - {OPEN_END_US}):
            wearer = self._wearer(collar, deployments, at_us)
            if wearer not in timeline.wearers[-1:]:
                timeline.starts_us.append(at_us)
                timeline.wearers.append(wearer)
        return timeline

    def _wearer(self, collar: Collar, deployments: list[Deployment], at_us: int) -> Wearer:
        worn = next((each for each in deployments if each.span_us[0] <= at_us < each.span_us[1]), None)
        standing: Standing = "known"
        if deployments and not worn:
            name, standing = collar.device_id or collar.animal_id, "undeployed"
        else:
            name = worn.animal if worn else collar.animal_id
            if self._listed and name not in self._listed:
                standing = "unknown"
        animal = Animal() if standing == "undeployed" else self.roster.animals.get(name, Animal())
        herd_id = next((herd for moved_us, herd in reversed(animal.moves) if moved_us <= at_us), animal.herd)
        species = animal.species or self.roster.herd_species.get(animal.herd or herd_id or collar.herd_id)
        species = species or (worn.species if worn else None) or collar.species
        if herd_id is None:
            has_no_herd = (
                collar.herd_id in (DEFAULT_HERD, collar.species)
                and collar.herd_id not in self.roster.herd_species
            )
            herd_id = species if has_no_herd and species else collar.herd_id
        traits = self.roster.species.get(plain_species(species or "")) or usual_traits(species)
        return Wearer(herd_id, name, species, traits, standing)

    def roll_of(self, table: pa.Table, last: Roll | None = None) -> tuple[Roll, Ints]:
        """Who a table's rows are of, and each row's place in that. It is `last`, of this roster, if that holds."""
        ids, of_row = _distinct_ids(table)
        if last and last.holds_for(ids, table):
            return last, of_row
        collars = _as_collars(ids)
        timelines = list(map(self.timeline, collars))
        if all(len(each.wearers) == 1 for each in timelines):
            wearers = [each.wearers[0] for each in timelines]
            return Roll(collars, wearers, ids, OPEN_START_US, OPEN_END_US), of_row
        # Times as ranks among all the starts let one search serve every collar.
        starts_us = np.unique([at_us for each in timelines for at_us in each.starts_us])
        keys = np.concatenate(
            [
                place * len(starts_us) + np.searchsorted(starts_us, each.starts_us)
                for place, each in enumerate(timelines)
            ]
        )
        ranks = np.searchsorted(starts_us, arrays.times_us(table), "right") - 1
        stretch = np.searchsorted(keys, of_row * len(starts_us) + ranks, "right") - 1
        used = np.bincount(stretch, minlength=len(keys)) > 0
        stretches = [
            (collar, *stretch)
            for collar, each in zip(collars, timelines, strict=True)
            for stretch in each.stretches()
        ]
        collars, from_us, until_us, wearers = map(list, zip(*compress(stretches, used), strict=True))
        # If a collar changed wearer among these rows, the span is empty.
        return Roll(collars, wearers, ids, max(from_us), min(until_us)), (np.cumsum(used) - 1)[stretch]

    def identify(self, table: pa.Table) -> tuple[list[Collar], list[Wearer], Ints]:
        """The collars and wearers of a table's rows, and each row's place in both."""
        roll, of_row = self.roll_of(table)
        return roll.collars, roll.wearers, of_row

    def route(self, observations: Observations) -> dict[str, Observations]:
        """Rows, unchanged and in their order, by the herd that they belong to."""
        herds = {}
        for kind, table in observations.items():
            if kind != "measurements" and (self.roster != Roster() or _has_species_and_no_herd(table)):
                _, wearers, of_row = self.identify(table.combine_chunks())
                herds[kind] = (
                    pa.array([wearer.herd_id for wearer in wearers]).dictionary_encode().take(of_row)
                )
        return arrays.by_herd(observations, herds)

    def is_in_paddock(self, name: str, lon: float, lat: float) -> bool:
        if name not in self.roster.paddocks:
            return False
        import shapely

        if name not in self._paddocks:
            self._paddocks[name] = shapely.from_geojson(json.dumps(self.roster.paddocks[name]))
        return bool(shapely.intersects_xy(self._paddocks[name], lon, lat))
