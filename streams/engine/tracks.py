"""The engine's recent good fixes, and the flags on all fixes."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.flag_reasons import Flag
from herdstream.models.flags import MERGE_FLAGS, JumpFilter, flag_fixes
from herdstream.models.geodesy import metres_from, to_space
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.positions.alignment import cadence_rows, speed_fixes
from herdstream.models.series import Series, grown, sort_rows
from herdstream.models.units import BEGINNING_US, HOUR_US, SECOND_US, ceil_to
from herdstream.records import arrays
from herdstream.streams.engine.members import Members
from herdstream.streams.engine.output import Output, Rows

# The maths takes at most a fix a second, and an hour's path a fix every 15 s.
RESOLUTION_US = SECOND_US
HOUR_RESOLUTION_US = 15 * SECOND_US
MAX_WAITING = 200


@dataclass
class Tracks:
    fixes: Series = field(default_factory=lambda: Series.empty(2, np.float64))
    jumps: JumpFilter = field(default_factory=JumpFilter)
    # Positions are x and y rather than lon and lat. The herd's first good fix decides.
    planar: bool = False
    # The times at which animals reappeared further away than they could have walked. No step crosses one.
    breaks: list[tuple[int, int]] = field(default_factory=list)
    max_speed_m_s: Floats = field(default_factory=lambda: np.empty(0))
    solitary: Bools = field(default_factory=lambda: np.empty(0, bool))
    # The animals, times and positions of good fixes that follow all of `fixes`. A merge copies those, so it waits
    # until they are read, which is often just once a minute.
    waiting: list[tuple[Ints, Ints, Floats]] = field(default_factory=list)

    def merged(self) -> Series:
        """All the good fixes."""
        if self.waiting:
            animal, time_us, positions = map(np.concatenate, zip(*self.waiting, strict=True))
            self.waiting = []
            order = sort_rows(animal, time_us, np.ones(len(animal), bool), self.fixes.animals)
            self.fixes.merge(order, animal, time_us, positions, self.fixes.animals, RESOLUTION_US)
        return self.fixes

    def admit(self, rows: Rows, output: Output) -> tuple[Ints, Ints]:
        """Flag new fixes and keep the good ones. Returns their animals and times."""
        table, animal, animals = rows.table, rows.animal, len(output.animal_ids)
        time_us = arrays.times_us(table)
        positions = arrays.numbers(table, "lon", "lat")
        planar = np.isnan(positions).all(axis=1)
        if planar.any():
            positions[planar] = arrays.numbers(table, "x", "y")[planar]
        hdop = arrays.numbers(table, "hdop")[:, 0]
        flags = flag_fixes(time_us, arrays.times_us(table, "received_at"), positions, planar, hdop)
        flags = rows.doubted(flags)
        good = flags == 0
        if not (len(self.fixes.time_us) or self.waiting) and good.any():
            self.planar = bool(planar[good][time_us[good].argmin()])
        flags[good & (planar != self.planar)] = Flag.MIXED_COORDINATES
        order = sort_rows(animal, time_us, flags == 0, animals)
        breaks = self.jumps.flag(
            flags, order, animal, time_us, to_space(positions, self.planar), self.max_speed_m_s
        )
        self.breaks += zip(time_us[breaks].tolist(), animal[breaks].tolist(), strict=True)
        order = order[flags[order] == 0]
        if len(self.waiting) < MAX_WAITING and self._are_news(animal[order], time_us[order]):
            self.waiting.append((animal[order], time_us[order], positions[order]))
        else:
            flags |= MERGE_FLAGS[
                self.merged().merge(order, animal, time_us, positions, animals, RESOLUTION_US)
            ]
        columns = rows.columns("lon", "lat", "x", "y", "device_id")
        if any(rows.species):
            columns["species"] = pa.array(rows.species).dictionary_encode().take(rows.source_of_row)
        output.add_animal_rows("fixes", animal, table["time"], columns | {"flag": output.flag_column(flags)})
        return animal[flags == 0], time_us[flags == 0]

    def _are_news(self, animal: Ints, time_us: Ints) -> bool:
        """Whether some fixes, by animal and time, are later than all the herd's others, and repeat no instant."""
        newest_us = self.waiting[-1][1] if self.waiting else self.fixes.time_us
        repeats = (animal[1:] == animal[:-1]) & (time_us[1:] == time_us[:-1])
        return bool(
            len(time_us) and time_us.min() > newest_us.max(initial=BEGINNING_US) and not repeats.any()
        )

    def follow(self, members: Members) -> None:
        """Make room for new animals, and take up their species' traits."""
        if members.traits_changed:
            members.traits_changed = False
            self.fixes.offsets = grown(self.fixes.offsets, len(members.ids) + 1, self.fixes.offsets[-1])
            self.max_speed_m_s = np.array([traits.max_speed_m_s for traits in members.traits], float)
            self.solitary = np.array([traits.solitary for traits in members.traits], bool)

    def since_break(self, start_us: int, until_us: Floats) -> Ints:
        """For each animal, its latest break from a time up to one of its own, or else that time."""
        since_us = np.full(len(until_us), start_us)
        for at_us, animal in self.breaks:
            if since_us[animal] < at_us <= until_us[animal]:
                since_us[animal] = at_us
        return since_us

    def hour_path(self, start_us: int) -> Series:
        """An hour's fixes, thinned. Of a broken track, the piece with the most of them."""
        fixes = self.merged()
        first, end = fixes.rows_at(start_us), fixes.rows_at(start_us + HOUR_US)
        broken = {animal for at_us, animal in self.breaks if start_us <= at_us < start_us + HOUR_US}
        for animal in (each for each in broken if first[each] < end[each]):
            time_us = fixes.time_us[first[animal] : end[animal]]
            # Thinning keeps the first fix of each cell, so pieces begin and end with whole cells.
            cuts_us = sorted(
                at_us
                for at_us, each in self.breaks
                if each == animal and start_us <= at_us < start_us + HOUR_US
            )
            starts = np.searchsorted(
                time_us, [start_us, *(ceil_to(at_us, HOUR_RESOLUTION_US) for at_us in cuts_us)]
            )
            ends = np.searchsorted(time_us, [*cuts_us, start_us + HOUR_US])
            cells = [
                len(np.unique(time_us[a:b] // HOUR_RESOLUTION_US)) for a, b in zip(starts, ends, strict=True)
            ]
            longest = np.argmax(cells)
            first[animal], end[animal] = (
                first[animal] + starts[longest],
                first[animal] + max(ends[longest], starts[longest]),
            )
        return fixes.select(first, end, end, HOUR_RESOLUTION_US)

    def in_metres(self, fixes: Series, origins: Floats) -> Floats:
        """Some of the fixes, each from its own animal's origin."""
        return metres_from(
            origins, fixes.values, self.planar, np.repeat(np.arange(fixes.animals), np.diff(fixes.offsets))
        )

    def recent_speed_m_s(self, animal: Ints, before_us: Ints) -> Floats:
        """Net speed over the 10 s or so before each time; NaN where fixes are too sparse."""
        speed_m_s = np.full(len(animal), np.nan)
        if len(self.merged().time_us):
            rows = speed_fixes(self.fixes.offsets, self.fixes.time_us, animal, before_us)
            known = rows[0] >= 0
            earlier_m, later_m = (to_space(self.fixes.values[each[known]], self.planar) for each in rows)
            earlier_us, later_us = self.fixes.time_us[rows[:, known]]
            speed_m_s[known] = (
                np.linalg.norm(later_m - earlier_m, axis=1) * SECOND_US / (later_us - earlier_us)
            )
        return speed_m_s

    def forget(self, hour_us: int, dense_from_us: int, cadence_at_us: int) -> None:
        """Keep the open hour thinly, and in full both the recent past and the fixes that tell the cadence."""
        fixes = self.merged()
        self.breaks = [each for each in self.breaks if each[0] >= min(hour_us, dense_from_us)]
        cadence_from = cadence_rows(fixes.offsets, fixes.time_us, fixes.rows_at(cadence_at_us))
        dense_from = np.minimum(fixes.rows_at(dense_from_us), cadence_from)
        first = np.minimum(fixes.rows_at(hour_us), dense_from)
        self.fixes = fixes.select(first, fixes.offsets[1:], dense_from, HOUR_RESOLUTION_US)
