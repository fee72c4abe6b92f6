"""Runs the simulator's pieces together, and puts what they make into tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import SECOND_US
from herdstream.offline.simulator.behaviour import ACTIVITIES, GRAZING, Activities, Behaviour
from herdstream.offline.simulator.gps import Receivers
from herdstream.offline.simulator.movement import FOCUS_WALKING_M_S, Movement, true_indices
from herdstream.offline.simulator.pasture import PADDOCKS, Pasture
from herdstream.offline.simulator.scenario import HOUR_S, Scenario
from herdstream.offline.simulator.signal import Accelerometers
from herdstream.records.observations import SCHEMAS, SIMULATED_PREFIX, TEXT, TIME

TRUTH_SCHEMAS: dict[str, pa.Schema] = {
    "bouts": pa.schema({"herd_id": TEXT, "animal_id": TEXT, "start": TIME, "end": TIME, "activity": TEXT}),
    "pasture": pa.schema({"herd_id": TEXT, "time": TIME, "paddock": TEXT, "biomass_kg_ha": pa.float64()}),
    "correlation": pa.schema(
        {"step_s": pa.int64(), "model": pa.string()}
        | dict.fromkeys(("drift", "diffusion", "total"), pa.float64())
    ),
}

_TRUTH_STEPS_S = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MAX_ANIMAL_SECONDS = 500_000
_DRIVE_IN_PADDOCK_SIDES = 1.5


class Farm:
    """A scenario in progress.

    Every piece draws its random numbers in time order, so how time is cut into calls changes nothing.
    """

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._herd_of = scenario.herd_of_animals()
        self._pasture, self._behaviour = Pasture(scenario), Behaviour(scenario)
        self._movement = Movement(scenario, self._pasture)
        self._receivers, self._accelerometers = Receivers(scenario), Accelerometers(scenario)

        herds = numbered(f"{SIMULATED_PREFIX}herd", scenario.herds)
        self._herd_ids = pa.array(herds)
        self._animal_ids = pa.array(numbered(f"{SIMULATED_PREFIX}cow", scenario.animals))
        self._paddocks = pa.array([name for herd in herds for name in numbered(f"{herd}-paddock", PADDOCKS)])
        self._activities = pa.array(ACTIVITIES)

        self._elapsed_s = 0
        self._grazed_s = np.zeros(scenario.animals, np.int64)
        self._bout_activity = np.zeros(scenario.animals, np.int8)
        self._bout_start_s = np.zeros(scenario.animals, np.int64)

    def run_until(self, elapsed_s: int) -> Iterator[tuple[str, pa.Table]]:
        """Tables, perhaps empty, named as in SCHEMAS and TRUTH_SCHEMAS, up to this second of the scenario."""
        longest_s = max(1, _MAX_ANIMAL_SECONDS // self._scenario.animals)
        while self._elapsed_s < elapsed_s:
            to_next_hour_s = HOUR_S - self._elapsed_s % HOUR_S
            yield from self._run(min(elapsed_s - self._elapsed_s, to_next_hour_s, longest_s))

    def _run(self, seconds: int) -> Iterator[tuple[str, pa.Table]]:
        scenario = self._scenario
        if self._elapsed_s == 0 and scenario.follows_correlation_model:
            yield "correlation", self._correlation_truth()
        if self._elapsed_s % HOUR_S == 0:
            self._begin_hour()
            yield "pasture", self._pasture_truth()

        herds, animals = self._behaviour.advance(seconds)
        self._grazed_s += (animals == GRAZING).sum(axis=0)
        yield "bouts", self._close_bouts(animals)
        yield "fixes", self._fixes(self._movement.advance(herds, animals, self._behaviour.grazing_pace))
        if scenario.acceleration_hz:
            yield "samples", self._samples(animals)
        if scenario.measurement_interval_s:
            first = -self._elapsed_s % scenario.measurement_interval_s
            for second in range(first, seconds, scenario.measurement_interval_s):
                for variable, values in self._pasture.measure().items():
                    yield "measurements", self._measurements(second, variable, values)

        self._elapsed_s += seconds
        if self._elapsed_s == scenario.duration_s:
            yield "bouts", self._close_bouts(np.full((1, scenario.animals), -1, np.int8))

    def _begin_hour(self) -> None:
        if self._elapsed_s:
            moved = self._pasture.pass_hour(np.bincount(self._herd_of, self._grazed_s) / HOUR_S)
            self._behaviour.walk(moved, _DRIVE_IN_PADDOCK_SIDES * self._pasture.side_m / FOCUS_WALKING_M_S)
            self._grazed_s[:] = 0
        self._behaviour.begin_hour(self._scenario.start_s + self._elapsed_s, self._pasture.scarcity)

    def _fixes(self, track: Floats) -> pa.Table:
        second, animal, lon, lat = self._receivers.record(self._elapsed_s, track)
        columns = {"time": self._time_us(second), "lon": lon, "lat": lat}
        return _table(SCHEMAS["fixes"], self._animal_columns(animal) | columns)

    def _samples(self, animals: Activities) -> pa.Table:
        seconds, signal = self._accelerometers.record(self._elapsed_s, animals, self._behaviour.bite_vigour)
        rate_hz, count = self._scenario.acceleration_hz, self._scenario.animals
        time_us = self._time_us(seconds)[:, None] + np.arange(rate_hz) * SECOND_US // rate_hz
        columns = self._animal_columns(np.tile(np.arange(count), time_us.size))
        columns |= dict(zip(("acc_x", "acc_y", "acc_z"), (axis.ravel() for axis in signal), strict=True))
        columns["time"] = time_us.repeat(count)
        columns["activity"] = _text(animals[seconds].repeat(rate_hz, axis=0).ravel(), self._activities)
        return _table(SCHEMAS["samples"], columns)

    def _measurements(self, second: int, variable: str, values: Floats) -> pa.Table:
        columns = {"variable": [variable] * len(values), "value": values}
        return _table(SCHEMAS["measurements"], self._herd_columns(second) | columns)

    def _close_bouts(self, animals: Activities) -> pa.Table:
        """The bouts that end in these seconds."""
        before = np.vstack([self._bout_activity if self._elapsed_s else animals[0], animals[:-1]])
        second, animal = np.nonzero(animals != before)
        start_s = np.empty(len(second), np.int64)
        for bout, owner in enumerate(animal):
            start_s[bout], self._bout_start_s[owner] = (
                self._bout_start_s[owner],
                self._elapsed_s + second[bout],
            )
        self._bout_activity = animals[-1]
        columns = {
            "start": self._time_us(start_s - self._elapsed_s),
            "end": self._time_us(second),
            "activity": _text(before[second, animal], self._activities),
        }
        return _table(TRUTH_SCHEMAS["bouts"], self._animal_columns(animal) | columns)

    def _pasture_truth(self) -> pa.Table:
        columns = self._herd_columns(0) | {"biomass_kg_ha": self._pasture.biomass_kg_ha}
        return _table(TRUTH_SCHEMAS["pasture"], columns)

    def _correlation_truth(self) -> pa.Table:
        steps_s = sorted({*_TRUTH_STEPS_S, self._scenario.fix_interval_s})
        rows = [{"step_s": step_s} | true_indices(self._scenario, step_s)._asdict() for step_s in steps_s]
        return pa.Table.from_pylist(rows, TRUTH_SCHEMAS["correlation"])

    def _animal_columns(self, animal: Ints) -> dict[str, Any]:
        return {
            "herd_id": _text(self._herd_of[animal], self._herd_ids),
            "animal_id": _text(animal, self._animal_ids),
        }

    def _herd_columns(self, second: int) -> dict[str, Any]:
        herds = np.arange(self._scenario.herds)
        return {
            "herd_id": _text(herds, self._herd_ids),
            "paddock": _text(herds * PADDOCKS + self._pasture.paddock, self._paddocks),
            "time": self._time_us(np.full(len(herds), second)),
        }

    def _time_us(self, seconds_from_now: Ints) -> Ints:
        return (self._scenario.start_s + self._elapsed_s + seconds_from_now) * SECOND_US


def numbered(stem: str, count: int) -> Sequence[str]:
    return [f"{stem}-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _text(codes: Ints | Activities, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), names, safe=False)


def _table(schema: pa.Schema, columns: dict[str, Any]) -> pa.Table:
    """Columns that are not given are null."""
    rows = len(columns["herd_id"])
    arrays = [
        columns[field.name] if field.name in columns else pa.nulls(rows, field.type) for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)
