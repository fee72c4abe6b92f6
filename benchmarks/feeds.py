"""Simulated herds at 32 Hz and 1 Hz GPS, as a live feed. A few herds stand for all, under different names."""

import msgspec
import numpy as np
import pyarrow as pa

from herdstream.models.units import SECOND_US
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays, messages
from herdstream.records.observations import TIME

FRAME_S = 3
SIMULATED_ANIMALS = 400


def _herds(herd_size, seconds, start_us):
    """For every 3 s, the observations of each simulated herd."""
    herds = max(1, min(4, SIMULATED_ANIMALS // herd_size))
    scenario = Scenario(herds * herd_size, seconds / 3600, seed=1, herds=herds)
    shift_us = start_us - scenario.start_s * SECOND_US
    for chunk in simulate_chunks(scenario, FRAME_S):
        yield arrays.by_herd(
            {
                kind: table.set_column(2, "time", pa.array(arrays.times_us(table) + shift_us, TIME))
                for kind, table in chunk.observations.items()
                if kind in ("fixes", "samples")
            }
        )


class Frames:
    """Each herd sends its last 3 s every 3 s. The herds' turns are spread evenly over that time."""

    def __init__(self, collars, herd_size, seconds, start_us):
        self.herds = collars // herd_size
        self._steps = [
            [list(map(messages.decode, messages.pack(name, tables, 0))) for name, tables in herds.items()]
            for herds in _herds(herd_size, seconds, start_us)
        ]

    def arriving(self, first_us):
        """The time of arrival, the herd and the message of each frame."""
        for step, simulated in enumerate(self._steps):
            for herd in range(self.herds):
                at_us, name = (
                    first_us + int((step + herd / self.herds) * FRAME_S * SECOND_US),
                    f"simulated-{herd}",
                )
                for frame in simulated[herd % len(simulated)]:
                    yield (
                        at_us,
                        name,
                        messages.encode(msgspec.structs.replace(frame, herd_id=name, received_us=at_us)),
                    )


def collar_messages(collars, herd_size, seconds, start_us):
    """One message for each collar and window, of 96 samples and three fixes: its herd's number, key and JSON."""
    for simulated in _herds(herd_size, seconds, start_us):
        bodies = [_collar_bodies(tables) for tables in simulated.values()]
        for herd in range(collars // herd_size):
            for animal, body in enumerate(bodies[herd % len(bodies)]):
                name = b"simulated-%d-%d" % (herd, animal)
                yield herd, name, body.replace(b"HERD", b"simulated-%d" % herd).replace(b"ANIMAL", name)


def _collar_bodies(tables):
    def by_animal(table, names, decimals):
        order = np.argsort(arrays.single(table["animal_id"]).indices.to_numpy(), kind="stable")
        values = np.column_stack([arrays.times_us(table) / SECOND_US, arrays.numbers(table, *names)])
        return np.split(values[order].round(decimals), len(arrays.single(table["animal_id"]).dictionary))

    axes, ids, bodies = ("acc_x", "acc_y", "acc_z"), {"herd_id": "HERD", "animal_id": "ANIMAL"}, []
    samples, fixes = by_animal(tables["samples"], axes, 3), by_animal(tables["fixes"], ("lon", "lat"), 7)
    for burst, track in zip(samples, fixes, strict=True):
        times_s, *signal = burst.T.tolist()
        rows = [ids | {"time": times_s[0], "rate_hz": 32} | dict(zip(axes, signal, strict=True))]
        rows += [ids | {"time": time_s, "lon": lon, "lat": lat} for time_s, lon, lat in track.tolist()]
        bodies.append(msgspec.json.encode(rows))
    return bodies
