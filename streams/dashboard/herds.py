"""A herd's page: its activity budget, group measures, correlation and pasture."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.kernel import Ints
from herdstream.models.units import HOUR_US, SECOND_US, as_time
from herdstream.records import arrays
from herdstream.records.results import INDEX_COLUMNS, MEASURE_COLUMNS
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.animals import MOST_PERIODS, page_span
from herdstream.streams.dashboard.hour_grid import (
    HourGrid,
    mean_of,
    period_for,
    period_means,
    whole_periods,
)
from herdstream.streams.dashboard.measures import hourly_measures
from herdstream.streams.dashboard.replies import (
    Budget,
    Correlation,
    Estimate,
    HerdReply,
    Series,
    as_numbers,
    as_seconds,
)
from herdstream.streams.dashboard.view import View, values
from herdstream.streams.export.tables import Selection, selected

POINTS = 240
SAME_CHANGE_STEPS = 5


def herd_page(view: View, herd_id: str, days: float, end_us: int | None) -> HerdReply:
    span = page_span(view, herd_id, days, end_us)
    return {
        "herd_id": herd_id,
        "start": as_time(span.start_us),
        "end": as_time(span.end_us),
        "budget": _budget(view, herd_id, span),
        "measures": _means(view.table("herd", herd_id, span), span),
        "correlation": _correlation(view.table("correlation", herd_id, span), span),
        "environment": _environment(view, herd_id, span),
    }


def _budget(view: View, herd_id: str, span: Span) -> Budget:
    period_h = period_for((span.end_us - span.start_us) / HOUR_US / MOST_PERIODS)
    grid = HourGrid(view, herd_id, whole_periods(span, period_h, view.timezone))

    def by_period(hourly: np.ndarray) -> list[float | None]:
        return as_numbers(mean_of(period_means(hourly, period_h), 0))

    budget: Budget = {
        "time_s": as_seconds(np.arange(*grid.span, period_h * HOUR_US)),
        "period_s": period_h * HOUR_US // SECOND_US,
        "shares": {},
        "overall": {},
        "walked_m_h": [None] * (grid.hours // period_h),
    }
    for name in grid.activities:
        share = grid.share(name)
        if (overall := float(mean_of(share, None))) > 0:
            budget["shares"][name], budget["overall"][name] = by_period(share), round(overall, 4)
    for _, walked in hourly_measures(view, herd_id, grid, ["walked_m_h"]):
        budget["walked_m_h"] = by_period(walked)
    return budget


def _periods(rows: pa.Table, span: Span) -> Ints:
    """The first row of each of at most POINTS equal periods that has any."""
    period = (arrays.times_us(rows) - span.start_us) // ((span.end_us - span.start_us) // POINTS + 1)
    return np.flatnonzero(np.diff(period, prepend=-1))


def _means(rows: pa.Table | None, span: Span) -> Series:
    if rows is None:
        return {"time_s": [], "values": {}}
    starts = _periods(rows, span)
    series: Series = {"time_s": as_seconds(arrays.times_us(rows)[starts]), "values": {}}
    for name in (each for each in ("animals", *MEASURE_COLUMNS) if each in rows.column_names):
        column = values(rows, name).astype(float)
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(column), starts) / np.add.reduceat(
                ~np.isnan(column), starts
            )
        series["values"][name] = as_numbers(means, 4)
    return series


def _thinned(rows: pa.Table, span: Span, names: list[str]) -> Series:
    """The last row of each period, since a mean of intervals is no interval."""
    rows = rows.take(np.append(_periods(rows, span)[1:], len(rows)) - 1)
    return {
        "time_s": as_seconds(arrays.times_us(rows)),
        "values": {name: as_numbers(values(rows, name), 4) for name in names},
    }


def _correlation(rows: pa.Table | None, span: Span) -> Correlation:
    if rows is None:
        return {"time_s": [], "values": {}, "regime_changes": []}
    return {**_thinned(rows, span, [*INDEX_COLUMNS, "step_s"]), "regime_changes": _regime_changes(rows)}


def _regime_changes(rows: pa.Table) -> list[datetime]:
    """The date of a change shifts by a step or two from row to row. The last word on each stands."""
    if "regime_since" not in rows.column_names:
        return []
    rows = rows.filter(rows["regime_since"].is_valid())
    since_us = arrays.times_us(rows, "regime_since")
    is_last = np.abs(np.diff(since_us, append=0)) > SAME_CHANGE_STEPS * SECOND_US * values(rows, "step_s")
    return list(map(as_time, np.unique(since_us[is_last])))


def _environment(view: View, herd_id: str, span: Span) -> list[Estimate]:
    estimates = _by_variable([view.table("environment", herd_id, span)])
    measured = {}
    if not view.grant.is_veiled:
        # One that was just entered is later than the newest data of the collars.
        newest = view.extent(herd_id)
        until_us = span.end_us if newest and span.end_us < newest.end_us else view.now_us
        selection = Selection([herd_id], span=Span(span.start_us, until_us))
        measured = _by_variable(list(selected(view.snapshot, "measurements", selection).parts))
    found: list[Estimate] = []
    for variable in sorted(estimates.keys() | measured.keys()):
        rows, taken = estimates.get(variable), measured.get(variable)
        newest_row = rows[-1:].to_pylist()[0] if rows else {}
        nothing: Series = {"time_s": [], "values": {}}
        found.append(
            {
                **(_thinned(rows, span, ["estimate", "low", "high"]) if rows else nothing),
                "variable": variable,
                "model": newest_row.get("model"),
                "measurements": newest_row.get("measurements") or 0,
                "measured": _thinned(taken, span, ["value"]) if taken else nothing,
            }
        )
    return found


def _by_variable(parts: list[pa.Table | None]) -> dict[str, pa.Table]:
    if not (tables := [rows for rows in parts if rows]):
        return {}
    rows = arrays.join(tables)
    return {
        name: rows.filter(pc.equal(rows["variable"], name)) for name in rows["variable"].unique().to_pylist()
    }
