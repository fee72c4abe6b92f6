"""Results out of the store, a slice at a time."""

import logging
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.units import BEGINNING_US, END_US, microseconds
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.observations import SCHEMAS
from herdstream.records.results import RESULTS
from herdstream.records.storage.collars import collar_table
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot, Span
from herdstream.streams.bulk import read_ahead
from herdstream.streams.export.other_columns import find_other_columns, spread_other_columns

log = logging.getLogger(__name__)

# These are not stored, and are computed from the archive when asked for.
FEATURE_TABLES = ("features", "gps_features")
TABLES = (*RESULTS, "collars", "measurements", *FEATURE_TABLES)


class Selection(NamedTuple):
    """The rows to export. With no herds or no animals named, those of all."""

    herds: Collection[str] = ()
    animals: Collection[str] = ()
    span: Span = ALL_TIME


class Export(NamedTuple):
    """Every part has the schema. The parts are read as they are asked for."""

    schema: pa.Schema
    parts: Iterable[pa.Table]


def span_between(start: datetime | str | None, end: datetime | str | None) -> Span:
    """Either end may be open. Rows with no time lie in no span that has an end."""
    if start is None and end is None:
        return ALL_TIME
    span = Span(
        BEGINNING_US if start is None else _time_us(start, "--start"),
        END_US if end is None else _time_us(end, "--end"),
    )
    if span.start_us >= span.end_us:
        raise InputError(f"--start {start} is not before --end {end}; the end itself is left out")
    return span


def _time_us(given: datetime | str, option: str) -> int:
    try:
        time = datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(
            f"{option}: {given!r} is no time; write it like 2026-05-10 or 2026-05-10T08:00+02:00"
        ) from None
    return microseconds(time)


def check_table(table: str) -> None:
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}. The tables are: {', '.join(TABLES)}")


def exported(snapshot: Snapshot, table: str, selection: Selection) -> Export:
    """For the owner of the data: its errors name every herd."""
    check_table(table)
    herds = snapshot.herds()
    for herd_id in selection.herds:
        if herd_id not in herds:
            raise InputError(
                f"{snapshot.store.address} has no herd {herd_id!r}. It has: {', '.join(herds) or 'none'}"
            )
    rows = with_other_columns(snapshot, table, selection)
    return Export(rows.schema, _naming_absent_animals(rows.parts, table, selection.animals))


def with_other_columns(snapshot: Snapshot, table: str, selection: Selection) -> Export:
    """The selected rows, with a column for each name in the readings' `other`."""
    rows = selected(snapshot, table, selection)
    if table != "readings":
        return rows
    other_columns = find_other_columns(selected(snapshot, table, selection).parts)
    return Export(*spread_other_columns(rows.schema, rows.parts, other_columns))


def selected(snapshot: Snapshot, table: str, selection: Selection) -> Export:
    stored = _stored(snapshot, table, selection)
    for options, column, given in (
        ("--animal", "animal_id", bool(selection.animals)),
        ("--start or --end", "time", selection.span != ALL_TIME),
    ):
        if given and column not in stored.schema.names:
            raise InputError(f"the table {table} has no column {column}, so it takes no {options}")
    schema = pa.schema({field.name: _plain_type(field.type) for field in stored.schema})
    wanted = (_filtered(part, selection) for part in stored.parts)
    return Export(schema, read_ahead(_conformed(part, schema) for part in wanted if len(part)))


def _stored(snapshot: Snapshot, table: str, selection: Selection) -> Export:
    """At least the selected rows, read from as few files as the commits' herds and spans allow."""
    herds = sorted(set(selection.herds))
    if table == "collars":
        collars = collar_table(snapshot)
        return Export(collars.schema, [collars])
    if table in FEATURE_TABLES:
        return _features(snapshot, table, herds or snapshot.herds(), selection.span)
    each_herd: list[str | None] = [*herds] or [None]
    if table == "measurements":
        slices = (each for herd in each_herd for each in snapshot.observations({table: selection.span}, herd))
        return Export(SCHEMAS[table], (arrays.in_time_order(rows[table]) for _, rows in slices))
    return Export(
        pa.unify_schemas([snapshot.schema(table, herd) for herd in each_herd]),
        (part for herd in each_herd for part in snapshot.results(table, herd, selection.span)),
    )


def _features(snapshot: Snapshot, table: str, herds: list[str], span: Span) -> Export:
    # The engine takes half a second to import, which other exports need not pay.
    from herdstream.models.activity_features import FEATURE_NAMES
    from herdstream.streams.engine.output import GPS_FEATURE_NAMES
    from herdstream.streams.history.replay import replay

    names = FEATURE_NAMES if table == "features" else GPS_FEATURE_NAMES
    schema = pa.schema([*RESULTS["hourly"].schema][:3] + [pa.field(name, pa.float32()) for name in names])
    outputs = (output for herd in herds for output in replay(snapshot, herd, span, with_features=True))
    return Export(schema, (rows for output in outputs if (rows := output.feature_table(table))))


def _filtered(part: pa.Table, selection: Selection) -> pa.Table:
    for column, names in (("herd_id", selection.herds), ("animal_id", selection.animals)):
        if names:
            part = part.filter(pc.is_in(part[column], pa.array(names, pa.string())))
    if selection.span != ALL_TIME and len(part):
        part = arrays.within(part, *selection.span)
    return part


def _plain_type(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(stored):
        return pa.string()
    # Only a number that was never defined is stored with no type.
    return pa.float64() if pa.types.is_null(stored) else stored


def _conformed(part: pa.Table, schema: pa.Schema) -> pa.Table:
    present = set(part.column_names)
    columns = [
        part[field.name] if field.name in present else pa.nulls(len(part), field.type) for field in schema
    ]
    return pa.table(columns, schema.names).cast(schema)


def _naming_absent_animals(
    parts: Iterable[pa.Table], table: str, animals: Collection[str]
) -> Iterator[pa.Table]:
    absent = set(animals)
    for part in parts:
        if absent:
            absent -= set(part["animal_id"].unique().to_pylist())
        yield part
    if absent:
        log.warning("No rows of %s were found for %s.", table, ", ".join(map(repr, sorted(absent))))
