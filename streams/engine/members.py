"""The engine's first stage: gives each row its animal, which the other stages know by a number."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from herdstream.models.flag_reasons import Flag
from herdstream.models.flags import Flags
from herdstream.models.kernel import Ints
from herdstream.records import arrays
from herdstream.records.identity import Resolver, Roll, Wearer
from herdstream.records.species import Traits
from herdstream.records.storage.commits import Stale
from herdstream.streams.engine.output import Output, Rows


class _Seats(NamedTuple):
    """A roll as the stages see it, which is worked out once for all the frames that have the same collars."""

    resolver: Resolver
    roll: Roll
    # By wearer. One of another herd has the place -1.
    places: Ints
    doubts: Flags
    sources: list[tuple[int, str]]
    species: list[str | None]


@dataclass
class Members:
    ids: list[str] = field(default_factory=list)
    traits: list[Traits] = field(default_factory=list)
    # Those that the site does not list.
    unknown: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._place_of = {name: place for place, name in enumerate(self.ids)}
        self._seats: dict[str, _Seats] = {}
        self.traits_changed = True

    def identify(self, table: pa.Table, resolver: Resolver, output: Output, kind: str = "fixes") -> Rows:
        """The herd's own rows. Others, which a change of the site can send here, are left to recomputation."""
        seats = self._seats.get(kind)
        roll, of_row = resolver.roll_of(table, seats.roll if seats and seats.resolver is resolver else None)
        if seats is None or seats.roll is not roll:
            seats = self._seats[kind] = self._seat(roll, resolver, output.herd_id)
        output.collars += roll.collars
        if seats.places.min() < 0:
            for foreign in np.flatnonzero(seats.places < 0):
                time_us = arrays.times_us(table)[of_row == foreign]
                herd_id = roll.wearers[foreign].herd_id
                output.stale.append(Stale(herd_id, int(time_us.min()), int(time_us.max()) + 1))
            own = seats.places[of_row] >= 0
            table, of_row = table.filter(own), of_row[own]
        doubts = None
        if "doubt" in table.column_names:
            doubts = arrays.single(table["doubt"]).fill_null(0).to_numpy()
        if seats.doubts.any():
            flags = seats.doubts[of_row]
            doubts = flags if doubts is None else np.where(doubts, doubts, flags)
        return Rows(table, seats.places.take(of_row), doubts, seats.sources, of_row, seats.species)

    def _seat(self, roll: Roll, resolver: Resolver, herd_id: str) -> _Seats:
        places = [self._place(each) if each.herd_id == herd_id else -1 for each in roll.wearers]
        undeployed = np.array([each.standing == "undeployed" for each in roll.wearers])
        devices = [each.device_id or each.animal_id for each in roll.collars]
        return _Seats(
            resolver,
            roll,
            np.array(places),
            undeployed * np.uint8(Flag.UNDEPLOYED),
            list(zip(places, devices, strict=True)),
            [each.species for each in roll.wearers],
        )

    def _place(self, wearer: Wearer) -> int:
        name, is_unknown = wearer.animal_id, wearer.standing == "unknown"
        place = self._place_of.setdefault(name, len(self.ids))
        if place == len(self.ids):
            self.ids.append(name)
            self.traits.append(Traits())
            self.traits_changed = True
        # A row that does not name the species leaves what others have said.
        traits = wearer.traits if wearer.species else self.traits[place]
        if traits != self.traits[place] or is_unknown != (name in self.unknown):
            self.traits[place], self.traits_changed = traits, True
            (self.unknown.add if is_unknown else self.unknown.discard)(name)
            # Rows of another kind may say otherwise, and must be heard again.
            self._seats.clear()
        return place
