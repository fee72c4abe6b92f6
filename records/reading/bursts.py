"""Acceleration bursts: rows whose axes are lists of samples, taken at a steady rate from the row's time."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.units import SECOND_US
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import TIME
from herdstream.records.reading.acceleration_units import Scale, choose_scale
from herdstream.records.reading.columns import AXES, IN_UNITS, Vocabulary, with_own_names

MAX_BURST_SAMPLES = 100_000
MIN_RATE_HZ, MAX_RATE_HZ = 0.01, 10_000

SETTINGS = Vocabulary(
    with_own_names(
        {
            "rate_hz": ("sample_rate_hz", "sample_rate", "sampling_rate"),
            "acc_unit": (),
            "counts_per_g": (),
            "zero_count": (),
        }
    )
)


class _Settings(msgspec.Struct):
    rate_hz: Annotated[float, msgspec.Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)] | None = None
    acc_unit: str | None = None
    counts_per_g: float | None = None
    zero_count: float | None = None


class Burst(NamedTuple):
    rate_hz: float
    # A row for each of the three axes. One that the sensor lacks is 0, and a missing sample is NaN.
    acceleration_m_s2: NDArray[np.float32]
    axes: tuple[str, ...]


def read_burst(axes: Mapping[str, Any], settings: Mapping[str, Any], default_scale: Scale) -> Burst:
    """`axes` and `settings` are by column name. A number in place of a list is one sample."""
    stated = _convert(settings, _Settings, "")
    scale = choose_scale(stated.acc_unit, stated.counts_per_g, stated.zero_count, str) or default_scale
    lists = {
        name: cell if type(cell) is list else [cell] for name, cell in axes.items() if cell not in (None, [])
    }
    if len(lists) < 2:
        raise InputError("acceleration needs at least two of acc_x, acc_y and acc_z")
    samples, *differing = set(map(len, lists.values()))
    if differing:
        lengths = ", ".join(f"{name} has {len(cells):,}" for name, cells in lists.items())
        raise InputError(f"the axes must have the same number of samples, but {lengths}")
    if samples > MAX_BURST_SAMPLES:
        raise InputError(f"the burst has more than {MAX_BURST_SAMPLES:,} samples: send it in parts")
    if samples > 1 and stated.rate_hz is None:
        raise InputError("a burst needs rate_hz, its samples a second")
    acceleration_m_s2 = np.zeros((3, samples), np.float32)
    filled = []
    for name, cells in lists.items():
        axis, own_scale = IN_UNITS.get(name, (name, scale))
        values = np.array(_convert(cells, list[float | None], f"{name}: "), float)
        with np.errstate(over="ignore", invalid="ignore"):
            acceleration_m_s2[AXES.index(axis)] = (values - own_scale.zero) * own_scale.factor
        filled.append(axis)
    return Burst(stated.rate_hz or 1.0, acceleration_m_s2, tuple(filled))


def _convert(value: Any, kind: Any, prefix: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{prefix}{error}") from None


def expand_bursts(firsts: pa.Table, bursts: Sequence[Burst]) -> pa.Table:
    """Every sample, given a table of samples with one row for each burst at its first instant."""
    counts = np.array([burst.acceleration_m_s2.shape[1] for burst in bursts])
    of_burst = np.repeat(np.arange(len(bursts)), counts)
    number = np.arange(len(of_burst)) - (np.cumsum(counts) - counts)[of_burst]
    step_us = SECOND_US / np.array([burst.rate_hz for burst in bursts])
    time_us = arrays.times_us(firsts)[of_burst] + np.rint(number * step_us[of_burst]).astype(np.int64)
    acceleration_m_s2 = np.concatenate([burst.acceleration_m_s2 for burst in bursts], axis=1)
    own = {"time": pa.array(time_us, TIME)} | {
        axis: pa.array(values, from_pandas=True) for axis, values in zip(AXES, acceleration_m_s2, strict=True)
    }
    columns = [own[name] if name in own else firsts[name].take(of_burst) for name in firsts.column_names]
    return pa.Table.from_arrays(columns, schema=firsts.schema)
