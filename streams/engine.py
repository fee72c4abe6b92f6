"""One herd's engine. It reads no clock and does no I/O; every way of running herdstream drives this object.

Observations only queue up, and all work happens at a tick, on everything that came since the last one.
So how the input was cut into batches cannot matter, and many small messages cost little more than one.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Ints
from herdstream.models.units import BEGINNING_US, DAY_US, END_US, HOUR_US, MINUTE_US, SECOND_US, floor_to
from herdstream.records import arrays
from herdstream.records.observations import Observations
from herdstream.records.store import Stale
from herdstream.streams.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.environment import Environment
from herdstream.streams.hours import Hours
from herdstream.streams.marks import Marks, look_back_us
from herdstream.streams.motion import Motion
from herdstream.streams.output import Output
from herdstream.streams.tracks import Tracks
from herdstream.streams.watermark import Watermark

# Waiting holds fixes and open hours in memory, so these bound the allowance.
MAX_WAITING_FIXES = 1500
MAX_ALLOWANCE_US = DAY_US
MAX_ALLOWANCE_WITH_WINDOWS_US = 6 * HOUR_US


@dataclass
class HerdEngine:
    herd_id: str
    animal_ids: list[str] = field(default_factory=list)
    # The herd's last observations brought their own clock, so live ticks pass it by.
    played: bool = False
    queued: dict[str, list[pa.Table]] = field(default_factory=dict)
    queued_rows: int = 0
    watermark: Watermark = field(default_factory=Watermark)
    watermark_us: int = BEGINNING_US
    tracks: Tracks = field(default_factory=Tracks)
    motion: Motion = field(default_factory=Motion)
    marks: Marks = field(default_factory=Marks)
    hours: Hours = field(default_factory=Hours)
    environment: Environment = field(default_factory=Environment)
    # Hours with late data that results yet to come look back on. Each is recomputed again once they are in.
    late_hours_us: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._index = {name: index for index, name in enumerate(self.animal_ids)}
        self._last_names: dict[str, tuple[pa.Array, Ints]] = {}

    def observe(self, observations: Observations, *, played: bool) -> None:
        """Queue observations, which have a `received_at` column, for the next tick."""
        self.played = played
        for kind, table in observations.items():
            self.queued.setdefault(kind, []).append(table)
            self.queued_rows += len(table)

    def tick(
        self, clock_us: int, model: ActivityModel = LABEL_FREE, *, with_features: bool = False
    ) -> Output:
        """Work through the queue, and close what can be closed.

        For a live herd the clock is the time now. For a played one, every observation before it has been
        given, and END_US says that there are no more.
        """
        output = Output(self.herd_id, self.animal_ids, with_features=with_features)
        arrived = self._admit(clock_us, output) if self.queued else []
        if not self.played:
            self.watermark_us = self.watermark.advance(clock_us, arrived, self._max_allowance_us())
        else:
            self.watermark_us = clock_us
        self.motion.advance(clock_us, model.for_herd(self.herd_id), self.tracks, self.hours, output)
        moved_on = self.marks.advance(self.watermark_us, self.tracks, self.hours, output)
        marks_done_us = END_US if self.marks.cursor_us is None else self.marks.cursor_us
        closed = self.hours.close(self.watermark_us, marks_done_us, self.tracks, output)
        for start_us, conditions in closed.items():
            self.environment.close_hour(start_us, conditions, output)
        if moved_on or closed:
            self.marks.let_go(self.tracks, self.hours.first_open_us)
        if output.stale or self.late_hours_us:
            self._follow_up_late_data(output)
        return output

    def _admit(self, clock_us: int, output: Output) -> list[tuple[int, int]]:
        """Hand the queue to the stages. Returns the span of each sensor's good observations."""
        output.observations = given = {kind: arrays.join(tables) for kind, tables in self.queued.items()}
        self.queued, self.queued_rows = {}, 0
        animal = {kind: self._animals(kind, given[kind]) for kind in ("fixes", "samples") if kind in given}
        self.tracks.make_room(len(self.animal_ids))
        good_us = []
        if "fixes" in given:
            good_us.append(self.tracks.admit(given["fixes"], animal["fixes"], output))
            if len(good_us[0]):
                self.marks.notice(good_us[0], output)
                self.hours.notice(good_us[0], output)
        if "samples" in given:
            live_clock_us = None if self.played else clock_us
            good_us.append(self.motion.admit(given["samples"], animal["samples"], live_clock_us, output))
        if "measurements" in given:
            self.environment.admit(given["measurements"], output)
        return [(int(time_us.min()), int(time_us.max())) for time_us in good_us if len(time_us)]

    def _animals(self, kind: str, table: pa.Table) -> Ints:
        """Each row's animal, as its place in `animal_ids`."""
        column = arrays.single(table["animal_id"])
        if kind not in self._last_names or not column.dictionary.equals(self._last_names[kind][0]):
            names = column.dictionary.to_pylist()
            places = [self._index.setdefault(name, len(self._index)) for name in names]
            self.animal_ids.extend(list(self._index)[len(self.animal_ids) :])
            # A copy, since the column's own dictionary would keep its whole frame in memory.
            self._last_names[kind] = pa.array(names, pa.string()), np.array(places, np.int64)
        animal: Ints = self._last_names[kind][1].take(column.indices.to_numpy())
        return animal

    def _max_allowance_us(self) -> int:
        interval_us = max(self.marks.cadence.interval_us, SECOND_US) if self.marks.cadence else END_US
        limit_us = MAX_ALLOWANCE_WITH_WINDOWS_US if self.hours.has_windows else MAX_ALLOWANCE_US
        return min(MAX_WAITING_FIXES * interval_us, limit_us)

    def _follow_up_late_data(self, output: Output) -> None:
        reach_us = HOUR_US + look_back_us(self.marks.cadence.step_us if self.marks.cadence else MINUTE_US)
        settled_us = self.hours.closed_until_us - reach_us
        for hour_us in sorted(each for each in self.late_hours_us if each < settled_us):
            self.late_hours_us.remove(hour_us)
            output.stale.append(Stale(self.herd_id, hour_us, hour_us + HOUR_US))
        for stale in output.stale:
            hours_us = {floor_to(stale.start_us, HOUR_US), floor_to(stale.end_us - 1, HOUR_US)}
            if not stale.is_empty:
                self.late_hours_us |= {hour_us for hour_us in hours_us if hour_us >= settled_us}
