"""The engine's recent good fixes, and the flags on all fixes."""

from dataclasses import dataclass, field

import numpy as np

from herdstream.models.alignment import CADENCE_INTERVALS, speed_fixes
from herdstream.models.flag_reasons import Flag
from herdstream.models.flags import MERGE_FLAGS, JumpFilter, flag_fixes
from herdstream.models.geodesy import metres_from, to_space
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.series import Series, grown, sort_rows
from herdstream.models.units import SECOND_US
from herdstream.records import arrays
from herdstream.streams.members import Members
from herdstream.streams.output import Output, Rows

# The maths takes at most a fix a second, and an hour's path a fix every 15 s.
RESOLUTION_US = SECOND_US
HOUR_RESOLUTION_US = 15 * SECOND_US


@dataclass
class Tracks:
    fixes: Series = field(default_factory=lambda: Series.empty(2, np.float64))
    jumps: JumpFilter = field(default_factory=JumpFilter)
    # Positions are x and y rather than lon and lat. The herd's first good fix decides.
    planar: bool = False
    max_speed_m_s: Floats = field(default_factory=lambda: np.empty(0))
    solitary: Bools = field(default_factory=lambda: np.empty(0, bool))

    def admit(self, rows: Rows, output: Output) -> Ints:
        """Flag new fixes and keep the good ones. Returns their times."""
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
        if not len(self.fixes.time_us) and good.any():
            self.planar = bool(planar[good][time_us[good].argmin()])
        flags[good & (planar != self.planar)] = Flag.MIXED_COORDINATES
        order = sort_rows(animal, time_us, flags == 0, animals)
        self.jumps.flag(flags, order, animal, time_us, to_space(positions, self.planar), self.max_speed_m_s)
        order = order[flags[order] == 0]
        flags |= MERGE_FLAGS[self.fixes.merge(order, animal, time_us, positions, animals, RESOLUTION_US)]
        columns = rows.columns("lon", "lat", "x", "y", "device_id")
        output.add_animal_rows("fixes", animal, table["time"], columns | {"flag": output.flag_column(flags)})
        return time_us.compress(flags == 0)

    def follow(self, members: Members) -> None:
        """Make room for new animals, and take up their species' traits."""
        if members.traits_changed:
            members.traits_changed = False
            self.fixes.offsets = grown(self.fixes.offsets, len(members.ids) + 1, self.fixes.offsets[-1])
            self.max_speed_m_s = np.array([traits.max_speed_m_s for traits in members.traits], float)
            self.solitary = np.array([traits.solitary for traits in members.traits], bool)

    def in_metres(self, fixes: Series, origins: Floats) -> Floats:
        """Some of the fixes, each from its own animal's origin."""
        return metres_from(
            origins, fixes.values, self.planar, np.repeat(np.arange(fixes.animals), np.diff(fixes.offsets))
        )

    def recent_speed_m_s(self, animal: Ints, before_us: Ints) -> Floats:
        """Net speed over the 10 s or so before each time; NaN where fixes are too sparse."""
        speed_m_s = np.full(len(animal), np.nan)
        if len(self.fixes.time_us):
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
        fixes = self.fixes
        cadence_from = np.maximum(fixes.rows_at(cadence_at_us) - CADENCE_INTERVALS - 1, fixes.offsets[:-1])
        dense_from = np.minimum(fixes.rows_at(dense_from_us), cadence_from)
        first = np.minimum(fixes.rows_at(hour_us), dense_from)
        self.fixes = fixes.select(first, fixes.offsets[1:], dense_from, HOUR_RESOLUTION_US)
