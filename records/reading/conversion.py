"""Named columns into observations. Every source of rows goes through here, so all mean the same."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.records.arrays import same_text
from herdstream.records.errors import InputError
from herdstream.records.observations import (
    DEFAULT_HERD,
    NO_HERD,
    OPTIONAL_COLUMNS,
    READING_COLUMNS,
    SCHEMAS,
    TEXT,
    Observations,
)
from herdstream.records.reading.cells import (
    Faults,
    Mask,
    blank_out,
    drop_unused,
    first_label,
    parse_labels,
    present,
    refuse_shortened_ids,
)
from herdstream.records.reading.columns import AXES, BURST_COLUMNS, EXPECTED, LABELS, without_unit
from herdstream.records.reading.eobs_bursts import spread_bursts
from herdstream.records.reading.options import ReadOptions
from herdstream.records.reading.other_columns import gather_others
from herdstream.records.reading.quantities import QuantityParser
from herdstream.records.reading.times import Columns, TimeHabits, TimeParser

if TYPE_CHECKING:
    from pyproj import Transformer

# A row is of each kind for which it fills one of these.
_KINDS = {
    "fixes": ("lon", "lat", "x", "y"),
    "samples": (*AXES, "burst"),
    "measurements": ("variable", "value"),
}


class Converter:
    """Converts the blocks of one table in order.

    With `rescan`, which gives the table's blocks afresh, the rows are a file's: one with no time is kept,
    and with `keep_blank_rows` so is an empty observation where there is just one kind. Without it each row
    stands alone and must be whole.
    """

    def __init__(
        self,
        options: ReadOptions,
        rescan: Callable[[], Iterable[Columns]] | None = None,
        default_animal: str | None = None,
        decimal_comma: bool = False,
        time_habits: TimeHabits | None = None,
        keep_blank_rows: bool = True,
    ) -> None:
        self.filled_rows = self._rows_of_bare_devices = 0
        self.times = TimeParser(options, rescan, time_habits or TimeHabits())
        self._keep_blank_rows = keep_blank_rows and rescan is not None
        self._quantities = QuantityParser(options.acceleration_scale(), rescan is not None, decimal_comma)
        self._options = options
        self._is_file = rescan is not None
        self._default_animal = default_animal
        self._to_lon_lat = None if options.crs is None else _transformer(options.crs)

    @property
    def notes(self) -> list[str]:
        notes = [*self.times.notes.values(), *self._quantities.notes.values()]
        if 0 < self._rows_of_bare_devices < self.filled_rows:
            notes.append(
                f"Rows with a device and no animal, kept under the device's id: {self._rows_of_bare_devices:,}. "
                "If no animal wore it then, remove them or list the deployments in a site file."
            )
        return notes

    def convert(self, columns: Columns, others: Columns | None = None) -> tuple[Observations, Faults]:
        """The observations of the rows that can be used, and what is wrong with any row.

        `columns` are under the names of `columns.SYNONYMS`; a source may add `doubt` and `two_axes`.
        `others` are the table's other columns, of any type, which are kept as readings.
        """
        faults = Faults()
        values = self._parse(columns, others or {}, faults)
        rows = len(values["time"])
        filled = _drop_empty_rows(columns, values, faults) if self._is_file else np.ones(rows, bool)
        self.filled_rows += int(np.count_nonzero(filled))
        kinds = self._sort_rows(values, filled)
        nowhere = np.zeros(rows, bool)
        of_animal = kinds.get("fixes", nowhere) | kinds.get("samples", nowhere) | kinds["readings"]
        measured = kinds.get("measurements", nowhere)
        empty = filled & ~(of_animal | measured)
        for fault in faults:
            if fault.column == BURST_COLUMNS[0]:
                empty[fault.rows] = False
        faults.add(empty, f"the row holds no observation ({EXPECTED})", fatal=False)
        for column, needed in (("animal_id", of_animal), ("variable", measured)):
            blank = needed & ~_any_present(values, [column])
            faults.add(blank, f"the row has no {column}; fill it in or remove the row", column)

        usable = np.ones(rows, bool)
        for fault in faults:
            if fault.fatal or not self._is_file:
                usable[fault.rows] = False
        self._settle_positions(values)
        observations = {}
        for kind, of_kind in kinds.items():
            if (keep := of_kind & usable).any():
                own = {"herd_id": self._choose_herds(kind, values)}
                if kind == "samples" and "doubt" in values:  # In a row that is both, it is about the fix.
                    own["doubt"] = blank_out(values["doubt"], kinds.get("fixes", nowhere))
                observations[kind] = _select(values | own, kind, keep)
                if kind == "samples" and "burst" in values:
                    observations[kind] = spread_bursts(observations[kind], values["burst"].filter(keep))
        return observations, faults

    def _parse(self, columns: Columns, others: Columns, faults: Faults) -> dict[str, pa.Array]:
        values = {"time": self.times.parse(columns, faults)}
        rows = len(values["time"])
        numbers, unread = self._quantities.parse(columns, faults)
        values |= numbers
        values |= {name: parse_labels(name, columns[name], faults) for name in LABELS if name in columns}
        if "doubt" in columns:
            values["doubt"] = columns["doubt"]
        if self._is_file:
            self._check_ids(values, faults)
        if "device_id" in values:
            values["device_id"] = _upper_case_euis(values["device_id"])
        for name, choices, default in (
            ("animal_id", ("animal_id", "device_id"), self._default_animal),
            ("species", ("species",), self._options.species),
        ):
            last = same_text(default, rows) if default else None
            if (labels := first_label(*map(values.get, choices), last)) is not None:
                values[name] = labels
        if (other := gather_others({**unread, **others}, rows)) is not None:
            values["other"] = other
        return values

    def _check_ids(self, values: Columns, faults: Faults) -> None:
        for name in sorted(values.keys() & {"animal_id", "device_id"}):
            refuse_shortened_ids(name, values[name], faults)
        if values.keys() >= {"animal_id", "device_id"} and values["animal_id"].null_count:
            self._rows_of_bare_devices += int(
                (present(values["device_id"]) & ~present(values["animal_id"])).sum()
            )

    def _sort_rows(self, values: Columns, filled: Mask) -> dict[str, Mask]:
        """The rows of each kind."""
        kinds = {
            kind: _any_present(values, names) for kind, names in _KINDS.items() if values.keys() & set(names)
        }
        reported = _any_present(values, READING_COLUMNS)
        if self._keep_blank_rows and len(kinds) == 1:
            kinds = {kind: rows | (filled & ~reported) for kind, rows in kinds.items()}
        if "fixes" in kinds:
            kinds["fixes"] |= _any_present(values, ["doubt"]) & ~kinds.get("samples", np.zeros_like(filled))
        readings = filled & (reported | _any_present(values, ["other"]))
        if readings.any():
            if not self._is_file:
                # Else a row whose every name is misspelt would be taken.
                readings &= np.logical_or.reduce([reported, *kinds.values()])
            readings &= _any_present(values, ["animal_id"]) | (reported & ~_any_present(values, ["variable"]))
        return kinds | {"readings": readings}

    def _settle_positions(self, values: dict[str, pa.Array]) -> None:
        """Leave each row with lon and lat or with x and y, never both."""
        if not values.keys() & {"x", "y"}:
            return
        geographic = _any_present(values, ("lon", "lat"))
        absent = pa.nulls(len(geographic), pa.float64())
        x, y = (blank_out(values.pop(name, absent), geographic).cast(pa.float64()) for name in ("x", "y"))
        if self._to_lon_lat is None:
            values |= {"x": x, "y": y}
            return
        whole = present(x) & present(y)
        degrees = self._to_lon_lat.transform(*(axis.to_numpy(zero_copy_only=False) for axis in (x, y)))
        for name, converted in zip(("lon", "lat"), degrees, strict=True):
            values[name] = pc.coalesce(values.get(name, absent), pa.array(converted, mask=~whole))

    def _choose_herds(self, kind: str, values: dict[str, pa.Array]) -> pa.DictionaryArray:
        rows = len(values["time"])
        named = [
            values.get("herd_id"),
            same_text(self._options.herd, rows) if self._options.herd else None,
        ]
        default = same_text(DEFAULT_HERD, rows)
        if kind == "measurements":
            in_paddock = _map_labels(values["paddock"], lambda _: NO_HERD) if "paddock" in values else None
            return first_label(*named, in_paddock, default)
        return first_label(*named, values.get("species"), default)


def _drop_empty_rows(columns: Columns, values: Columns, faults: Faults) -> Mask:
    """Which rows hold anything. Nothing is wrong with the others."""
    filled = _any_present(values, columns.keys() | {"time", "burst", *map(without_unit, columns)})
    for fault in faults:
        if fault.cells is not None:
            filled[fault.rows] = True
    faults[:] = [replace(fault, rows=rows) for fault in faults if len(rows := fault.rows[filled[fault.rows]])]
    return filled


def _any_present(values: Columns, names: Iterable[str]) -> Mask:
    found = np.zeros(len(values["time"]), bool)
    for name in values.keys() & set(names):
        found |= present(values[name])
    return found


def _map_labels(labels: pa.DictionaryArray, rename: Callable[[str], str | None]) -> pa.DictionaryArray:
    names = pa.array(map(rename, labels.dictionary.to_pylist()), pa.string())
    return names.dictionary_encode().take(labels.indices)


def _upper_case_euis(devices: pa.DictionaryArray) -> pa.DictionaryArray:
    """LoRaWAN networks write one device's EUI in either case."""
    names = devices.dictionary
    is_eui = pc.match_substring_regex(names, "^[0-9a-fA-F]{16}$")
    settled = pc.if_else(is_eui, pc.ascii_upper(names), names)
    return devices if settled.equals(names) else settled.dictionary_encode().take(devices.indices)


def _select(values: Columns, kind: str, keep: Mask) -> pa.Table:
    optional = [
        (name, of_type)
        for name, of_type in OPTIONAL_COLUMNS[kind].items()
        if name in values and (present(values[name]) & keep).any()
    ]
    schema = pa.schema([*SCHEMAS[kind], *optional]) if optional else SCHEMAS[kind]
    rows = int(np.count_nonzero(keep))
    selection = None if rows == len(keep) else pa.array(keep)
    arrays = []
    for field in schema:
        if field.name not in values:
            arrays.append(pa.nulls(rows, field.type))
            continue
        array = values[field.name] if selection is None else values[field.name].filter(selection)
        arrays.append(drop_unused(array) if field.type == TEXT else array.cast(field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


@lru_cache(maxsize=8)
def _transformer(crs: str) -> "Transformer":
    import pyproj

    try:
        return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"--crs: {crs!r} is no known coordinate system; use a code like EPSG:32633"
        ) from None
