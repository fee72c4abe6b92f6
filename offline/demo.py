"""A simulated farm played through the engine, with the herd's latest state after each minute."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from herdstream.models.units import HOUR_US
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays
from herdstream.streams.engine import HerdEngine
from herdstream.streams.progress import OnProgress

STEP_S = 60
# The past is played at once, so that the pasture estimate has measurements to learn from.
HISTORY_HOURS = 36
DEMO_HOURS = 24 * 365

Row = dict[str, Any]


@dataclass
class HerdState:
    herd_id: str = ""
    clock_us: int = 0
    # The latest row of each table, by animal, by variable, or under "" for the herd.
    latest: dict[str, dict[str, Row]] = field(default_factory=dict)

    def update(self, tables: dict[str, pa.Table]) -> None:
        for name in tables.keys() & {"fixes", "activity", "herd", "correlation", "environment"}:
            rows = arrays.in_time_order(tables[name])[-2000:].to_pylist()
            self.latest.setdefault(name, {}).update(
                {row.get("animal_id") or row.get("variable", ""): row for row in rows}
            )


def play_demo(animals: int, seed: int, on_progress: OnProgress) -> Iterator[HerdState]:
    """The state at the end of the history, and then after each minute."""
    scenario = Scenario(
        animals, DEMO_HOURS, seed, fix_interval_s=5, burst_interval_s=STEP_S, measurement_interval_s=3600
    )
    state, engine = HerdState(), None
    for minute, chunk in enumerate(simulate_chunks(scenario, STEP_S), 1):
        ((state.herd_id, observations),) = arrays.by_herd(chunk.observations).items()
        engine = engine or HerdEngine(state.herd_id)
        engine.observe(arrays.stamp(observations, chunk.end_us), played=True)
        history_done = minute / (60 * HISTORY_HOURS)
        if history_done >= 1 or chunk.end_us % HOUR_US == 0:
            state.clock_us = chunk.end_us
            state.update(engine.tick(chunk.end_us).tables())
            if history_done < 1:
                on_progress(f"Playing the farm's first {HISTORY_HOURS} hours", history_done)
            else:
                yield state
