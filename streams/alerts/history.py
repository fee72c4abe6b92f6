"""The watch's memory: a ledger for each feed."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Bools, Ints
from herdstream.models.ledger import Ledger, ranges
from herdstream.models.series import grown
from herdstream.models.units import BEGINNING_US, END_US, HOUR_US, MINUTE_US, floor_to
from herdstream.records import arrays
from herdstream.streams.alerts.feeds import HEARD, MOVES, RECENT, Feed, numbers
from herdstream.streams.alerts.moves import STEP_US, hourly_moves

# Readings carry no flag for a clock that runs ahead.
MAX_AHEAD_US = 2 * MINUTE_US


@dataclass
class History:
    # By the column that names them: animals, variables and so on. Ledgers know them by their places here.
    subjects: dict[str, list[str]] = field(default_factory=dict)
    ledgers: dict[str, Ledger] = field(default_factory=dict)
    planar: bool = False
    # By animal, as its rows give it.
    species: dict[str, str] = field(default_factory=dict)
    # By animal, its earliest fix that `MOVES` does not yet rest on.
    unsummed_us: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def __post_init__(self) -> None:
        self._places = {
            by: {name: at for at, name in enumerate(names)} for by, names in self.subjects.items()
        }

    @property
    def animals(self) -> list[str]:
        return self.subjects.get("animal_id", [])

    def count(self, by: str) -> int:
        return 1 if by == "herd_id" else len(self.subjects.get(by, ()))

    def ledger(self, feed: Feed) -> Ledger:
        return self.ledgers.get(feed.name) or Ledger()

    def meet(self, table: pa.Table) -> Ints | None:
        """Each row's animal, if it has one. New animals and their species are noted."""
        if "animal_id" not in table.column_names:
            return None
        animal = self._identify(table, "animal_id")
        if "species" in table.column_names:
            self._learn_species(animal, table)
        return animal

    def add(
        self,
        name: str,
        table: pa.Table,
        animal: Ints | None,
        feeds: Collection[Feed],
        clock_us: int,
        *,
        live: bool,
    ) -> dict[str, tuple[Ints, Ints]]:
        """Take in a result table. Returns the subjects and times that each feed gained."""
        time_us = arrays.times_us(table)
        usable = (time_us > BEGINNING_US) & (time_us <= min(clock_us + MAX_AHEAD_US, -BEGINNING_US - 1))
        if name == "fixes":
            usable &= _flag_is(table, "")
            if usable.any() and not any(self.ledger(feed) for feed in feeds if feed.table == name):
                self.planar = bool(np.isnan(numbers(table.slice(int(usable.argmax()), 1), "lon")[0, 0]))
        subjects = {} if animal is None else {"animal_id": animal}
        gained = {}
        for feed in feeds:
            if feed.table == name:
                if feed.by not in subjects:
                    subjects[feed.by] = self._identify(table, feed.by)
                rows = np.flatnonzero(usable & (subjects[feed.by] >= 0))
                if found := self._add(feed, table, rows, subjects[feed.by], time_us):
                    gained[feed.name] = found
        if RECENT.name in gained:
            self.unsummed_us = grown(self.unsummed_us, len(self.animals), END_US)
            np.minimum.at(self.unsummed_us, *gained[RECENT.name])
        if animal is not None and name in ("fixes", "readings", "hourly"):
            if name == "fixes" and live:
                usable = ~_flag_is(table, "undeployed")
            elif name == "hourly":
                windows, fixes = numbers(table, "windows", "path_fixes").T
                time_us, usable = time_us + HOUR_US, usable & (windows > 0) & ~(fixes > 0)
            self._hear(animal[usable], np.full(usable.sum(), clock_us) if live else time_us[usable])
        return gained

    def _add(
        self, feed: Feed, table: pa.Table, rows: Ints, subject: Ints, time_us: Ints
    ) -> tuple[Ints, Ints] | None:
        if feed.table == "fixes":
            rows = rows[_first_in_cells(subject[rows], time_us[rows], feed.cell_us)]
            values = feed.values(table.select(feed_columns(feed, table)).take(rows))
        else:
            values = feed.values(table)[rows]
        known = np.asarray(~np.isnan(values).all(axis=1))
        if not known.any():
            return None
        subject, time_us = subject[rows[known]], time_us[rows[known]]
        if feed.combine != "first":
            time_us = (time_us // feed.cell_us + 1) * feed.cell_us
        ledger = self.ledgers.setdefault(feed.name, Ledger())
        if feed.combine == "first" and len(ledger):
            held = ledger.latest(subject, time_us)
            news = (held < 0) | (ledger.time_us(held) // feed.cell_us != time_us // feed.cell_us)
            if not news.any():
                return None
            subject, time_us, known[known] = subject[news], time_us[news], news
        ledger.add(subject, time_us, values[known], feed.cell_us, feed.combine)
        return subject, time_us

    def work_out_moves(self, until_us: int) -> dict[str, tuple[Ints, Ints]]:
        """Sum up the whole hours that have gained fixes. Returns those that have changed, as `add` does."""
        recent, animals = self.ledger(RECENT), np.flatnonzero(self.unsummed_us < floor_to(until_us, HOUR_US))
        if not len(animals):
            return {}
        first = recent.after(animals, self.unsummed_us[animals] // HOUR_US * HOUR_US - 2 * STEP_US - 1000) - 1
        first = np.maximum(first, recent.offsets(len(self.animals))[animals])
        rows = ranges(first, recent.after(animals, until_us))
        animal, end_us, values = hourly_moves(recent, rows, until_us, planar=self.planar)
        wanted = end_us > self.unsummed_us[animal]
        unfinished = recent.after(animals, floor_to(until_us, HOUR_US) - 1) < recent.after(animals, END_US)
        self.unsummed_us[animals] = np.where(unfinished, floor_to(until_us, HOUR_US), END_US)
        if not wanted.any():
            return {}
        self.ledgers.setdefault(MOVES.name, Ledger()).add(
            animal[wanted], end_us[wanted], values[wanted], HOUR_US, "last"
        )
        return {MOVES.name: (animal[wanted], end_us[wanted])}

    def _hear(self, animal: Ints, time_us: Ints) -> None:
        rows = _first_in_cells(animal, time_us, HEARD.cell_us)
        animal, time_us = animal[rows], time_us[rows]
        ledger = self.ledgers.setdefault(HEARD.name, Ledger())
        cell_start_us = time_us // HEARD.cell_us * HEARD.cell_us
        if (ledger.after(animal, time_us) == ledger.after(animal, cell_start_us - 1)).any():
            ledger.add(animal, time_us, np.empty((len(rows), 0)), HEARD.cell_us, "first")

    def _learn_species(self, animal: Ints, table: pa.Table) -> None:
        column = arrays.single(table["species"]).dictionary_encode()
        codes = column.indices.fill_null(-1).to_numpy()
        newest = np.full(len(self.animals), -1)
        newest[animal[codes >= 0]] = codes[codes >= 0]
        names = column.dictionary.to_pylist()
        self.species |= {
            each: names[code] for each, code in zip(self.animals, newest.tolist(), strict=True) if code >= 0
        }

    def _identify(self, table: pa.Table, by: str) -> Ints:
        """Each row's subject, or -1."""
        if by == "herd_id":
            return np.zeros(len(table), np.int64)
        column = arrays.single(table[by]).dictionary_encode()
        names, places = self.subjects.setdefault(by, []), self._places.setdefault(by, {})
        codes = column.indices.fill_null(len(column.dictionary)).to_numpy()
        found = np.full(len(column.dictionary) + 1, -1)
        used = np.flatnonzero(np.bincount(codes, minlength=len(found))[:-1])
        for code, name in zip(used.tolist(), column.dictionary.take(used).to_pylist(), strict=True):
            found[code] = place = places.setdefault(name, len(names))
            if place == len(names):
                names.append(name)
        return np.asarray(found[codes])


def feed_columns(feed: Feed, table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name.startswith(feed.columns)]


def _flag_is(fixes: pa.Table, flag: str) -> Bools:
    column = arrays.single(fixes["flag"]).dictionary_encode()
    matches = np.array([*((each or "") == flag for each in column.dictionary.to_pylist()), not flag])
    return np.asarray(matches[column.indices.fill_null(len(column.dictionary)).to_numpy()])


def _first_in_cells(subject: Ints, time_us: Ints, cell_us: int) -> Ints:
    """Rows that include each subject's earliest in each cell. Fast collars are thinned without sorting."""
    if len(subject):
        cell = time_us // cell_us
        cell -= cell.min()
        subjects = int(subject.max()) + 1
        if (size := (int(cell.max()) + 1) * subjects) < len(subject):
            cell = cell * subjects + subject
            earliest_us = np.full(size, -BEGINNING_US)
            np.minimum.at(earliest_us, cell, time_us)
            return np.flatnonzero(time_us == earliest_us[cell])
    return np.arange(len(subject))
