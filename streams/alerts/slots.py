"""The herd's positions side by side, every half hour, for the rules about who is where among the others."""

from typing import NamedTuple

import numpy as np

from herdstream.models.baselines import PEAK_DAYS
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, MINUTE_US
from herdstream.streams.alerts.feeds import SLOT_US, TRACK
from herdstream.streams.alerts.rule import Rule
from herdstream.streams.alerts.scene import Scene

SLOTS_A_DAY = DAY_US // SLOT_US
BASELINE_SLOTS = (PEAK_DAYS + 1) * SLOTS_A_DAY
# The track has each half hour's first fix, which most collars have taken by this far into it.
_INTO_SLOT_US = 10 * MINUTE_US
# Cows are fetched a little before the stated time, and the last is back some hours after it.
MILKING_MIN = (-45, 165)


class SlotRule(Rule):
    judges = (TRACK,)

    def settled_us(self, until_us: int) -> int:
        return (until_us - _INTO_SLOT_US) // SLOT_US * SLOT_US + _INTO_SLOT_US


def slots_of(scene: Scene, rows: Ints) -> Ints:
    """The first slot that has each of the track's rows."""
    return -((_INTO_SLOT_US - scene[TRACK].time_us(rows)) // SLOT_US)


def instants_us(slots: Ints) -> Ints:
    return slots * SLOT_US + _INTO_SLOT_US


class Whereabouts(NamedTuple):
    """As [animal of the group, slot]. Without half of those heard in the last day, nobody's place is known."""

    rows: Ints
    points_m: Floats


def whereabouts(scene: Scene, group: int, first_slot: int, last_slot: int) -> Whereabouts:
    animals, at_us = scene.cast.groups[group].animals, instants_us(np.arange(first_slot, last_slot + 1))
    rows, track = scene.current_rows(TRACK, animals, at_us), scene[TRACK]
    heard = np.sum(
        track.after(animals[:, None], at_us) > track.after(animals[:, None], at_us - DAY_US), axis=0
    )
    rows[:, 2 * np.sum(rows >= 0, axis=0) <= heard] = -1
    points_m = np.full((*rows.shape, 3), np.nan)
    points_m[rows >= 0] = scene.points_m(TRACK, rows[rows >= 0])
    return Whereabouts(rows, points_m)


def is_milking(scene: Scene, time_us: Ints) -> Bools:
    """By the site's word. Milkings that it does not state are in each rule's baseline for the time of day."""
    starts_min = scene.roster.milking_min.get(scene.cast.herd_id)
    if not starts_min:
        return np.zeros(len(time_us), bool)
    distinct_us, place = np.unique(time_us, return_inverse=True)
    minute = np.array([60 * each.hour + each.minute for each in map(scene.local, distinct_us)], int)[place]
    since_min = (minute[:, None] - np.array(starts_min) - MILKING_MIN[0]) % 1440
    found: Bools = (since_min <= MILKING_MIN[1] - MILKING_MIN[0]).any(axis=1)
    return found
