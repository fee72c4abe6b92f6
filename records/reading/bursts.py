"""Acceleration bursts: rows whose axes are lists of samples, taken at a steady rate from the row's time."""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.units import SECOND_US
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import TIME
from herdstream.records.reading.acceleration_units import M_S2, Scale, choose_scale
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


_SAMPLES = list[float | None]


class _Settings(msgspec.Struct):
    rate_hz: Annotated[float, msgspec.Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)] | None = None
    acc_unit: str | None = None
    counts_per_g: float | None = None
    zero_count: float | None = None


class Burst(NamedTuple):
    rate_hz: float
    samples: int
    # For each axis that the sensor has, its samples as float64, with NaN for a missing one, and their scale.
    axes: dict[str, tuple[bytes, Scale]]


def read_burst(axes: Mapping[str, Any], settings: Mapping[str, Any], default_scale: Scale) -> Burst:
    """`axes` and `settings` are by column name. A number in place of a list is one sample."""
    try:
        rate_hz, scale = _read_settings(tuple(settings.items()), *map(type, settings.values()))
    except TypeError:  # A list or an object cannot be looked up, and is refused.
        rate_hz, scale = _read_settings.__wrapped__(tuple(settings.items()))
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
    if samples > 1 and rate_hz is None:
        raise InputError("a burst needs rate_hz, its samples a second")
    filled = {}
    for name, cells in lists.items():
        axis, own_scale = IN_UNITS.get(name) or (name, scale or default_scale)
        filled[axis] = _as_doubles(_convert(cells, _SAMPLES, f"{name}: ")), own_scale
    return Burst(rate_hz or 1.0, samples, filled)


@lru_cache(maxsize=64)
def _read_settings(settings: tuple[tuple[str, Any], ...], *_: type) -> tuple[float | None, Scale | None]:
    """The values' types are part of the cache's key, since `true` equals 1."""
    stated = _convert(dict(settings), _Settings, "")
    return stated.rate_hz, choose_scale(stated.acc_unit, stated.counts_per_g, stated.zero_count, str)


def _as_doubles(samples: list[float | None]) -> bytes:
    try:
        return struct.pack(f"{len(samples)}d", *samples)
    except struct.error:  # NumPy is several times slower, but reads None.
        return np.array(samples, float).tobytes()


def _convert(value: Any, kind: Any, prefix: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{prefix}{error}") from None


def expand_bursts(firsts: pa.Table, bursts: Sequence[Burst]) -> pa.Table:
    """Every sample, given a table of samples with one row for each burst at its first instant."""
    counts = np.array([burst.samples for burst in bursts])
    of_burst = np.repeat(np.arange(len(bursts)), counts)
    number = np.arange(len(of_burst)) - np.repeat(np.cumsum(counts) - counts, counts)
    step_us = np.repeat(SECOND_US / np.array([burst.rate_hz for burst in bursts]), counts)
    time_us = np.repeat(arrays.times_us(firsts), counts) + np.rint(number * step_us).astype(np.int64)
    own = {"time": pa.array(time_us, TIME)} | {
        axis: pa.array(_acceleration_m_s2(bursts, axis, counts), from_pandas=True) for axis in AXES
    }
    columns = [own[name] if name in own else firsts[name].take(of_burst) for name in firsts.column_names]
    return pa.Table.from_arrays(columns, schema=firsts.schema)


def _acceleration_m_s2(bursts: Sequence[Burst], axis: str, counts: NDArray[np.int64]) -> NDArray[np.float32]:
    """An axis that a sensor lacks is 0."""
    parts, scales = zip(
        *(each.axes.get(axis) or (bytes(8 * each.samples), M_S2) for each in bursts), strict=True
    )
    values = np.frombuffer(b"".join(parts))
    with np.errstate(over="ignore", invalid="ignore"):
        if any(scale is not M_S2 for scale in scales):
            zero, factor = np.repeat([(scale.zero, scale.factor) for scale in scales], counts, axis=0).T
            values = (values - zero) * factor
        return values.astype(np.float32)
