"""A herd's animals as the rules know them: their species, their settings, and when they leave."""

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import END_US
from herdstream.records.identity import Resolver
from herdstream.records.roster import Deployment
from herdstream.records.site.alerts import Alerts, Limits
from herdstream.records.species import is_grazer, plain_species, usual_traits
from herdstream.records.storage.commits import Collar


class Group(NamedTuple):
    """The herd's animals of one species. They are each other's yardstick."""

    species: str | None
    animals: Ints
    limits: Limits
    solitary: bool

    @property
    def grazes(self) -> bool:
        """Animals of no stated species are taken for livestock."""
        return self.species is None or is_grazer(self.species)


class Cast:
    def __init__(self, herd_id: str, resolver: Resolver, names: list[str], species: dict[str, str]) -> None:
        self.herd_id, self.resolver, self.roster = herd_id, resolver, resolver.roster
        self.names, self.stated_species = list(names), dict(species)
        # Paddocks and zones in metres, as the rules have asked for them.
        self.places: dict[tuple[str, ...], Any] = {}
        members: defaultdict[str | None, list[int]] = defaultdict(list)
        for animal, name in enumerate(names):
            members[self._species(name)].append(animal)
        settings = self.roster.alerts or Alerts()
        self.groups = [
            Group(
                kind,
                np.array(animals),
                settings.limits(herd_id, kind),
                (self.roster.species.get(kind or "") or usual_traits(kind)).solitary,
            )
            for kind, animals in members.items()
        ]
        # For the herd as a whole, those of its commonest species.
        self.main = max(
            self.groups,
            key=lambda each: (len(each.animals), each.species or ""),
            default=Group(None, np.empty(0, np.int64), settings.limits(herd_id, None), solitary=False),
        )
        self.main_number = next((at for at, each in enumerate(self.groups) if each is self.main), 0)
        self.group_of = np.zeros(len(names), np.int64)
        for place, group in enumerate(self.groups):
            self.group_of[group.animals] = place

    def _species(self, name: str) -> str | None:
        collar = Collar(self.herd_id, name, None, self.stated_species.get(name))
        species = self.resolver.timeline(collar).wearers[-1].species
        species = species or next(
            (each.species for each in self._deployments.get(name, ()) if each.species), None
        )
        return plain_species(species) if species else None

    @cached_property
    def _deployments(self) -> dict[str, list[Deployment]]:
        found = defaultdict(list)
        for each in self.roster.deployments + self.roster.imported_deployments:
            found[each.animal].append(each)
        return dict(found)

    def limit(self, key: str) -> Floats:
        """A setting for each animal. NaN where the rule has to work it out."""
        return np.array([getattr(group.limits, key) for group in self.groups], float)[self.group_of]

    @cached_property
    def grazes(self) -> Bools:
        return np.array([group.grazes for group in self.groups], bool)[self.group_of]

    def leaves_us(self, name: str, since_us: int) -> int:
        """When, from a time on, the site first gives the animal another herd, another name or no collar."""
        timeline = self.resolver.timeline(Collar(self.herd_id, name, None, None))
        spans_us = [each.span_us for each in self._deployments.get(name, ())]
        for at_us in sorted({since_us, *timeline.starts_us, *(end_us for _, end_us in spans_us)}):
            if since_us <= at_us < END_US and (
                timeline.at(at_us)[:2] != (self.herd_id, name)
                or (spans_us and not any(start_us <= at_us < end_us for start_us, end_us in spans_us))
            ):
                return at_us
        return END_US
