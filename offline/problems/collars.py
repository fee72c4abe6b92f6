"""What collars record of the true paths: fixes, readings and bursts of acceleration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.offline.problems.trial import DAY_S
from herdstream.offline.problems.walking import STEP_S
from herdstream.offline.problems.world import Case, World
from herdstream.offline.simulator.behaviour import GRAZING, RESTING, RUMINATING, Activities
from herdstream.offline.simulator.gps import ERROR_MEMORY_S, carry_error
from herdstream.offline.simulator.scenario import HOUR_S, Scenario
from herdstream.offline.simulator.signal import GRAVITY_M_S2, Accelerometers

BURST_S = 6
_SENSOR_NOISE_M_S2 = 0.02
_INDOOR_LOSS, _INDOOR_ERROR = 0.7, 6
_BODY_C = 38
_COOLING_S = {"dead": 8 * HOUR_S, "dropped_collar": 1200}
# A failing battery falls from here to its last few per cent in the first third of its case.
_FAILING_FROM_PERCENT = 45

# Each row's animal, its seconds from the origin, and its other columns.
Rows = tuple[Ints, Floats, dict[str, Any]]


@dataclass(frozen=True)
class Block:
    """The truth for a span of time, as [animal, step]."""

    start_s: int
    end_s: int
    paths: Floats
    activities: Activities

    def step(self, time_s: Ints) -> Ints:
        return (time_s - self.start_s) // STEP_S

    def due(self, interval_s: Ints, phase_s: Ints) -> tuple[Ints, Ints]:
        """The animal and time of everything on these schedules, by animal and then by time."""
        first_s = self.start_s + (phase_s - self.start_s) % interval_s
        counts = -((first_s - self.end_s) // interval_s)
        animal = np.repeat(np.arange(len(counts)), counts)
        nth = np.arange(len(animal)) - np.repeat(np.cumsum(counts) - counts, counts)
        return animal, first_s[animal] + nth * interval_s[animal]


def battery_falls_to_s(case: Case, percent: float) -> float:
    share = (_FAILING_FROM_PERCENT - percent) / (_FAILING_FROM_PERCENT - case.sizes["percent"])
    return case.since_s + share * case.duration_s / 3


def during(case: Case, animal: Ints, time_s: Ints | Floats) -> Bools:
    found: Bools = (animal == case.animal) & (time_s >= case.since_s) & (time_s < case.over_s)
    return found


def _lifeless_s(case: Case) -> float:
    return case.since_s + case.sizes.get("dying_h", 0) * HOUR_S


class Collars:
    def __init__(self, world: World, cases: Sequence[Case]) -> None:
        self._world, self._cases = world, cases
        trial, count = world.trial, len(world.animals)
        self._projection = pyproj.Proj(world.projection)
        rng = trial.generator("collars")
        self._gps_rng, self._reading_rng, self._burst_rng = rng.spawn(3)
        self._error_m, self._loss = rng.uniform(2, 4.5, count), rng.uniform(*world.fix_loss, count)
        self._counting_bias = rng.lognormal(0, 0.07, (2, count))
        self._charge_percent = rng.uniform(60, 100, count)
        self._error = rng.standard_normal((count, 2))
        self._ruminant = np.array([animal.ruminant for animal in world.animals])
        self._interval_s = np.array([animal.fix_interval_s for animal in world.animals])
        # Collars on long schedules wake on the hour, and take a while to find the satellites.
        self._phase_s = rng.integers(0, np.where(self._interval_s < HOUR_S, self._interval_s, 90))
        self._reading_interval_s = np.maximum(self._interval_s, HOUR_S)
        self._uncounted_min = np.zeros((2, count))
        if trial.acceleration_hz:
            scenario = Scenario(
                count, seed=trial.seed, acceleration_hz=trial.acceleration_hz, burst_interval_s=BURST_S
            )
            self._accelerometers = Accelerometers(scenario)
            lying = rng.standard_normal((count, 3))
            self._lying_m_s2 = GRAVITY_M_S2 * lying / np.linalg.norm(lying, axis=1, keepdims=True)

    def fixes(self, block: Block) -> Rows:
        rng = self._gps_rng
        animal, time_s = block.due(self._interval_s, self._phase_s)
        step, share = block.step(time_s), (time_s % STEP_S / STEP_S)[:, None]
        xy = (1 - share) * block.paths[animal, step] + share * block.paths[animal, step + 1]

        interval_s = int(self._interval_s.min())
        error = rng.standard_normal((len(animal), 2))
        carry_error(animal, math.exp(-interval_s / ERROR_MEMORY_S), self._error, error)
        # A receiver that runs all the time has fewer bad fixes than one that wakes for each.
        luck = rng.random(len(animal)) / min(interval_s / 60, 1)
        dilution = np.where(luck < 0.03, 3.5, 1) * np.where(
            block.activities[animal, step] >= RESTING, 1.25, 1
        )
        loss = self._loss[animal]
        if roof := self._world.map.roof:
            indoors = ((xy >= roof[:2]) & (xy <= roof[2:4])).all(axis=1)
            dilution[indoors] *= _INDOOR_ERROR
            loss[indoors] = _INDOOR_LOSS
        xy += error * (self._error_m[animal] * dilution)[:, None]
        # Reflected signals give wild fixes, of which the HDOP gives no sign.
        wild = np.flatnonzero(luck > 1 / min(interval_s / 60, 1) - 0.002)
        xy[wild] += rng.standard_normal((len(wild), 2)) * np.exp(rng.uniform(3.4, 6.2, (len(wild), 1)))

        kept = rng.random(len(animal)) >= loss
        lon, lat = np.reshape(self._projection(xy[kept, 0], xy[kept, 1], inverse=True), (2, -1))
        hdop = np.round(np.sqrt(dilution[kept]) * rng.lognormal(0.1, 0.25, len(lon)), 1)
        return animal[kept], time_s[kept].astype(float), {"lon": lon, "lat": lat, "hdop": hdop}

    def readings(self, block: Block) -> Rows:
        rng = self._reading_rng
        animal, time_s = block.due(self._reading_interval_s, self._phase_s)
        columns = {}
        for row, (name, activity) in enumerate((("grazing_min", GRAZING), ("rumination_min", RUMINATING))):
            minutes = self._minutes_since_last(block, activity, self._uncounted_min[row], animal, time_s)
            minutes *= self._counting_bias[row, animal] * rng.lognormal(0, 0.1, len(animal))
            minutes = np.minimum(minutes.round(), self._reading_interval_s[animal] // 60)
            columns[name] = np.where(self._ruminant[animal], minutes, np.nan)

        daylight = np.cos(2 * math.pi * (time_s / DAY_S - 14 / 24))
        air_c = self._world.mean_air_c + 6 * daylight - 4 * self._world.rain[time_s // DAY_S]
        warmth = np.full(len(animal), 0.45)
        percent = self._charge_percent[animal] - 12 * time_s / (self._world.days * DAY_S)
        for case in self._cases:
            if case.problem in _COOLING_S:
                rows = during(case, animal, time_s)
                warmth[rows] *= np.exp(
                    np.minimum(_lifeless_s(case) - time_s[rows], 0) / _COOLING_S[case.problem]
                )
            elif case.problem == "battery_low":
                rows, last = during(case, animal, time_s), case.sizes["percent"]
                span_s = (case.since_s, battery_falls_to_s(case, last))
                percent[rows] = np.interp(time_s[rows], span_s, (_FAILING_FROM_PERCENT, last))
        percent = np.clip(percent + daylight + rng.normal(0, 0.7, len(animal)), 0, 100)
        columns["battery_percent"] = percent.round()
        columns["battery_v"] = np.interp(percent, (0, 5, 20, 60, 100), (3.0, 3.3, 3.6, 3.85, 4.2)).round(2)
        columns["temperature_c"] = (air_c + warmth * (_BODY_C - air_c) + rng.normal(0, 1, len(animal))).round(
            1
        )
        kept = rng.random(len(animal)) >= self._loss[animal] / 2
        return animal[kept], time_s[kept].astype(float), {name: each[kept] for name, each in columns.items()}

    @staticmethod
    def _minutes_since_last(
        block: Block, activity: int, uncounted: Floats, animal: Ints, time_s: Ints
    ) -> Floats:
        """Minutes of an activity up to each reading. Those after an animal's last are left in `uncounted`."""
        steps = np.zeros((len(uncounted), block.activities.shape[1] + 1), np.int32)
        np.cumsum(block.activities == activity, axis=1, out=steps[:, 1:])
        total = uncounted[animal] + steps[animal, block.step(time_s)] * STEP_S / 60
        minutes: Floats = np.where(np.diff(animal, prepend=-1) == 0, np.diff(total, prepend=0), total)
        uncounted += steps[:, -1] * STEP_S / 60 - np.bincount(animal, minutes, len(uncounted))
        return np.maximum(minutes, 0)

    def samples(self, block: Block) -> Rows:
        trial, count = self._world.trial, len(self._world.animals)
        _, bursts_s = block.due(np.array([trial.burst_interval_s]), np.zeros(1, np.int64))
        activities = block.activities[:, block.step(bursts_s)].T.repeat(BURST_S, axis=0)
        _, signal = self._accelerometers.record(0, activities, np.ones(1))
        time_s = (
            bursts_s[:, None] + np.arange(BURST_S * trial.acceleration_hz) / trial.acceleration_hz
        ).ravel()
        signal = signal.reshape(3, len(time_s), count)
        for case in self._cases:
            if case.problem in _COOLING_S and case.animal is not None:
                rows = (time_s >= _lifeless_s(case)) & (time_s < case.over_s)
                noise = self._burst_rng.normal(0, _SENSOR_NOISE_M_S2, (3, np.count_nonzero(rows)))
                signal[:, rows, case.animal] = self._lying_m_s2[case.animal, :, None] + noise
        columns = dict(zip(("acc_x", "acc_y", "acc_z"), signal.reshape(3, -1), strict=True))
        return np.tile(np.arange(count), len(time_s)), time_s.repeat(count), columns
