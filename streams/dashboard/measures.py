"""What pages say about an animal, hour by hour, from whatever its collar gives."""

from collections.abc import Collection, Iterator

import numpy as np

from herdstream.models.geodesy import to_space
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.units import DAY_US, HOUR_US, SECOND_US
from herdstream.records.observations import READING_COLUMNS
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.hour_grid import HourGrid
from herdstream.streams.dashboard.positions import HOUR_S, joined_fixes
from herdstream.streams.dashboard.view import View, joined_times_us, joined_values

# A step that takes longer than this, or than three usual ones, says too little about the hours within it.
LONGEST_STEP_US = 2 * DAY_US
_OF_HOURS = {
    "grazing": "grazing_share",
    "resting": "resting_share",
    "effort_m_s2": "vedba_m_s2",
    "from_others_m": "neighbour_mean_distance_m_mean",
}
MEASURES = (
    "grazing",
    "ruminating",
    "resting",
    "walked_m_h",
    "from_others_m",
    "effort_m_s2",
    *READING_COLUMNS,
)


def hourly_measures(
    view: View, herd_id: str, grid: HourGrid, wanted: Collection[str] = MEASURES
) -> Iterator[tuple[str, Floats32]]:
    """Those that the herd has, one at a time, since each is as large as the grid."""
    readings = []
    if not set(wanted).isdisjoint(READING_COLUMNS):
        readings = [rows for _, rows in view.newest("readings", herd_id, grid.span)]
    reading_cells = _cells(grid, joined_values(readings, "animal_id"), joined_times_us(readings))
    for name in wanted:
        if _OF_HOURS.get(name) in grid.columns:
            yield name, grid.column(_OF_HOURS[name])
        elif name == "ruminating" and (
            kinds := [each for each in grid.activities if "rumin" in each.casefold()]
        ):
            yield name, grid.share(*kinds)
        elif name == "walked_m_h" and not view.grant.is_veiled:
            yield name, HOUR_S * _speeds_m_s(view, herd_id, grid)
        elif any(name in rows.column_names for rows in readings):
            yield name, _hourly_means(grid, reading_cells, joined_values(readings, name))


def _cells(grid: HourGrid, animal: Ints, time_us: Ints) -> Ints:
    """-1 for an animal that was met after the grid was made."""
    return np.where(animal < grid.animals, grid.cells(animal, time_us), -1)


def _hourly_means(grid: HourGrid, cells: Ints, value: Floats) -> Floats32:
    if not (used := ~np.isnan(value) & (cells >= 0)).all():
        cells, value = cells[used], value[used]
    # `bincount` would make arrays twice as large, which costs more than the sums do.
    sums, counts = np.zeros((2, grid.hours * grid.animals), np.float32)
    np.add.at(sums, cells, value.astype(np.float32, copy=False))
    np.add.at(counts, cells, np.float32(1))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(sums, counts, out=sums).reshape(grid.hours, grid.animals).T)


def _speeds_m_s(view: View, herd_id: str, grid: HourGrid) -> Floats32:
    """An hour with one fix has no path. Where most are so, each hour gets the speed of the step that it is in."""
    speeds = grid.column("speed_mean_m_s")
    if 2 * np.count_nonzero(~np.isnan(speeds)) >= np.count_nonzero(grid.has_data):
        return speeds
    span = Span(grid.span.start_us - 3 * grid.usual_gap_h * HOUR_US, grid.span.end_us)
    fixes = joined_fixes([rows for _, rows in view.newest("fixes", herd_id, span)])
    fixes = fixes.take(np.lexsort([fixes.time_us, fixes.animal]))
    duration_us = np.diff(fixes.time_us)
    steps = np.flatnonzero((np.diff(fixes.animal) == 0) & (duration_us > 0))
    if not len(steps):
        return speeds
    steps = steps[duration_us[steps] <= min(3 * np.median(duration_us[steps]), LONGEST_STEP_US)]
    points_m = to_space(fixes.positions, fixes.planar)
    speed_m_s = np.linalg.norm(points_m[steps + 1] - points_m[steps], axis=1) * SECOND_US / duration_us[steps]
    # The hours whose middles lie within each step.
    first, end = (
        (fixes.time_us[rows] - grid.span.start_us + HOUR_US // 2) // HOUR_US for rows in (steps, steps + 1)
    )
    first, end = first.clip(0, grid.hours), end.clip(0, grid.hours)
    step = np.repeat(np.arange(len(steps)), end - first)
    hour = np.arange(len(step)) - np.repeat(np.cumsum(end - first) - end, end - first)
    time_us = grid.span.start_us + hour * HOUR_US
    return _hourly_means(grid, _cells(grid, fixes.animal[steps][step], time_us), speed_m_s[step])
