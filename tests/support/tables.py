"""Made-up collars, and comparing results."""

import numpy as np
import pandas as pd
import pyarrow as pa

import herdstream
from herdstream.models.units import END_US
from herdstream.records import arrays
from herdstream.records.reading.files import Reader, ReadOptions
from herdstream.streams.engine.herd import HerdEngine

START = pd.Timestamp("2024-05-01T08:00:00Z")
START_US = START.value // 1000
COMPARED = (
    "fixes",
    "sample_flags",
    "activity",
    "herd",
    "correlation",
    "hourly",
    "herd_hourly",
    "environment",
)


def at(seconds):
    return START + pd.to_timedelta(np.round(np.asarray(seconds, float) * 1e6).astype(np.int64), unit="us")


def wandering(animals, seconds, seed=0, loss=0.0, jitter_s=0.0):
    """Fixes of animals that share part of each random step, in time order."""
    random = np.random.default_rng(seed)
    scale = np.sqrt(np.diff(seconds, prepend=seconds[0]))[:, None, None] * 5e-6
    steps = random.normal(size=(len(seconds), animals, 2)) + random.normal(size=(len(seconds), 1, 2))
    positions = np.cumsum(steps * scale, axis=0) + random.normal(0, 1e-4, (animals, 2)) + (15.0, -22.0)
    frame = pd.DataFrame(
        {
            "animal_id": np.tile([f"a{index}" for index in range(animals)], len(seconds)),
            "time": at(np.repeat(seconds, animals) + random.uniform(0, jitter_s, animals * len(seconds))),
            "lon": positions[..., 0].ravel(),
            "lat": positions[..., 1].ravel(),
        }
    )
    return frame[random.random(len(frame)) >= loss].sort_values("time", kind="stable", ignore_index=True)


def shaking(animal_id, seconds, amplitude_m_s2=2.0, frequency_hz=1.0):
    """A sine along x, with gravity along z."""
    return pd.DataFrame(
        {
            "animal_id": animal_id,
            "time": at(seconds),
            "acc_x": amplitude_m_s2 * np.sin(2 * np.pi * frequency_hz * np.asarray(seconds)),
            "acc_y": 0.5,
            "acc_z": 9.8,
        }
    )


def as_rows(frame):
    return frame.assign(time=frame["time"].map(pd.Timestamp.isoformat)).to_dict("records")


def observations_of(*frames, received_us=END_US):
    chunks = [chunk for frame in frames if len(frame) for chunk in Reader(frame, ReadOptions())]
    kinds = {kind for chunk in chunks for kind in chunk}
    return arrays.stamp(
        {kind: arrays.join([chunk[kind] for chunk in chunks if kind in chunk]) for kind in kinds}, received_us
    )


def frames_of(outputs):
    """The engine's outputs as data frames by table, sorted."""
    parts = {}
    for output in outputs:
        for name, table in output.tables().items():
            parts.setdefault(name, []).append(table)
    return {
        name: tidy(pa.concat_tables(tables, promote_options="default").to_pandas())
        for name, tables in parts.items()
    }


def played(*frames):
    engine = HerdEngine("herd")
    engine.observe(observations_of(*frames), played=True)
    return frames_of([engine.tick(END_US)])


def tidy(frame):
    # Only these columns: `astype` on the frame would split up the hundreds of an hourly table.
    frame = frame.assign(**frame.select_dtypes("category").astype("str"))
    keys = [name for name in ("herd_id", "time", "animal_id", "variable", "flag", "lon") if name in frame]
    return frame.sort_values(keys, ignore_index=True)[sorted(frame.columns)]


def assert_same(found, expected, name=""):
    """Equal, but for the rounding of float32 features."""
    found, expected = tidy(found), tidy(expected)
    if not found.equals(expected):
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4, atol=1e-5, obj=name)


def assert_same_results(data, expected_data, tables=COMPARED):
    for table in tables:
        assert_same(herdstream.export(table, data), herdstream.export(table, expected_data), table)


def deployments(*rows):
    """Site file entries from (device, animal, start_s, end_s)."""
    lines = []
    for device, animal, *span_s in rows:
        lines += ["[[deployments]]", f'device = "{device}"', f'animal = "{animal}"']
        lines += [
            f"{key} = {at([s])[0].isoformat()}"
            for key, s in zip(("start", "end"), span_s, strict=True)
            if s is not None
        ]
    return "\n".join(lines) + "\n"
