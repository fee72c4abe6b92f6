"""What a published follower draws on the map."""

from typing import Any

import pyarrow as pa
import shapely

from herdstream.models.kernel import Floats
from herdstream.models.units import DAY_US
from herdstream.records import arrays
from herdstream.records.model_kinds import FOLLOWER_KINDS
from herdstream.records.results import RESULTS, result
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.engine.online import latest_part, newest_result_us
from herdstream.streams.live.following import Following, good_fixes
from herdstream.streams.live.loading import Published

# A page waits for this, so the past that is read is bounded in rows too.
MAX_ROWS = 300_000


def herd_layer(snapshot: Snapshot, herd_id: str, kind: str, alone: bool = False) -> dict[str, Any] | None:
    """A GeoJSON FeatureCollection, or None if no such model is in force for the herd.

    A space-use model maps every herd that it was fitted to. With `alone`, only the sites of this one are drawn.
    """
    loaded = (
        Published.of(Registry(snapshot.store)).for_herd(kind, herd_id) if kind in FOLLOWER_KINDS else None
    )
    if loaded is None:
        return None
    newest_us = newest_result_us(snapshot, herd_id)
    if newest_us is not None:
        span = Span(newest_us - max(loaded.model.look_back_us, DAY_US), newest_us + 1)
        if len(good := good_fixes(_latest_rows(snapshot, "fixes", herd_id, span))):
            rows = _latest_rows(snapshot, kind, herd_id, span)
            rows = rows.filter(rows["model"].to_numpy() == loaded.version)
            fixes = Following().as_fixes(herd_id, good)
            layer = loaded.model.layer(fixes, rows)
            if alone and kind == "clusters":
                layer["features"] = _visited(layer["features"], fixes.positions)
            return dict(layer, model=loaded.version)
    return {"type": "FeatureCollection", "features": [], "model": loaded.version}


def _visited(features: list[dict[str, Any]], positions: Floats) -> list[dict[str, Any]]:
    points = shapely.STRtree(shapely.points(positions))
    return [
        each for each in features if len(points.query(shapely.geometry.shape(each["geometry"]), "contains"))
    ]


def _latest_rows(snapshot: Snapshot, table: str, herd_id: str, span: Span) -> pa.Table:
    span = latest_part(span, snapshot.pieces(result(table), herd_id, span), MAX_ROWS)
    return arrays.join([RESULTS[table].schema.empty_table(), *snapshot.results(table, herd_id, span)])
