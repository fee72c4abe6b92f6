"""What a token may read of a table: its herds and, for a veiled viewer, coarse and delayed positions."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from herdstream.models.units import BEGINNING_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records.errors import InputError
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.export.tables import Export, Selection, check_table, selected, with_other_columns
from herdstream.streams.web.grants import Forbidden, Grant

Floats = NDArray[np.float64]
# The shortest degree of latitude, so that no cell is smaller than asked for.
DEGREE_M = 110_574.0


class Shown(NamedTuple):
    # Names, or patterns with *.
    columns: str
    # How far past its time a row's data reach.
    reach_us: int = 0

    def has(self, column: str) -> bool:
        return any(fnmatchcase(column, pattern) for pattern in self.columns.split())


# All that a veiled viewer sees. Nothing here is a length, a speed or a bearing, from which a fine track could
# be rebuilt, nor a paddock or a collar's own column, which can be a position under any name.
VEILED_TABLES = {
    "fixes": Shown("animal_id time lon lat flag herd_id x y device_id species"),
    "activity": Shown("animal_id time activity confidence model herd_id rate_hz note", MINUTE_US),
    "sample_flags": Shown("animal_id time flag herd_id"),
    "readings": Shown(
        "animal_id time battery_v battery_percent temperature_c grazing_min rumination_min herd_id device_id"
    ),
    "herd": Shown("herd_id time animals polarisation elongation tilt directedness step_s"),
    "correlation": Shown(
        "herd_id time model drift drift_low drift_high diffusion diffusion_low diffusion_high "
        "total total_low total_high step_s steps animals regime_change regime_since"
    ),
    "hourly": Shown(
        "animal_id time herd_id model windows path_fixes share_* grazing_share resting_share vedba_m_s2",
        HOUR_US,
    ),
    "herd_hourly": Shown(
        "herd_id time model animals grazing_share resting_share vedba_m_s2 lon lat", HOUR_US
    ),
    "environment": Shown("herd_id time variable estimate low high model measurements skill", HOUR_US),
    "collars": Shown("device_id animal_id herd_id species standing"),
}


def visible(snapshot: Snapshot, table: str, selection: Selection, grant: Grant, now_us: int) -> Export:
    check_table(table)
    if table == "dead_letters" and not grant.is_operator:
        raise Forbidden("dead_letters holds any herd's raw input, so it needs an admin of every herd")
    selection = selection._replace(herds=_herds(snapshot, selection, grant))
    if not grant.is_veiled:
        return with_other_columns(snapshot, table, selection)
    if table not in VEILED_TABLES:
        raise Forbidden(f"this token may read only: {', '.join(VEILED_TABLES)}")
    selection = selection._replace(span=shown_span(table, selection.span, grant, now_us))
    rows = selected(snapshot, table, selection)
    schema = pa.schema(field for field in rows.schema if VEILED_TABLES[table].has(field.name))
    return Export(schema, (shown for part in rows.parts if len(shown := veiled(part, table, grant.coarse_m))))


def check_herds(grant: Grant, herds: Iterable[str]) -> None:
    if not all(map(grant.covers, herds)):
        raise Forbidden(f"this token may use only the herds: {', '.join(grant.herds or ())}")


def _herds(snapshot: Snapshot, selection: Selection, grant: Grant) -> list[str]:
    if grant.herds is not None:
        check_herds(grant, selection.herds)
        return list(selection.herds or grant.herds)
    if unknown := set(selection.herds) - set(snapshot.herds()):
        raise InputError(f"there is no herd {min(unknown)!r}")
    return list(selection.herds)


def shown_span(table: str, span: Span, grant: Grant, now_us: int) -> Span:
    """The part of a span that a token's delay lets through, of a table in VEILED_TABLES."""
    if not grant.delay_s or not VEILED_TABLES[table].has("time"):
        return span
    until_us = now_us - round(grant.delay_s * SECOND_US) - VEILED_TABLES[table].reach_us
    return Span(max(span.start_us, BEGINNING_US), min(span.end_us, until_us))


def veiled(part: pa.Table, table: str, coarse_m: float | None) -> pa.Table:
    """The rows and columns that a veiled viewer sees."""
    if table == "fixes":
        # A flagged fix may be new although its time is old, as after a week rollover.
        part = part.filter(pc.equal(part["flag"].fill_null(""), ""))
    part = part.select([name for name in part.column_names if VEILED_TABLES[table].has(name)])
    return part if coarse_m is None else _snapped(part, coarse_m)


def _snapped(part: pa.Table, coarse_m: float) -> pa.Table:
    def values(name: str) -> Floats:
        return np.asarray(part[name].to_numpy(), np.float64)

    snapped = {
        name: _cell_centres(values(name), coarse_m) for name in ("x", "y") if name in part.column_names
    }
    if "lon" in part.column_names:
        snapped["lon"], snapped["lat"] = snap_to_grid(values("lon"), values("lat"), coarse_m)
    for name, column in snapped.items():
        part = part.set_column(part.column_names.index(name), name, pa.array(column, from_pandas=True))
    return part


def snap_to_grid(lon: Floats, lat: Floats, size_m: float) -> tuple[Floats, Floats]:
    """The centres of cells that are about `size_m` each way. The grid depends on nothing but that size."""
    band_deg = 180 / np.floor(180 * DEGREE_M / size_m)
    centre_lat = _cell_centres(np.minimum(lat + 90, 180 - band_deg / 2), band_deg) - 90
    cells_around = np.maximum(np.floor(360 * DEGREE_M * np.cos(np.radians(centre_lat)) / size_m), 1)
    return _cell_centres((lon + 180) % 360, 360 / cells_around) - 180, centre_lat


def _cell_centres(values: Floats, size: float | Floats) -> Floats:
    return (np.floor(values / size) + 0.5) * size
