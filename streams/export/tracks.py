"""Fixes in the formats of other programs: GeoJSON and Movebank's CSV."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.streams.export.safe_csv import iso_times, write_csv
from herdstream.streams.export.tables import Export

log = logging.getLogger(__name__)

FEATURES_AT_ONCE = 20_000


def write_geojson(fixes: Export, out: BinaryIO) -> None:
    """One FeatureCollection (RFC 7946), a line a fix."""
    out.write(b'{"type":"FeatureCollection","features":[')
    separator = b"\n"
    for part in _noting_planar_fixes(fixes.parts):
        part = part.set_column(part.column_names.index("time"), "time", iso_times(part["time"]))
        for batch in part.to_batches(FEATURES_AT_ONCE):
            if features := [msgspec.json.encode(_feature(fix)) for fix in batch.to_pylist()]:
                out.write(separator + b",\n".join(features))
                separator = b",\n"
    out.write(b"\n]}\n")


def _feature(fix: dict[str, Any]) -> dict[str, Any]:
    """A flagged fix may lie anywhere, even off the globe, so its position is only among its properties."""
    located = not fix["flag"] and fix["lon"] is not None
    point = {"type": "Point", "coordinates": (fix["lon"], fix["lat"])} if located else None
    return {"type": "Feature", "geometry": point, "properties": fix}


def write_movebank(fixes: Export, out: BinaryIO) -> None:
    schema = _events(fixes.schema.empty_table(), 0).schema
    write_csv(Export(schema, _timed_events(_noting_planar_fixes(fixes.parts))), out)


def _timed_events(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    written = timeless = 0
    for part in parts:
        events = _events(part.filter(part["time"].is_valid()), written)
        written += len(events)
        timeless += len(part) - len(events)
        if len(events):
            yield events
    if timeless:
        log.warning("Fixes left out because a Movebank event needs a time: %s.", f"{timeless:,}")


def _events(fixes: pa.Table, events_before: int) -> pa.Table:
    good = pc.equal(fixes["flag"].fill_null(""), "")
    milliseconds = pc.round_temporal(fixes["time"].cast(pa.timestamp("us")), unit="millisecond")
    return pa.table(
        {
            "event-id": events_before + 1 + np.arange(len(fixes)),
            "visible": good,
            "timestamp": milliseconds.cast(pa.timestamp("ms")).cast(pa.string()),
            "location-long": fixes["lon"],
            "location-lat": fixes["lat"],
            # Movebank derives `visible` from this when it imports a file.
            "algorithm-marked-outlier": pc.if_else(good, None, True),
            "comments": fixes["flag"],
            "sensor-type": pa.repeat("gps", len(fixes)),
            "tag-local-identifier": pc.coalesce(fixes["device_id"], fixes["animal_id"]),
            "individual-local-identifier": fixes["animal_id"],
            "study-name": fixes["herd_id"],
        }
    )


def _noting_planar_fixes(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    planar = 0
    for part in parts:
        planar += pc.sum(pc.and_(part["lon"].is_null(), part["x"].is_valid()), min_count=0).as_py()
        yield part
    if planar:
        log.warning(
            "Fixes written with no position, as they have only x and y: %s. Read their files with --crs.",
            f"{planar:,}",
        )
