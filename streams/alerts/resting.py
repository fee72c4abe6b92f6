"""How long animals have stayed on one spot, and how long they and their herds ordinarily do."""

from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.positions.spells import (
    EARLIER_SPELLS_US,
    LONGEST_SPELL_US,
    longest_like_spells,
    still_spells,
)
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.streams.alerts.feeds import HOURS, REPORTS, SLOT_US, TRACK
from herdstream.streams.alerts.scene import Scene

# Nearly all fixes of one spot lie within so many of the median step between them.
SCATTER_STEPS, MIN_STEPS = 1.6, 5
# A step of its own takes this much off the surprise.
STEP_AWAY = 2.0
MIN_DAYS, FAR_M = 0.7, 100.0
KIND_US, MARK_US = 3 * DAY_US, 6 * HOUR_US
# No grazer keeps this up for half an hour.
FLIGHT_M_S = 5.0
BEDTIME_H, BEDTIME_SPAN_H = 19, 7


def _around(scene: Scene, rows: Ints, back_us: int) -> tuple[Ints, Ints, Ints, Floats]:
    """The rows from so long before each animal's first of these: they, their animals' starts, times and points."""
    near = scene.with_earlier(TRACK, rows, back_us // SLOT_US + 1, back_us + 1000)
    first = np.searchsorted(near, scene[TRACK].first_rows(near))
    return near, first, scene[TRACK].time_us(near), scene.points_m(TRACK, near)


def _radii_m(scene: Scene, rows: Ints) -> Floats:
    return scene.cast.limit("immobile_radius_m")[scene[TRACK].subject(rows)]


def spells(scene: Scene, rows: Ints, radii_m: Floats | None = None) -> Ints:
    """For each of some rows, in order: where its spell begins, its fixes, and the time that they cover."""
    near, first, time_us, points_m = _around(scene, rows, LONGEST_SPELL_US)
    places, found = np.searchsorted(near, rows), np.empty((len(rows), 3), np.int64)
    intervals_us = scene[TRACK].intervals_us(rows)
    still_spells(
        places,
        first[places],
        time_us,
        points_m,
        intervals_us,
        _radii_m(scene, rows) if radii_m is None else radii_m,
        found,
    )
    found[:, 0] = near[found[:, 0]]
    return found


def has_left(scene: Scene, rows: Ints) -> Bools:
    """Its last three fixes, or two that agree, lie well away from the three before. Strays do not explain that.

    Fixes from further back would not do: in a spell of four they are from before it began.
    """
    last, radii_m = rows[:, None] - np.arange(6), _radii_m(scene, rows)
    distinct, place = np.unique(np.maximum(last, 0), return_inverse=True)
    points_m = scene.points_m(TRACK, distinct)[place.reshape(last.shape)]
    was_m = np.sort(points_m[:, 3:], axis=1)[:, 1:2]
    away = np.linalg.norm(points_m[:, :3] - was_m, axis=2) > 1.5 * radii_m[:, None]
    step_m = np.linalg.norm(points_m[:, 0] - points_m[:, 1], axis=1)
    agree = away[:, :2].all(axis=1) & (step_m > 0) & (step_m < radii_m)
    return np.asarray((away.all(axis=1) | agree) & (last[:, -1] >= scene[TRACK].first_rows(rows)))


class Precedent(NamedTuple):
    """What the days before a spell say of it. Figures that need a day of history are NaN without one."""

    # The animal's longest rest in this place or at this time of day.
    own_h: Floats
    # The longest rest of three in four of its kind, and on how many animal-days that rests.
    kind_h: Floats
    kind_days: Floats
    has_moved: Bools
    has_flown: Bools
    # GPS error alone would keep it within this: by the steps of this spell, and by those of its earlier rests.
    scatter_m: Floats
    usual_scatter_m: Floats


def precedent(scene: Scene, rows: Ints, widen: float = 1.0) -> Precedent:
    """Rests are spells within the radius, or within so many times that."""
    track, group_of, radii_m = scene[TRACK], scene.cast.group_of, widen * _radii_m(scene, rows)
    animal, at_us, everyone = track.subject(rows), track.time_us(rows), np.arange(len(scene.names))
    near = track.between(everyone, int(at_us.min()) - EARLIER_SPELLS_US - 1000, int(at_us.max()))
    time_us, points_m, places = track.time_us(near), scene.points_m(TRACK, near), np.searchsorted(near, rows)
    first = np.searchsorted(near, track.after(animal, at_us - EARLIER_SPELLS_US))
    earlier, own_us = spells(scene, near, widen * _radii_m(scene, near)), np.empty(len(rows), np.int64)
    marks_us = track.time_us(earlier[places, 0]) // MARK_US * MARK_US
    earlier[:, 0] = np.searchsorted(near, earlier[:, 0])
    longest_like_spells(places, first, time_us, points_m, earlier, radii_m, own_us)

    steps_m = np.linalg.norm(np.diff(points_m, axis=0, prepend=points_m[:1]), axis=1)
    steps_us = np.diff(time_us, prepend=time_us[:1])
    # A collar that repeats its last position says nothing of its error.
    resting_m = np.where((steps_m > 0) & (earlier[:, 1] >= 2), steps_m, np.nan)
    lying_m = _quantile_of_ranges(
        resting_m, np.maximum(earlier[places, 0] + 1, places - 48), places + 1, 0.5, MIN_STEPS
    )
    moves, flights = (
        (count := np.cumsum(each))[places] > count[first]
        for each in (steps_m > FAR_M, steps_m * SECOND_US > FLIGHT_M_S * np.maximum(steps_us, SLOT_US))
    )

    # The days up to the last mark before each spell, which spares working them out for every one.
    marks_us = np.maximum(marks_us, (at_us - EARLIER_SPELLS_US + KIND_US) // MARK_US * MARK_US + MARK_US)
    watched_us = np.append(0, np.cumsum(np.minimum(steps_us, 2 * track.intervals_us(near)).clip(0)))
    kind_h, kind_days, rested_m = np.full((3, len(rows)), np.nan)
    for mark_us in np.unique(marks_us).tolist():
        start, end = (
            np.searchsorted(near, track.after(everyone, each)) for each in (mark_us - KIND_US, mark_us)
        )
        longest_us = np.maximum.reduceat(np.append(earlier[:, 2], 0), np.column_stack([start, end]).ravel())[
            ::2
        ]
        days = (watched_us[end] - watched_us[np.minimum(start + 1, end)]) / DAY_US
        own = np.flatnonzero((marks_us == mark_us) & (days[animal] >= MIN_DAYS))
        # Slow grazing is among those steps too, so the shortest quarter are taken, and scaled to a median.
        rested_m[own] = 1.55 * _quantile_of_ranges(
            resting_m, start[animal[own]] + 1, end[animal[own]], 0.25, MIN_STEPS
        )
        for number in np.unique(group_of[animal[marks_us == mark_us]]):
            if (kind := (days >= MIN_DAYS) & (group_of == number)).any():
                own = np.flatnonzero((marks_us == mark_us) & (group_of[animal] == number))
                kind_h[own] = np.quantile(longest_us[kind], 0.75, method="lower") / HOUR_US
                kind_days[own] = days[kind].sum()
    scatters_m = 1.1 * SCATTER_STEPS * lying_m, SCATTER_STEPS * rested_m
    return Precedent(own_us / HOUR_US, kind_h, kind_days, moves, flights, *scatters_m)


def _quantile_of_ranges(values: Floats, first: Ints, end: Ints, share: float, at_least: int) -> Floats:
    places = first[:, None] + np.arange(max(int((end - first).max(initial=0)), 1))
    ordered = np.sort(np.where(places < end[:, None], values.take(places, mode="clip"), np.nan))
    count = np.sum(~np.isnan(ordered), axis=1)
    return np.where(count >= at_least, ordered[np.arange(len(count)), (share * count).astype(int)], np.nan)


class Company(NamedTuple):
    """What the others of its kind did during a spell."""

    # Minus the logarithm of the chance of staying at every step, by the share of them that stayed.
    surprise: Floats
    # The share of its steps at which most of them stayed too. NaN with no others.
    shared: Floats


def company(scene: Scene, rows: Ints, starts: Ints) -> Company:
    """Its newest step is left out, since the others may not have taken theirs."""
    track, group_of = scene[TRACK], scene.cast.group_of
    first_slot = int(track.time_us(starts).min()) // SLOT_US
    last_slot = int(track.time_us(rows).max()) // SLOT_US
    near = track.between(
        np.arange(len(scene.names)), first_slot * SLOT_US - 1000, (last_slot + 1) * SLOT_US - 1000
    )
    animal, slots = track.subject(near), last_slot - first_slot + 1
    social = ~np.array([group.solitary for group in scene.cast.groups])[group_of[animal]]
    stepped = (
        social & (near > track.first_rows(near)) & (track.time_us(near) - track.time_us(near - 1) < DAY_US)
    )
    steps_m = np.linalg.norm(scene.points_m(TRACK, near) - scene.points_m(TRACK, near - 1), axis=1)
    stayed = stepped & (steps_m <= 1.2 * _radii_m(scene, near))
    cell = group_of[animal] * slots + track.time_us(near) // SLOT_US - first_slot
    others, still = (np.bincount(cell, each)[cell] - each for each in (stepped, stayed))
    terms = [
        np.where(stayed, -np.log((still + 0.5) / (others + 1)) * (still < others), -STEP_AWAY),
        2 * still >= others,
        np.ones(len(near)),
    ] * (others > 0)
    sums = np.cumsum(terms, axis=1)
    surprise, shared, steps = (
        sums[:, np.searchsorted(near, rows) - 1] - sums[:, np.searchsorted(near, starts)]
    )
    return Company(surprise, shared / np.where(steps > 0.5, steps, np.nan))


def began_at_bedtime(scene: Scene, starts: Ints) -> Bools:
    """Whether spells began in the hours when grazers lie down for the night, by the sun. Unknown on a plane."""
    track = scene[TRACK]
    solar_h = track.time_us(starts) % DAY_US / HOUR_US + track.values[starts, 0] / 15
    return np.asarray(((solar_h - BEDTIME_H) % 24 < BEDTIME_SPAN_H) & (not scene.history.planar))


def recent_share(scene: Scene, animal: Ints, time_us: Ints, column: int, hours: int) -> tuple[Floats, Floats]:
    """The share of the last hours spent grazing or ruminating, and that of the day before them."""
    found = np.full((2, len(animal)), np.nan)
    for feed in (REPORTS, HOURS):
        if ledger := scene[feed]:
            rows = ledger.between(np.unique(animal), int(time_us.min()) - 2 * DAY_US, int(time_us.max()))
            share = ledger.values[rows, column].astype(float)
            if feed is REPORTS:
                share *= np.where(ledger.values[rows, column + 2], MINUTE_US, np.nan) / np.maximum(
                    ledger.intervals_us(rows), HOUR_US
                )
            sums, counts = (
                np.append(0, np.cumsum(each)) for each in (np.nan_to_num(share), ~np.isnan(share))
            )
            edges = np.array(
                [
                    np.searchsorted(rows, ledger.after(animal, time_us - each * HOUR_US))
                    for each in (hours + 24, hours, 0)
                ]
            )
            count = np.diff(counts[edges], axis=0)[::-1]
            found = np.where(
                count >= min(hours, 3) - 1, np.diff(sums[edges], axis=0)[::-1] / np.maximum(count, 1), found
            )
    return found[0], found[1]
