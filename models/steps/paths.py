"""Cutting tracks into steps, by distance as in the paper or by time as in amt."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints, kernel
from herdstream.models.units import DAY_US, HOUR_US

# Which fix ends a step depends on all the steps before. Starting afresh at set times, each day or after
# this many steps in time, bounds how far back a result looks.
STEPS_TO_A_ROUND = 96
PERIODS = ("morning", "midday", "evening")
PERIOD_STARTS_US = (12 * HOUR_US, 15 * HOUR_US)
# An animal's state between batches: its last kept time, x and y, its heading, and the time of its last fix.
STATE_COLUMNS = 5


@dataclass(frozen=True)
class Tracks:
    """Fixes in metres. Animal i has rows offsets[i]:offsets[i + 1], oldest first."""

    offsets: Ints
    time_us: Ints
    xy: Floats

    @classmethod
    def of_rows(cls, animal: Ints, time_us: Ints, xy: Floats, animals: int) -> Self:
        order = np.lexsort((time_us, animal))
        return cls(np.searchsorted(animal[order], np.arange(animals + 1)), time_us[order], xy[order])

    @property
    def animals(self) -> int:
        return len(self.offsets) - 1

    def animal_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self.offsets, rows, "right") - 1

    def take(self, rows: Ints) -> "Tracks":
        """From rising row numbers."""
        return Tracks(np.searchsorted(rows, self.offsets), self.time_us[rows], self.xy[rows])


@dataclass(frozen=True)
class StepRule:
    """By distance if `distance_m` is above zero, else every `every_us`, from `early_us` less to `late_us` more."""

    distance_m: float = 0.0
    every_us: int = 0
    early_us: int = 0
    late_us: int = 0
    # A longer silence breaks a track, and an animal whose last fix is older is out of sight.
    gap_us: int = 0
    utc_offset_us: int = 0
    # In time, the others also see an animal at its first fix in each span of this length. A missed fix shifts its
    # steps against theirs, and by its steps alone it would then seem to be where it was hours before.
    sighting_us: int = 0

    @property
    def by_distance(self) -> bool:
        return self.distance_m > 0

    @property
    def round_us(self) -> int:
        return DAY_US if self.by_distance else STEPS_TO_A_ROUND * self.every_us

    def day_start_us(self, time_us: Ints) -> Ints:
        return time_us - self.time_of_day_us(time_us)

    def time_of_day_us(self, time_us: Ints) -> Ints:
        return (time_us + self.utc_offset_us) % DAY_US

    def period(self, time_us: Ints) -> Ints:
        """Indices into PERIODS."""
        return np.searchsorted(PERIOD_STARTS_US, self.time_of_day_us(time_us), "right")


@dataclass(frozen=True)
class Steps:
    animal: Ints
    start_us: Ints
    end_us: Ints
    start: Floats
    end: Floats
    heading: Floats  # Of the last step before that went anywhere, in radians. NaN at the start of a burst.

    def __len__(self) -> int:
        return len(self.animal)

    def take(self, rows: Ints | Bools | slice) -> "Steps":
        return Steps(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def length_m(self) -> Floats:
        return np.asarray(np.hypot(*(self.end - self.start).T))

    @property
    def turn(self) -> Floats:
        east_m, north_m = (self.end - self.start).T
        return np.asarray((np.arctan2(north_m, east_m) - self.heading + np.pi) % (2 * np.pi) - np.pi)

    @property
    def usable(self) -> Bools:
        """A step needs a length and a turn."""
        return (self.length_m > 0) & np.isfinite(self.heading)


def cut_steps(tracks: Tracks, rule: StepRule, state: Floats | None = None) -> tuple[Steps, Tracks]:
    """The steps, and the fixes that the others can be seen at: all of them, or in time a few to a step.

    To go on from an earlier batch, pass the same `state` [animal, STATE_COLUMNS], which starts as NaN.
    """
    state = np.full((tracks.animals, STATE_COLUMNS), np.nan) if state is None else state
    sightings = _sightings(tracks, rule.sighting_us, state[:, 4])
    # Memory that is never written is never taken, so these cost only as much as there are steps.
    rows, before = np.empty(len(tracks.time_us), np.int64), np.empty((len(tracks.time_us), 4))
    limits = [rule.distance_m, rule.every_us - rule.early_us, rule.every_us + rule.late_us, rule.gap_us]
    timing = np.array([*limits, rule.round_us, rule.utc_offset_us], np.float64)
    kept = _cut(tracks.offsets, tracks.time_us, tracks.xy, timing, state, rows, before)
    linked = np.flatnonzero(np.isfinite(before[:kept, 0]))
    ends = rows[linked]
    steps = Steps(
        tracks.animal_of(ends),
        before[linked, 0].astype(np.int64),
        tracks.time_us[ends],
        before[linked, 1:3],
        tracks.xy[ends],
        before[linked, 3],
    )
    return steps, tracks if rule.by_distance else tracks.take(np.union1d(rows[:kept], sightings))


def _sightings(tracks: Tracks, span_us: int, last_us: Floats) -> Ints:
    """The rows that begin a new span, given each animal's last fix before them or NaN."""
    if not span_us:
        return np.empty(0, np.int64)
    spans, fixes = tracks.time_us // span_us, np.diff(tracks.offsets)
    is_new = np.diff(spans, prepend=0) > 0
    is_new[tracks.offsets[:-1][fixes > 0]] = True
    return np.flatnonzero(is_new & ~(spans <= np.repeat(last_us // span_us, fixes)))


@kernel()
def _cut(
    offsets: Ints, time_us: Ints, xy: Floats, timing: Floats, state: Floats, rows: Ints, before: Floats
) -> int:
    distance_m, least_us, most_us, gap_us = timing[0], timing[1], timing[2], timing[3]
    round_us, offset_us = timing[4], timing[5]
    kept = 0
    for animal in range(len(state)):
        last = state[animal]
        for row in range(offsets[animal], offsets[animal + 1]):
            now_us = float(time_us[row])
            silence_us, since_us = now_us - last[4], now_us - last[0]
            if silence_us <= 0:
                continue
            last[4] = now_us
            east_m, north_m = xy[row, 0] - last[1], xy[row, 1] - last[2]
            same_round = np.floor((now_us + offset_us) / round_us) == np.floor(
                (last[0] + offset_us) / round_us
            )
            if distance_m > 0:
                linked = same_round and silence_us <= gap_us
                if linked and east_m**2 + north_m**2 <= distance_m**2:
                    continue
            else:
                if same_round and since_us < least_us:
                    continue
                linked = least_us <= since_us <= most_us
            rows[kept] = row
            for column in range(4):
                before[kept, column] = last[column] if linked else np.nan
            kept += 1
            last[0], last[1], last[2] = now_us, xy[row, 0], xy[row, 1]
            if not linked:
                last[3] = np.nan
            elif east_m != 0 or north_m != 0:
                last[3] = math.atan2(north_m, east_m)
    return kept
