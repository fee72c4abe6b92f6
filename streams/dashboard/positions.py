"""Where the animals are or were, and their tracks, for the map."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import BEGINNING_US, DAY_US, HOUR_US, SECOND_US, floor_to
from herdstream.records import arrays
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.hour_grid import HourGrid
from herdstream.streams.dashboard.replies import HerdPositions, Track, as_numbers, as_seconds
from herdstream.streams.dashboard.view import View, good_fixes, joined_times_us, joined_values, values

TRACK_POINTS, MOST_TRACK_POINTS, FEWEST_TRACK_POINTS = 12_000, 1000, 3
# A search for animals that are missing from the newest rows gets this share of a request's limits.
SEARCH_SHARE = 0.3
STEP_ROWS = 2000
HOUR_S, SLOW_STEP_S = 3600, 1800


class Fixes(NamedTuple):
    animal: Ints
    time_us: Ints
    positions: Floats
    planar: bool

    def take(self, rows: Ints) -> "Fixes":
        return Fixes(self.animal[rows], self.time_us[rows], self.positions[rows], self.planar)

    def with_more(self, more: "Fixes") -> "Fixes":
        animal, time_us, positions = (np.concatenate([self[place], more[place]]) for place in range(3))
        return Fixes(animal, time_us, positions, self.planar)

    def coordinates(self, axis: int) -> list[float | None]:
        return as_numbers(self.positions[:, axis], 1 if self.planar else 6)


def joined_fixes(parts: list[pa.Table]) -> Fixes:
    """The good ones. The first part that has any says whether the herd is planar."""
    parts = [rows for rows in map(good_fixes, parts) if len(rows)]
    if not parts:
        return Fixes(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 2)), False)
    planar = bool(np.isnan(values(parts[0][:1], "lon")[0]))
    axes = ("x", "y") if planar else ("lon", "lat")
    fixes = Fixes(
        joined_values(parts, "animal_id"),
        joined_times_us(parts),
        np.column_stack([joined_values(parts, axis) for axis in axes]),
        planar,
    )
    is_known = np.isfinite(fixes.positions[:, 0])
    return fixes if is_known.all() else fixes.take(np.flatnonzero(is_known))


def _last_of_each(group: Ints, time_us: Ints) -> Ints:
    """The newest row of each group, in the order of the groups."""
    newest_us = np.full(group.max(initial=-1) + 1, BEGINNING_US)
    np.maximum.at(newest_us, group, time_us)
    rows = np.flatnonzero(time_us == newest_us[group])
    return rows[np.unique(group[rows], return_index=True)[1]]


def last_fixes(view: View, herd_id: str, until_us: int, share: float = 1.0) -> Fixes:
    """Each animal's newest fix before a time, as far back as the limits on a request reach."""
    wanted = view.numbers(herd_id, [each.animal_id for each in view.members(herd_id, until_us)])
    found = joined_fixes([])
    if (heard := view.latest_fixes(herd_id)) is not None:
        found = joined_fixes([heard.filter(arrays.times_us(heard) < until_us)])
        if len(found.animal) and np.isin(wanted, found.animal).all():
            return found
    for rest_until_us, rows in view.newest(
        "fixes", herd_id, Span(BEGINNING_US, until_us), share * SEARCH_SHARE
    ):
        more = joined_fixes([rows])
        if not len(found.animal):
            found = more
        elif more.planar == found.planar:
            found = found.with_more(more)
        found = found.take(_last_of_each(found.animal, found.time_us))
        if len(found.animal) and np.isin(wanted, found.animal).all() and found.time_us.min() >= rest_until_us:
            break
    return found


def last_fix_time_us(view: View, herd_id: str, animal_id: str, until_us: int) -> int | None:
    (number,) = view.numbers(herd_id, [animal_id])
    heard = view.latest(herd_id)
    if heard and (fix := heard.fixes.get(animal_id)) and fix.time_us < until_us:
        return fix.time_us
    found_us = BEGINNING_US
    for rest_until_us, rows in view.newest("fixes", herd_id, Span(BEGINNING_US, until_us)):
        own = good_fixes(rows.filter(values(rows, "animal_id") == number))
        found_us = max(found_us, int(arrays.times_us(own).max())) if len(own) else found_us
        if found_us > rest_until_us:
            break
    return found_us if found_us > BEGINNING_US else None


def herd_positions(view: View, herd_id: str, at_us: int | None, share: float) -> HerdPositions:
    """With no time, the newest positions."""
    extent = view.extent(herd_id)
    until_us = at_us + 1 if at_us is not None else extent.end_us if extent else view.until_us
    fixes = last_fixes(view, herd_id, until_us, share)
    # An animal that has lost its collar or left the herd is not left standing where it was last seen.
    gone = {each.animal_id for each in view.members(herd_id)}.difference(
        each.animal_id for each in view.members(herd_id, until_us - 1)
    )
    names = view.names(herd_id)
    rows = {names[number]: row for row, number in enumerate(fixes.animal.tolist())}
    animal_ids = sorted(rows.keys() - gone)
    fixes = fixes.take(np.array([rows[animal_id] for animal_id in animal_ids], np.int64))
    activity: list[str | None] = [None] * len(animal_ids)
    if at_us is None and (heard := view.latest(herd_id)):
        for place, (animal_id, time_us) in enumerate(zip(animal_ids, fixes.time_us.tolist(), strict=True)):
            if (now := heard.activities.get(animal_id)) and now.time_us > time_us - HOUR_US:
                activity[place] = now.activity
    if None in activity:
        activity = [
            now or hour for now, hour in zip(activity, _main_activity(view, herd_id, fixes), strict=True)
        ]
    return {
        "herd_id": herd_id,
        "planar": fixes.planar,
        "animal_id": animal_ids,
        "time_s": as_seconds(fixes.time_us),
        "x": fixes.coordinates(0),
        "y": fixes.coordinates(1),
        "activity": activity,
    }


def _main_activity(view: View, herd_id: str, fixes: Fixes) -> list[str | None]:
    """What each animal did most in the hour of its fix, unless that is long before the herd's newest."""
    end_us = floor_to(int(fixes.time_us.max()), HOUR_US) + HOUR_US
    grid = HourGrid(view, herd_id, Span(end_us - 6 * HOUR_US, end_us))
    hour = (fixes.time_us - grid.span.start_us) // HOUR_US
    shares = [grid.share(name)[fixes.animal, hour.clip(0)] for name in grid.activities]
    best = np.nan_to_num([np.zeros(len(hour)), *shares]).argmax(axis=0) * (hour >= 0)
    names = [None, *grid.activities]
    return [names[place] for place in best.tolist()]


def herd_tracks(view: View, herd_id: str, span: Span, animal_id: str | None, share: float) -> list[Track]:
    """Thinned evenly in time, to a number of points that falls as the animals grow in number."""
    parts = (rows for _, rows in view.newest("fixes", herd_id, span, share))
    if animal_id is not None:
        (number,) = view.numbers(herd_id, [animal_id])
        parts = (rows.filter(values(rows, "animal_id") == number) for rows in parts)
    fixes = joined_fixes(list(parts))
    if not len(fixes.animal):
        return []
    animals = np.count_nonzero(np.bincount(fixes.animal))
    points = int(np.clip(TRACK_POINTS * share // animals, FEWEST_TRACK_POINTS, MOST_TRACK_POINTS))
    elapsed_us = fixes.time_us - fixes.time_us.min()
    period = elapsed_us // (elapsed_us.max() // points + 1)
    fixes = fixes.take(_last_of_each(fixes.animal.astype(np.int64) * points + period, fixes.time_us))
    numbers, starts = np.unique(fixes.animal, return_index=True)
    time_s, x, y = as_seconds(fixes.time_us), fixes.coordinates(0), fixes.coordinates(1)
    names = view.names(herd_id)
    tracks = [
        Track(
            herd_id=herd_id,
            animal_id=names[number],
            planar=fixes.planar,
            time_s=time_s[rows],
            x=x[rows],
            y=y[rows],
        )
        for number, rows in zip(numbers, map(slice, starts, [*starts[1:], None]), strict=True)
    ]
    return sorted(tracks, key=lambda track: track["animal_id"])


def step_s(view: View, herd_id: str, extent: Span) -> int | None:
    """The step of the herd's newest measures. Animals that form no herd are judged by their newest fixes."""
    if (heard := view.latest(herd_id)) and "herd" in heard.measures:
        return int(heard.measures["herd"]["step_s"])
    span = Span(extent.end_us - 7 * DAY_US, extent.end_us)
    for _, rows in view.newest("herd", herd_id, span):
        return int(values(rows, "step_s")[-1])
    parts = []
    for _, rows in view.newest("fixes", herd_id, span, 0.05):
        parts.append(rows[-STEP_ROWS:])
        if sum(map(len, parts)) >= STEP_ROWS:
            break
    fixes = joined_fixes(parts)
    fixes = fixes.take(np.lexsort([fixes.time_us, fixes.animal]))
    gaps_us = np.diff(fixes.time_us)[np.diff(fixes.animal) == 0]
    return round(float(np.median(gaps_us)) / SECOND_US) if len(gaps_us) else None


def silent_after_s(step: int | None) -> int:
    """How far behind its herd a collar may be. Slow ones usually send by satellite, up to half a day late."""
    step = HOUR_S if step is None else step
    return max(HOUR_S, 3 * step) + (12 * HOUR_S if step >= SLOW_STEP_S else 0)
