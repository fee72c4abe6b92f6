"""One herd's engine. It reads no clock and does no I/O; every way of running herdstream drives this object.

Observations only queue up, and all work happens at a tick, on everything that came since the last one.
So how the input was cut into batches cannot matter, and many small messages cost little more than one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from herdstream.models.positions.alignment import MAX_SPEED_SPAN_US
from herdstream.models.units import BEGINNING_US, DAY_US, END_US, HOUR_US, SECOND_US
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.records.observations import READING_COLUMNS, Observations
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.engine.environment import Environment
from herdstream.streams.engine.hours import Hours
from herdstream.streams.engine.marks import Marks
from herdstream.streams.engine.members import Members
from herdstream.streams.engine.motion import Motion
from herdstream.streams.engine.online import Online
from herdstream.streams.engine.output import Output
from herdstream.streams.engine.tracks import Tracks
from herdstream.streams.engine.watermark import Watermark
from herdstream.streams.live.loading import NO_MODELS, Published

# Waiting holds fixes and open hours in memory, so these bound the allowance.
MAX_WAITING_FIXES = 1500
MAX_ALLOWANCE_US = DAY_US
MAX_ALLOWANCE_WITH_WINDOWS_US = 6 * HOUR_US
# An open hour takes about 7 kB an animal with acceleration, and a tenth of that without.
OPEN_ANIMAL_HOURS = 10_000
# The last herd's measures wait this much longer than the first's, and its hours this much more.
MINUTE_TURNS_US, HOUR_TURNS_US = 30 * SECOND_US, 270 * SECOND_US


@dataclass
class HerdEngine:
    herd_id: str
    # The herd's last observations brought their own clock, so live ticks pass it by.
    played: bool = False
    queued: dict[str, list[pa.Table]] = field(default_factory=dict)
    queued_rows: int = 0
    members: Members = field(default_factory=Members)
    watermark: Watermark = field(default_factory=Watermark)
    watermark_us: int = BEGINNING_US
    tracks: Tracks = field(default_factory=Tracks)
    motion: Motion = field(default_factory=Motion)
    marks: Marks = field(default_factory=Marks)
    hours: Hours = field(default_factory=Hours)
    environment: Environment = field(default_factory=Environment)
    online: Online = field(default_factory=Online)
    # All herds' minutes and hours end together. So that a worker's live herds do not all work on them at once,
    # each has a turn from 0 to 1. It changes only when their rows come.
    turn: float = 0.0

    def observe(self, observations: Observations, *, played: bool) -> None:
        """Queue observations, which have a `received_at` column, for the next tick."""
        self.played = played
        for kind, table in observations.items():
            self.queued.setdefault(kind, []).append(table)
            self.queued_rows += len(table)

    def ticks(self, clock_us: int, *given: Any, **options: Any) -> Iterator[Output]:
        """`tick` in bounded memory: as several, where the queue spans more hours than can be open at once."""
        self.queued = {kind: [arrays.join(tables)] for kind, tables in self.queued.items()}
        queued = {kind: table for kind, (table,) in self.queued.items()}
        if not (cuts_us := self._cuts_us(queued)):
            yield self.tick(clock_us, *given, **options)
            return
        self.queued, self.queued_rows = {}, 0
        for cut_us, part in zip([*cuts_us, clock_us], arrays.cut_in_time(queued, cuts_us), strict=True):
            self.observe(part, played=self.played)
            yield self.tick(min(cut_us, clock_us) if self.played else clock_us, *given, **options)

    def _cuts_us(self, queued: Observations) -> list[int]:
        tables = [queued[kind] for kind in ("fixes", "samples") if kind in queued]
        if not tables:
            return []
        animals = len(self.members.ids) + max(
            len(arrays.single(table["animal_id"]).dictionary) for table in tables
        )
        hours = max(
            1, (OPEN_ANIMAL_HOURS if "samples" in queued else 10 * OPEN_ANIMAL_HOURS) // max(animals, 100)
        )
        times_us = [arrays.times_us(table) for table in tables]
        if (
            max(int(each.max()) for each in times_us) - min(int(each.min()) for each in times_us)
            <= hours * HOUR_US
        ):
            return []
        filled = np.unique(np.concatenate([np.maximum(each, BEGINNING_US) // HOUR_US for each in times_us]))
        return [int(hour) * HOUR_US for hour in filled[hours::hours]]

    def tick(
        self,
        clock_us: int,
        model: ActivityModel = LABEL_FREE,
        resolver: Resolver | None = None,
        *,
        with_features: bool = False,
        published: Published | None = None,
    ) -> Output:
        """Work through the queue, and close what can be closed.

        For a live herd the clock is the time now. For a played one, every observation before it has been
        given, and END_US says that there are no more. The online stages run only if the `published` models are
        given: a recomputation leaves them out.
        """
        resolver = resolver or Resolver()
        output = Output(self.herd_id, self.members.ids, with_features=with_features)
        arrived = self._admit(clock_us, resolver, output) if self.queued else []
        turn = 0.0 if self.played else self.turn
        if self.played:
            self.watermark_us = clock_us
        else:
            complete_us = self.watermark.advance(clock_us, arrived, self._max_allowance_us())
            self.watermark_us = complete_us - int(turn * MINUTE_TURNS_US)
        self.motion.advance(clock_us, model.for_herd(self.herd_id), self.tracks, self.hours, output)
        moved_on = self.marks.advance(
            self.watermark_us, self.tracks, self.hours, output, live=not self.played
        )
        marks_done_us = END_US if self.marks.cursor_us is None else self.marks.cursor_us
        closed = self.hours.close(
            self.watermark_us - int(turn * HOUR_TURNS_US), marks_done_us, self.tracks, output
        )
        for hour in closed:
            estimator = (published or NO_MODELS).model_for("environment", self.herd_id)
            self.environment.close_hour(hour, resolver, output, estimator)
        if moved_on or closed:
            self.marks.let_go(self.tracks, self.hours.first_open_us)
        if published:
            output.add_tables(
                self.online.advance(
                    self.herd_id,
                    output.tables(),
                    clock_us,
                    self.watermark_us,
                    resolver,
                    published,
                    live=not self.played,
                    turn=turn,
                )
            )
        return output

    def _admit(self, clock_us: int, resolver: Resolver, output: Output) -> list[tuple[int, int]]:
        """Hand the queue to the stages. Returns the span of each sensor's good observations."""
        output.observations = {kind: arrays.join(tables) for kind, tables in self.queued.items()}
        self.queued, self.queued_rows = {}, 0
        for kind, table in output.observations.items():
            if kind == "measurements":
                self.environment.admit(table, output)
            elif len((rows := self.members.identify(table, resolver, output, kind)).animal):
                output.own_rows[kind] = rows
        self.tracks.follow(self.members)
        good_us = []
        if fixes := output.own_rows.get("fixes"):
            animal, time_us = self.tracks.admit(fixes, output)
            good_us.append(time_us)
            if len(time_us):
                self.marks.notice(time_us, output)
                self.hours.notice(time_us, output)
                if not self.marks.cadence or self.marks.cadence.interval_us <= MAX_SPEED_SPAN_US:
                    self.motion.notice_fixes(animal, time_us, output)
        if samples := output.own_rows.get("samples"):
            good_us.append(self.motion.admit(samples, None if self.played else clock_us, output))
        if readings := output.own_rows.get("readings"):
            columns = readings.columns(*READING_COLUMNS, "other", "device_id")
            output.add_animal_rows("readings", readings.animal, readings.table["time"], columns)
        return [(int(time_us.min()), int(time_us.max())) for time_us in good_us if len(time_us)]

    def _max_allowance_us(self) -> int:
        interval_us = max(self.marks.cadence.interval_us, SECOND_US) if self.marks.cadence else END_US
        limit_us = MAX_ALLOWANCE_WITH_WINDOWS_US if self.hours.has_windows else MAX_ALLOWANCE_US
        return min(MAX_WAITING_FIXES * interval_us, limit_us)
