"""Acceleration bursts as e-obs tags store them: one cell of counts, with the axes interleaved."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from herdstream.models.units import SECOND_US
from herdstream.records.observations import TIME
from herdstream.records.reading.acceleration_units import G_M_S2, Scale
from herdstream.records.reading.cells import (
    Faults,
    Mask,
    as_array,
    blank_out,
    matches,
    parse_numbers,
    present,
    tidy,
)
from herdstream.records.reading.columns import AXES, BURST_COLUMNS

_ZERO_COUNT = 2048
# Each generation's last tag number, and the g in one of its counts. Tags of the first may be set to 0.0027.
_LAST_TAGS = (2241, 4117)
_G_PER_COUNT = (0.001, 0.0022, 1 / 512)
_RATES_HZ = (0.01, 10_000)
_COUNT = r"-?\d{1,9}(\.\d{1,20})?"


def parse_bursts(
    columns: Mapping[str, pa.Array], declared: Scale | None, faults: Faults, notes: dict[str, str]
) -> pa.ListArray:
    """Each row's samples in m/s², with their times after the row's. Null where it has no sound burst."""
    text, axes, rates = (tidy(columns[name]) for name in BURST_COLUMNS)
    axes = pc.ascii_upper(axes)
    rate_hz = parse_numbers("burst_hz", rates, False, Faults()).to_numpy(zero_copy_only=False)
    words = pc.ascii_split_whitespace(text)
    count = pc.list_value_length(words).fill_null(0).to_numpy()
    width = np.maximum(pc.binary_length(axes).fill_null(0).to_numpy(), 1)
    places = np.array([pc.find_substring(axes, axis).fill_null(-1).to_numpy() for axis in "XYZ"])

    sound = present(text)
    for holds, problem, cells in (
        (matches(text, rf"^{_COUNT}([ \t]+{_COUNT})*$"), "is no burst of counts with spaces between", text),
        ((width >= 2) & ((places >= 0).sum(axis=0) == width), "is not two or three of the axes XYZ", axes),
        ((rate_hz >= _RATES_HZ[0]) & (rate_hz <= _RATES_HZ[1]), "is no sampling rate in Hz", rates),
        (count % width == 0, "does not hold as many counts for each axis", text),
    ):
        faults.add(sound & ~holds, problem, BURST_COLUMNS[0], cells, fatal=False)
        sound &= holds

    counts = blank_out(words, ~sound).flatten().cast(pa.float64()).to_numpy()
    count = count * sound
    samples = count // width
    ends = np.cumsum(samples)
    row = np.repeat(np.arange(len(text)), samples)
    step = np.arange(len(row)) - (ends - samples)[row]
    first = (np.cumsum(count) - count)[row] + step * width[row]
    if declared:
        values = (counts - declared.zero) * declared.factor
    else:
        slope_g = _choose_slopes(columns.get("device_id"), sound, notes)
        values = (counts - _ZERO_COUNT) * np.repeat(slope_g, count) * G_M_S2
    fields = {
        axis: np.where(place[row] < 0, 0, values[first + place[row]]).astype(np.float32)
        for axis, place in zip(AXES, places, strict=True)
    }
    fields["two_axes"] = width[row] == 2
    fields["after_us"] = np.rint(step * SECOND_US / rate_hz[row]).astype(np.int64)
    return pa.ListArray.from_arrays(
        np.concatenate([[0], ends]).astype(np.int32),
        pa.StructArray.from_arrays(list(fields.values()), list(fields)),
        mask=pa.array(~sound),
    )


def spread_bursts(rows: pa.Table, bursts: pa.ListArray) -> pa.Table:
    """A table of samples, from one with a row for each burst."""
    table = rows.take(pc.list_parent_indices(bursts))
    samples = bursts.flatten()
    time_us = pc.add(as_array(table["time"]).view(pa.int64()), samples.field("after_us"))
    for name, cells in {"time": time_us.view(TIME), **{axis: samples.field(axis) for axis in AXES}}.items():
        table = table.set_column(table.column_names.index(name), name, cells)
    two_axes = samples.field("two_axes")
    return table.append_column("two_axes", two_axes) if two_axes.true_count else table


def _choose_slopes(devices: pa.Array | None, used: Mask, notes: dict[str, str]) -> NDArray[np.float64]:
    tags = np.full(len(used), np.nan)
    if devices is not None:
        text = tidy(devices)
        tags = blank_out(text, ~matches(text, r"^\d{1,9}$")).cast(pa.float64()).to_numpy(zero_copy_only=False)
    if (used & np.isnan(tags)).any():
        notes["no tag number"] = (
            "Bursts with no tag number were read at 512 counts per g, as from e-obs tags above 4117; for "
            f"others, give --counts-per-g with --zero-count {_ZERO_COUNT}."
        )
    if (used & (tags <= _LAST_TAGS[0])).any():
        notes["old tags"] = (
            "Bursts of e-obs tags up to 2241 were read at high sensitivity, 1000 counts per g; for low "
            f"sensitivity, give --counts-per-g 370 --zero-count {_ZERO_COUNT}."
        )
    return np.array(_G_PER_COUNT)[np.searchsorted(_LAST_TAGS, tags)]
