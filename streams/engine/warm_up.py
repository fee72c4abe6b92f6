"""Loads or compiles the kernels before a service takes real data."""

import numpy as np
import pyarrow as pa

from herdstream.models.units import DAY_US, END_US, MINUTE_US, SECOND_US
from herdstream.records import arrays
from herdstream.records.observations import SCHEMAS
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.engine.output import Output
from herdstream.streams.live.loading import NO_MODELS

START_US = 20_000 * DAY_US


def warm_up() -> Output:
    """Run made-up collars through a throwaway engine, and return what it gave."""
    random = np.random.default_rng(0)
    observations = {}
    for kind, interval_us, duration_us in (
        ("fixes", 5 * SECOND_US, 15 * MINUTE_US),
        ("samples", 100_000, MINUTE_US),
    ):
        time_us = START_US + np.repeat(np.arange(0, duration_us, interval_us), 3)
        columns = {"animal_id": arrays.texts(np.arange(len(time_us)) % 3, ["a", "b", "c"]), "time": time_us}
        columns["herd_id"] = arrays.same_text("warm-up", len(time_us))
        columns |= {
            name: random.normal(5, 1e-4, len(time_us)) for name in ("lon", "lat", "acc_x", "acc_y", "acc_z")
        }
        absent = pa.nulls(len(time_us))
        observations[kind] = pa.table({name: columns.get(name, absent) for name in SCHEMAS[kind].names}).cast(
            SCHEMAS[kind], safe=False
        )
    engine = HerdEngine("warm-up")
    engine.observe(arrays.stamp(observations, END_US), played=True)
    engine.observe(arrays.stamp({"samples": observations["samples"][-1:]}, END_US), played=True)
    engine.tick(START_US)
    # Samples that are in order take another way than those with a repeat, above.
    engine = HerdEngine("warm-up")
    engine.observe(arrays.stamp(observations, END_US), played=True)
    return engine.tick(END_US, published=NO_MODELS)
