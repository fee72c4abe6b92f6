"""A trial in progress: its observations in the order in which they arrive, and its truth."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import SECOND_US
from herdstream.offline.problems.collars import BURST_S, Block, Collars, Rows, during
from herdstream.offline.problems.dairy import Dairy
from herdstream.offline.problems.injection import Injection
from herdstream.offline.problems.reserve import Reserve
from herdstream.offline.problems.schedule import draw_cases
from herdstream.offline.problems.trial import DAY_S, Trial
from herdstream.offline.problems.walking import STEP_S
from herdstream.offline.simulator.scenario import HOUR_S
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import SCHEMAS, TIME, Observations

_ROWS_PER_BLOCK = 400_000
_LEAST_BLOCK_S = 120
_MEASUREMENT_ERROR_KG_HA = 110


class Delivery(NamedTuple):
    """What arrived from the previous clock to just before this one, for all herds, with `received_at`."""

    clock_us: int
    observations: Observations


class Simulation:
    """The same trial gives the same data, whenever and however they are asked for."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.world = Dairy(trial) if trial.setting == "dairy" else Reserve(trial)
        self._cases = draw_cases(self.world)
        self._injection = Injection(self.world, self._cases)
        animals = self.world.animals
        self._texts = {
            name: pa.array([getattr(animal, name) for animal in animals]).dictionary_encode()
            for name in ("herd_id", "animal_id", "species")
        }
        rng = trial.generator("delivery")
        self._latency_s = rng.uniform(0.2, min(animals[0].fix_interval_s, 15), len(animals))
        self._upload_s = rng.choice(self.world.upload_hours or (0,), len(animals)) * HOUR_S
        self._upload_phase_s = (rng.random(len(animals)) * self._upload_s).round()

    @cached_property
    def truth(self) -> pd.DataFrame:
        return self._injection.truth()

    @property
    def animal_weeks(self) -> float:
        return len(self.world.animals) * self.trial.days / 7

    def true_path(self, animal_id: str) -> pd.DataFrame:
        """An animal's position in metres on the setting's map, and its activity, every 30 seconds."""
        number = self._texts["animal_id"].to_pylist().index(animal_id)
        path, activities = self._injection.walker(number).advance(self.trial.end_s // STEP_S)
        time = pd.to_datetime(self.trial.origin_s + np.arange(len(activities)) * STEP_S, unit="s", utc=True)
        frame = pd.DataFrame({"time": time, "x": path[:-1, 0], "y": path[:-1, 1], "activity": activities})
        return frame[self.trial.start_s // STEP_S :]

    def deliveries(self, step_s: int) -> Iterator[Delivery]:
        """A delivery every `step_s` seconds, simulated as it is asked for. Some are empty."""
        if not isinstance(step_s, int) or step_s < 1:
            raise InputError(f"step_s must be a whole number from 1 up, not {step_s!r}")
        return self._deliveries(step_s)

    def _deliveries(self, step_s: int) -> Iterator[Delivery]:
        trial, blocks = self.trial, self._blocks()
        recorded_s, waiting = 0, dict[str, pa.Table]()
        for previous_s in range(trial.start_s, trial.end_s, step_s):
            clock_s = min(previous_s + step_s, trial.end_s)
            fresh: dict[str, list[pa.Table]] = {}
            while recorded_s < clock_s:
                recorded_s, tables = next(blocks)
                for kind, table in tables.items():
                    fresh.setdefault(kind, [waiting[kind]] if kind in waiting else []).append(table)
            for kind, parts in fresh.items():
                table = arrays.join(parts)
                waiting[kind] = table.take(np.argsort(arrays.times_us(table, "received_at"), kind="stable"))
            clock_us, arrived = (trial.origin_s + clock_s) * SECOND_US, {}
            for kind, table in waiting.items():
                if len(table) and (rows := np.searchsorted(arrays.times_us(table, "received_at"), clock_us)):
                    arrived[kind], waiting[kind] = table[:rows], table[rows:]
            yield Delivery(clock_us, arrived)

    @property
    def block_s(self) -> int:
        """The span that is simulated at once. It makes a table of a handy size."""
        trial = self.trial
        rows_per_s = sum(1 / min(animal.fix_interval_s, 300) for animal in self.world.animals)
        rows_per_s += len(self.world.animals) * trial.acceleration_hz * BURST_S / trial.burst_interval_s
        return min(max(int(_ROWS_PER_BLOCK / rows_per_s) // STEP_S * STEP_S, _LEAST_BLOCK_S), DAY_S)

    def _blocks(self) -> Iterator[tuple[int, Observations]]:
        """The end of each block of time, and what was recorded in it."""
        trial, collars, block_s = self.trial, Collars(self.world, self._cases), self.block_s
        walkers = [self._injection.walker(animal) for animal in range(len(self.world.animals))]
        for walker in walkers:
            walker.advance(trial.start_s // STEP_S)
        measurements = self._measurements()
        for start_s in range(trial.start_s // STEP_S * STEP_S, trial.end_s, block_s):
            paths, activities = zip(*(walker.advance(block_s // STEP_S) for walker in walkers), strict=True)
            block = Block(start_s, start_s + block_s, np.stack(paths), np.stack(activities))
            rows = {"fixes": collars.fixes(block), "readings": collars.readings(block)}
            if trial.acceleration_hz:
                rows["samples"] = collars.samples(block)
            yield block.end_s, {kind: self._sent(kind, each) for kind, each in rows.items()} | measurements
            measurements = {}

    def _received_s(self, animal: Ints, time_s: Floats) -> Floats:
        """When each row arrives, or NaN if it never does."""
        if self.world.upload_hours:
            received_s = time_s + (self._upload_phase_s[animal] - time_s) % self._upload_s[animal]
        else:
            received_s = time_s + self._latency_s[animal]
        for case in self._cases:
            if case.problem == "silent":
                received_s[during(case, animal, time_s) | during(case, animal, received_s)] = np.nan
            elif case.problem == "outage":
                rows = (received_s >= case.since_s) & (received_s < case.over_s)
                stored = self.world.upload_hours or case.sizes["kept"] >= 0.5
                received_s[rows] = case.over_s + self._latency_s[animal[rows]] if stored else np.nan
        return np.where(time_s >= self.trial.start_s, received_s, np.nan)

    def _sent(self, kind: str, rows: Rows) -> pa.Table:
        animal, time_s, columns = rows
        received_s = self._received_s(animal, time_s)
        kept = np.flatnonzero(~np.isnan(received_s))
        kept = kept[np.argsort(time_s[kept], kind="stable")]
        columns = {name: pa.array(values[kept], from_pandas=True) for name, values in columns.items()}
        columns |= {name: texts.take(animal[kept]) for name, texts in self._texts.items()}
        return self._table(kind, columns, time_s[kept], received_s[kept])

    def _table(self, kind: str, columns: dict[str, Any], time_s: Floats, received_s: Floats) -> pa.Table:
        origin_us = self.trial.origin_s * SECOND_US
        for name, seconds in (("time", time_s), ("received_at", received_s)):
            columns[name] = pa.array(origin_us + np.round(seconds * SECOND_US).astype(np.int64), TIME)
        return pa.table({field.name: pa.nulls(len(time_s), field.type) for field in SCHEMAS[kind]} | columns)

    def _measurements(self) -> Observations:
        trial, world, rng = self.trial, self.world, self.trial.generator("measurements")
        interval_s = trial.measurement_interval_s
        if not (interval_s := world.measurement_interval_s if interval_s is None else interval_s):
            return {}
        time_s = np.arange(0.0, trial.end_s, interval_s)
        if interval_s >= DAY_S:  # Someone walks the pasture in working hours.
            time_s = time_s // DAY_S * DAY_S + rng.integers(9 * HOUR_S, 18 * HOUR_S, len(time_s))
        if not len(time_s := time_s[time_s >= trial.start_s]):
            return {}
        paddocks, biomass_kg_ha = zip(*map(world.pasture, time_s), strict=True)
        values = np.array(biomass_kg_ha)
        for case in self._cases:
            if case.problem == "low_pasture":
                values[(time_s >= case.since_s) & (time_s < case.over_s)] = case.sizes["biomass_kg_ha"]
        columns = {
            "herd_id": arrays.same_text(world.animals[world.members(world.grazers)[0]].herd_id, len(time_s)),
            "paddock": pa.array(paddocks, pa.string()).dictionary_encode(),
            "variable": arrays.same_text("biomass_kg_ha", len(time_s)),
            "value": rng.normal(values, _MEASUREMENT_ERROR_KG_HA).round(),
        }
        return {"measurements": self._table("measurements", columns, time_s, time_s)}
