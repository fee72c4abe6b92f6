"""How long animals have stayed on one spot, and how long they and their herds ordinarily do."""

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.spells import EARLIER_SPELLS_US, LONGEST_SPELL_US, longest_like_spells, still_spells
from herdstream.models.units import DAY_US, HOUR_US, SECOND_US
from herdstream.streams.alerts.feeds import GRAZING, HOURS, REPORTS, SLOT_US, TRACK
from herdstream.streams.alerts.scene import Scene

HERD_SLOTS = 6
# No grazer keeps this up for half an hour.
FLIGHT_M_S = 5.0
# An animal that has spent this share of the last few hours feeding is on its feet, whatever GPS says.
FEEDING_SHARE, FEEDING_HOURS = 0.2, 3


def _around(scene: Scene, rows: Ints, back_us: int) -> tuple[Ints, Ints, Ints, Floats]:
    """The rows from so long before each animal's first of these: they, their animals' starts, times and points."""
    near = scene.with_earlier(TRACK, rows, back_us // SLOT_US + 1, back_us + 1000)
    first = np.searchsorted(near, scene[TRACK].first_rows(near))
    return near, first, scene[TRACK].time_us(near), scene.points_m(TRACK, near)


def _radii_m(scene: Scene, rows: Ints) -> Floats:
    return scene.cast.limit("immobile_radius_m")[scene[TRACK].subject(rows)]


def spells(scene: Scene, rows: Ints) -> Ints:
    """For each of some rows, in order: where its spell begins, its fixes, and the time that they cover."""
    near, first, time_us, points_m = _around(scene, rows, LONGEST_SPELL_US)
    places, found = np.searchsorted(near, rows), np.empty((len(rows), 3), np.int64)
    intervals_us = scene[TRACK].intervals_us(rows)
    still_spells(places, first[places], time_us, points_m, intervals_us, _radii_m(scene, rows), found)
    found[:, 0] = near[found[:, 0]]
    return found


def has_left(scene: Scene, rows: Ints) -> Bools:
    """Three fixes in a row lie well away from the three before, which strays do not explain."""
    last = rows[:, None] - np.arange(6)
    distinct, place = np.unique(np.maximum(last, 0), return_inverse=True)
    points_m = scene.points_m(TRACK, distinct)[place.reshape(last.shape)]
    away_m = np.linalg.norm(points_m[:, :3] - np.sort(points_m[:, 3:], axis=1)[:, 1:2], axis=2).min(axis=1)
    found: Bools = (away_m > 1.5 * _radii_m(scene, rows)) & (last[:, -1] >= scene[TRACK].first_rows(rows))
    return found


def usual_rest_h(scene: Scene, rows: Ints) -> tuple[Floats, Bools]:
    """The animal's longest rest of late, in this place or at this time of day; and whether it has flown."""
    near, first, time_us, points_m = _around(scene, rows, EARLIER_SPELLS_US)
    earlier, places, found_us = (
        spells(scene, near),
        np.searchsorted(near, rows),
        np.empty(len(rows), np.int64),
    )
    earlier[:, 0] = np.searchsorted(near, earlier[:, 0])
    longest_like_spells(places, first[places], time_us, points_m, earlier, _radii_m(scene, rows), found_us)
    steps_m = np.linalg.norm(np.diff(points_m, axis=0, prepend=points_m[:1]), axis=1)
    steps_s = np.maximum(np.diff(time_us, prepend=time_us[:1]), SLOT_US) / SECOND_US
    flights = np.cumsum((steps_m > FLIGHT_M_S * steps_s) & (first != np.arange(len(near))))
    since = np.searchsorted(
        near, scene[TRACK].after(scene[TRACK].subject(rows), time_us[places] - EARLIER_SPELLS_US)
    )
    stated = np.array([group.species is not None for group in scene.cast.groups])[scene.cast.group_of]
    return found_us / HOUR_US, (flights[places] > flights[since]) & ~stated[scene[TRACK].subject(rows)]


def herd_rest_us(scene: Scene, animal: Ints, time_us: Ints) -> Floats:
    """How long the middle animal of its kind has just rested, as when the herd is in a shed."""
    found_us = np.zeros(len(animal))
    slots, place = np.unique(time_us[:, None] // SLOT_US - np.arange(HERD_SLOTS), return_inverse=True)
    for number, group in enumerate(scene.cast.groups):
        if (own := scene.cast.group_of[animal] == number).any() and not group.solitary:
            rows = scene.current_rows(TRACK, group.animals, slots * SLOT_US)
            rest_us, distinct = np.full(rows.shape, np.inf), np.unique(rows[rows >= 0])
            if len(distinct):
                rest_us[rows >= 0] = spells(scene, distinct)[np.searchsorted(distinct, rows[rows >= 0]), 2]
            count = np.sum(rows >= 0, axis=0)
            middle_us = np.sort(rest_us, axis=0)[np.maximum(count - 1, 0) // 2, np.arange(len(slots))]
            # Two or three can be down together.
            middle_us = np.where(count > 3, middle_us, np.minimum(middle_us, 0.75 * DAY_US) * (count > 1))
            found_us[own] = middle_us[place.reshape(-1, HERD_SLOTS)[own]].max(axis=1)
    return found_us


def is_feeding(scene: Scene, animal: Ints, time_us: Ints) -> Bools:
    feeding = np.zeros(len(animal), bool)
    for feed in (HOURS, REPORTS):
        if ledger := scene[feed]:
            values = ledger.values
            share = values[:, GRAZING] if feed is HOURS else values[:, 0] / 60
            if feed is REPORTS:
                share = share * HOUR_US / np.maximum(ledger.intervals_us(np.arange(len(ledger))), HOUR_US)
            sums = np.concatenate([[0], np.cumsum(np.nan_to_num(share), dtype=float)])
            first, end = (
                ledger.after(animal, at_us) for at_us in (time_us - FEEDING_HOURS * HOUR_US, time_us)
            )
            feeding |= sums[end] - sums[first] > FEEDING_SHARE * FEEDING_HOURS
    return feeding
