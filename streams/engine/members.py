"""The engine's first stage: gives each row its animal, which the other stages know by a number."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.flag_reasons import Flag
from herdstream.records import arrays
from herdstream.records.identity import Resolver, Wearer
from herdstream.records.species import Traits
from herdstream.records.storage.commits import Stale
from herdstream.streams.engine.output import Output, Rows


@dataclass
class Members:
    ids: list[str] = field(default_factory=list)
    traits: list[Traits] = field(default_factory=list)
    # Those that the site does not list.
    unknown: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._place_of = {name: place for place, name in enumerate(self.ids)}
        self._latest: dict[str, Wearer] = {}
        self.traits_changed = True

    def identify(self, table: pa.Table, resolver: Resolver, output: Output) -> Rows:
        """The herd's own rows. Others, which a change of the site can send here, are left to recomputation."""
        collars, wearers, of_row = resolver.identify(table)
        output.collars += collars
        places = np.array(
            [self._place(wearer) if wearer.herd_id == output.herd_id else -1 for wearer in wearers]
        )
        for foreign in np.flatnonzero(places < 0):
            time_us = arrays.times_us(table)[of_row == foreign]
            output.stale.append(Stale(wearers[foreign].herd_id, int(time_us.min()), int(time_us.max()) + 1))
        if places.min() < 0:
            own = places[of_row] >= 0
            table, of_row = table.filter(own), of_row[own]
        doubts = None
        if "doubt" in table.column_names:
            doubts = arrays.single(table["doubt"]).fill_null(0).to_numpy()
        undeployed = np.array([wearer.standing == "undeployed" for wearer in wearers])
        if undeployed.any():
            flags = undeployed[of_row] * np.uint8(Flag.UNDEPLOYED)
            doubts = flags if doubts is None else np.where(doubts, doubts, flags)
        sources = [
            (place, each.device_id or each.animal_id)
            for place, each in zip(places.tolist(), collars, strict=True)
        ]
        return Rows(table, places[of_row], doubts, sources, of_row, [each.species for each in wearers])

    def _place(self, wearer: Wearer) -> int:
        place = self._place_of.setdefault(wearer.animal_id, len(self.ids))
        if place == len(self.ids):
            self.ids.append(wearer.animal_id)
            self.traits.append(Traits())
        if self._latest.get(wearer.animal_id) is not wearer:
            self._latest[wearer.animal_id] = wearer
            (self.unknown.add if wearer.standing == "unknown" else self.unknown.discard)(wearer.animal_id)
            # A row that does not name the species leaves what others have said.
            if wearer.species:
                self.traits[place] = wearer.traits
            self.traits_changed = True
        return place
