"""JSON rows: those of a plain table, bursts and uplinks, mixed freely. Each row stands or falls alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import Observations
from herdstream.records.reading.acceleration_units import M_S2
from herdstream.records.reading.bursts import SETTINGS, read_burst
from herdstream.records.reading.columns import (
    AXES,
    MAX_COLUMNS,
    READING_SYNONYMS,
    match_columns,
    without_unit,
)
from herdstream.records.reading.conversion import Converter
from herdstream.records.reading.json_blocks import Block, Layout
from herdstream.records.reading.json_text import (
    MAX_ROW_BYTES,
    TooLarge,
    check_nesting,
    check_row_size,
    decode_row,
    split_request,
)
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.other_columns import name_others
from herdstream.records.site.devices import DeviceIndex
from herdstream.records.uplinks.fields import Row, uplink_rows
from herdstream.records.uplinks.networks import ENVELOPE_KEYS, NETWORKS, find_event, open_event

MAX_REJECTED_BYTES = MAX_ROW_BYTES
MAX_DISTINCT_KEYS = 10_000
MAX_TABLE_BYTES = 256 * 2**20
_SHAPES_KEPT = 256
_NETWORK_NAMES = " or ".join(sorted(each.NAME for each in NETWORKS.values()))


@dataclass(frozen=True)
class Rejection:
    row: int  # Its index in the list, from 0.
    reason: str
    text: str  # The row as sent, cut to MAX_REJECTED_BYTES.


class _Shape(NamedTuple):
    """What a row's keys say about it."""

    layout: Layout
    # The keys of its axes and of the settings of a burst, by our names for them.
    axes: dict[str, str]
    settings: dict[str, str]
    # As a burst, it holds a number for each axis under a key that no JSON has.
    burst_layout: Layout


def read_rows(
    body: bytes, options: ReadOptions, *, only_uplinks: bool = False
) -> tuple[Observations, list[Rejection]]:
    """The observations of one request's good rows, and its other rows with their reasons."""
    return read_texts(split_request(body), options, only_uplinks=only_uplinks, max_bytes=MAX_TABLE_BYTES)


def read_messages(
    bodies: Sequence[bytes], options: ReadOptions
) -> tuple[Observations, list[Rejection], list[tuple[str, bytes]]]:
    """As `read_rows` for many bodies at once. Also gives those that are not rows at all, with the reason."""
    texts: list[msgspec.Raw] = []
    numbers: list[int] = []
    unreadable = []
    for body in bodies:
        try:
            rows = split_request(body)
        except InputError as error:
            unreadable.append((str(error), body))
        else:
            texts += rows
            numbers += range(len(rows))
    observations, rejections = read_texts(texts, options, max_bytes=MAX_TABLE_BYTES)
    return observations, [replace(each, row=numbers[each.row]) for each in rejections], unreadable


def read_texts(
    texts: Sequence[msgspec.Raw],
    options: ReadOptions,
    *,
    only_uplinks: bool = False,
    max_bytes: int | None = None,
) -> tuple[Observations, list[Rejection]]:
    """`max_bytes` limits the size of the observations."""
    reader = _RowReader(options, only_uplinks, max_bytes)
    for origin, text in enumerate(texts):
        try:
            reader.take(origin, text)
        except TooLarge:
            raise
        except InputError as error:
            reader.reasons[origin] = str(error)
    return reader.finish(), [
        Rejection(at, reason, bytes(texts[at])[:MAX_REJECTED_BYTES].decode(errors="replace"))
        for at, reason in sorted(reader.reasons.items())
    ]


class _RowReader:
    def __init__(self, options: ReadOptions, only_uplinks: bool, max_bytes: int | None) -> None:
        self.reasons: dict[int, str] = {}
        self._options, self._only_uplinks, self._max_bytes = options, only_uplinks, max_bytes
        self._scale = options.acceleration_scale() or M_S2
        self._shapes: dict[tuple[str, ...], _Shape] = {}
        self._uplink_layouts: dict[tuple[Any, ...], Layout] = {}
        self._other_names: set[str] = set()
        self._tables: defaultdict[str, list[pa.Table]] = defaultdict(list)
        self._table_bytes = 0
        self._plain = Block(Converter(options), self.reasons)
        self._bursts = Block(Converter(options), self.reasons)
        # Devices keep GPS or network time, wherever the site is.
        of_uplinks = replace(options, time_format=None, timezone=options.timezone or "UTC")
        self._uplinks = Block(Converter(of_uplinks), self.reasons)
        # Unlike a plain row, an uplink whose fields are all unknown is kept, as such a row of a file is.
        self._unknown_uplinks = Block(Converter(of_uplinks, rescan=tuple), self.reasons)

    @cached_property
    def _devices(self) -> DeviceIndex:
        return DeviceIndex(self._options.site.devices)

    def take(self, origin: int, text: msgspec.Raw) -> None:
        row, size_bytes = decode_row(text), len(text)
        if not ENVELOPE_KEYS.isdisjoint(row) and (event := find_event(row)):
            check_row_size(size_bytes)
            if uplink := open_event(*event):
                device = self._devices.find(uplink.device_id, uplink.profiles)
                self._take_uplink(origin, uplink_rows(uplink, device), size_bytes)
            return
        if self._only_uplinks:
            raise InputError(f"the row is no event of {_NETWORK_NAMES}")
        shape = self._shapes.get(keys := tuple(row)) or self._learn_shape(keys)
        if shape.axes and _is_burst(row, shape):
            self._take_burst(origin, row, shape, size_bytes)
            return
        check_row_size(size_bytes)
        if self._plain.add(origin, shape.layout, row, size_bytes):
            self._convert(self._plain)

    def _take_burst(self, origin: int, row: dict[Any, Any], shape: _Shape, size_bytes: int) -> None:
        axes = {name: row.pop(key) for name, key in shape.axes.items()}
        burst = read_burst(axes, {name: row.pop(key) for name, key in shape.settings.items()}, self._scale)
        if size_bytes > MAX_ROW_BYTES:
            check_nesting(row)
            check_row_size(len(msgspec.json.encode(row)))
        row |= {(axis,): 0.0 if axis in burst.axes else None for axis in AXES}
        if self._bursts.add(origin, shape.burst_layout, row, size_bytes, burst):
            self._convert(self._bursts)

    def _take_uplink(self, origin: int, rows: list[Row], size_bytes: int) -> None:
        for row in rows:
            if (layout := self._uplink_layouts.get(keys := tuple(row))) is None:
                layout = Layout(
                    {key: key for key in keys if isinstance(key, str)},
                    {".".join(key): key for key in keys if isinstance(key, tuple)},
                )
                self._remember(self._uplink_layouts, keys, layout, layout)
            is_known = "lat" in row or not READING_SYNONYMS.keys().isdisjoint(row)
            block = self._uplinks if is_known else self._unknown_uplinks
            if block.add(origin, layout, row, size_bytes // len(rows)):
                self._convert(block)

    def _learn_shape(self, keys: tuple[str, ...]) -> _Shape:
        if len(keys) > MAX_COLUMNS:
            raise InputError(f"the row has more than {MAX_COLUMNS:,} keys")
        positions = match_columns(keys)
        if "time" not in positions and "date" in positions:
            positions["time"] = positions.pop("date")
        columns = {name: keys[at] for name, at in positions.items()}
        others = {name: keys[at] for name, at in name_others(keys, positions).items()}
        axes = {name: key for name, key in columns.items() if without_unit(name) in AXES}
        settings = {name: keys[at] for name, at in SETTINGS.match(keys).items()} if axes else {}
        burst_layout = Layout(
            {name: key for name, key in columns.items() if name not in axes}
            | {axis: (axis,) for axis in AXES},
            {name: key for name, key in others.items() if key not in settings.values()},
        )
        shape = _Shape(Layout(columns, others), axes, settings, burst_layout)
        self._remember(self._shapes, keys, shape, shape.layout)
        return shape

    def _remember(self, known: dict[Any, Any], keys: tuple[Any, ...], meaning: Any, layout: Layout) -> None:
        self._other_names.update(layout.others)
        if len(self._other_names) > MAX_DISTINCT_KEYS:
            raise TooLarge(MAX_DISTINCT_KEYS, "different keys")
        if len(known) >= _SHAPES_KEPT:
            known.clear()
        known[keys] = meaning

    def _convert(self, block: Block) -> None:
        for kind, table in block.convert().items():
            if table["time"].null_count:
                table = table.filter(table["time"].is_valid())
            if len(table):
                self._tables[kind].append(table)
                self._table_bytes += table.get_total_buffer_size()
        if self._max_bytes is not None and self._table_bytes > self._max_bytes:
            raise TooLarge(self._max_bytes, "bytes once it is read")

    def finish(self) -> Observations:
        for block in (self._plain, self._bursts, self._uplinks, self._unknown_uplinks):
            self._convert(block)
        return {kind: arrays.join(self._tables.pop(kind)) for kind in list(self._tables)}


def _is_burst(row: dict[str, Any], shape: _Shape) -> bool:
    """A single sample that states its unit is read as a burst too."""
    cell_types = {type(row[key]) for key in shape.axes.values()}
    return list in cell_types or bool(shape.settings and cell_types != {type(None)})
