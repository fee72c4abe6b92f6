"""The collars that a store has seen, and the limits on how many."""

from collections import defaultdict
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from herdstream.records.errors import InputError
from herdstream.records.identity import Resolver
from herdstream.records.observations import TIME
from herdstream.records.roster import OPEN_END_US, OPEN_START_US
from herdstream.records.storage.commits import Collar, Commit, Stale, Summary
from herdstream.records.storage.store import Outrun, Store

if TYPE_CHECKING:
    from herdstream.records.storage.snapshot import Snapshot

# Spread is exact, so it costs the square of a herd's size.
MAX_HERD_COLLARS = 20_000
MAX_HERDS = 10_000


class Census:
    """The roster in force, the collars under each herd of the archive, and each partition's position."""

    def __init__(self, store: Store, summary: Summary | None = None) -> None:
        summary = summary or store.summary()
        self._store = store
        self.number = summary.number
        # The commit that holds the roster; 0 for none.
        self.roster_number = summary.roster_number
        self.resolver = Resolver(store.roster(self.roster_number))
        self.collars = defaultdict(
            set, {herd_id: set(collars) for herd_id, collars in summary.collars.items()}
        )
        self.positions = dict(summary.positions)
        self.archive_from_us = dict(summary.archive_from_us)

    def include(self, number: int, commit: Commit) -> None:
        self.number = number
        for herd_id, collars in commit.collars.items():
            self.collars[herd_id].update(collars)
        if commit.roster is not None:
            self.resolver, self.roster_number = Resolver(commit.roster), number
        if commit.position:
            self.positions[commit.position.partition] = commit.position
        self.archive_from_us |= commit.archive_from_us

    def refreshed(self) -> "Census":
        """This census with the newest commits, or a new one if those have been compacted away."""
        try:
            for number, commit in self._store.commits(self.number):
                self.include(number, commit)
        except Outrun:
            return Census(self._store).refreshed()
        return self

    def retained(self, span: Stale) -> Stale:
        """The part of a span that can be recomputed. Earlier results stay, since their data are gone."""
        from_us = self.archive_from_us.get(span.herd_id, span.start_us)
        if span.is_empty or from_us <= span.start_us:
            return span
        return (
            msgspec.structs.replace(span, start_us=from_us) if from_us < span.end_us else Stale(span.herd_id)
        )

    def admit(self, arriving: dict[str, list[Collar]]) -> dict[str, set[Collar]]:
        """Count collars in, all or none. Returns those that are new to their herd."""
        new = {
            herd_id: set(collars).difference(self.collars.get(herd_id, ()))
            for herd_id, collars in arriving.items()
        }
        check_herd_count(len(self.collars) + len(new.keys() - self.collars.keys()))
        for herd_id, collars in new.items():
            check_herd_size(herd_id, len(self.collars.get(herd_id, ())) + len(collars))
        for herd_id, collars in new.items():
            self.collars[herd_id] |= collars
        return new

    def filed_under(self) -> dict[str, set[str]]:
        """For each herd, the archive's herds that hold its rows. They differ once a roster has changed."""
        found = defaultdict(set)
        for filed_herd, collars in self.collars.items():
            for collar in collars:
                for wearer in self.resolver.timeline(collar).wearers:
                    found[wearer.herd_id].add(filed_herd)
        return dict(found)


def check_herd_size(herd_id: str, collars: int) -> None:
    if collars > MAX_HERD_COLLARS:
        raise InputError(
            f"herd {herd_id!r} would have {collars:,} collars, and the limit is {MAX_HERD_COLLARS:,}: "
            "check that animal_id names animals, or split them into herds"
        )


def check_herd_count(herds: int) -> None:
    if herds > MAX_HERDS:
        raise InputError(
            f"there would be {herds:,} herds, and the limit is {MAX_HERDS:,}: check that herd_id names herds"
        )


def collar_table(snapshot: "Snapshot") -> pa.Table:
    """Whose each collar's data are taken to be, and from when to when."""
    census = snapshot.census
    rows = {
        (
            collar.device_id,
            wearer.animal_id,
            wearer.herd_id,
            wearer.species,
            wearer.standing,
            start_us,
            end_us,
        )
        for collars in census.collars.values()
        for collar in collars
        for start_us, end_us, wearer in census.resolver.timeline(collar).stretches()
    }
    texts = ("device_id", "animal_id", "herd_id", "species", "standing")
    schema = pa.schema(dict.fromkeys(texts, pa.string()) | {"start": TIME, "end": TIME})
    return pa.Table.from_pylist(
        [
            dict(
                zip(
                    schema.names,
                    (None if value in (OPEN_START_US, OPEN_END_US) else value for value in row),
                    strict=True,
                )
            )
            for row in sorted(rows, key=lambda row: (row[0] or row[1], row[5], row[1], row[2]))
        ],
        schema,
    )
