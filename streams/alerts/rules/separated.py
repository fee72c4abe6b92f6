"""An animal has been away from the others for hours, much further than it or they ordinarily are."""

import numpy as np

from herdstream.models.baselines import median, trailing_max, usual_peak
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.ledger import run_starts
from herdstream.models.positions.cohesion import distance_to_company_m
from herdstream.models.units import HOUR_US
from herdstream.records.roster import Roster
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.dwell import lasted
from herdstream.streams.alerts.feeds import SLOT_US, TRACK, Feed
from herdstream.streams.alerts.rule import Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.slots import (
    BASELINE_SLOTS,
    SLOTS_A_DAY,
    SlotRule,
    instants_us,
    slots_of,
    whereabouts,
)
from herdstream.streams.alerts.story import Story, distance, duration

DWELL_US, FIXES = 2 * HOUR_US, 3
TIMES_THE_HERD, TIMES_ITS_OWN = 3.5, 2
MOST_SPACINGS = 3
# The dwell may be spread over so long, since a herd on its way to be milked can pass close by.
BROKEN_US = 6 * HOUR_US


def _alone_m(scene: Scene, group: int, first_slot: int, last_slot: int) -> Floats:
    return distance_to_company_m(scene.shared(whereabouts, group, first_slot, last_slot).points_m)


def _kept_apart(animal: Ints, slot: Ints, apart: Bools) -> tuple[Bools, Ints]:
    """Whether it has been apart for the dwell, in one stretch or in several, and since when."""
    time_us, look = instants_us(slot), np.arange(len(slot))
    before: Ints = np.cumsum(apart) - apart
    order = animal * (np.ptp(slot) + BROKEN_US // SLOT_US + 1) + slot
    earliest = np.maximum(np.searchsorted(order, order - BROKEN_US // SLOT_US), look - BROKEN_US // SLOT_US)
    in_parts = apart & (before - before[earliest] >= DWELL_US // SLOT_US)
    first = np.where(
        in_parts, np.searchsorted(before + apart, before[earliest] + 1), run_starts(animal, apart)
    )
    return lasted(animal, time_us, apart, DWELL_US, FIXES) | in_parts, time_us[np.minimum(first, look)]


class Separated(SlotRule):
    problem, explained_by = "apart", ("down",)

    def applies(self, group: Group, roster: Roster) -> bool:
        return not group.solitary and len(group.animals) >= 3

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        looks = scene.with_earlier(TRACK, rows, BROKEN_US // SLOT_US)
        animal, slot, new = scene[TRACK].subject(looks), slots_of(scene, looks), np.isin(looks, rows)
        time_us, first, last = instants_us(slot), int(slot.min()), int(slot.max())
        alone_m, limit_m, usual_m = np.full((3, len(looks)), np.nan)
        for number, group, own in self.groups_among(scene, animal):
            now_m = _alone_m(scene, number, first, last)
            member = np.searchsorted(group.animals, animal[own])
            alone_m[own] = now_m[member, slot[own] - first]
            points_m = scene.shared(whereabouts, number, first, last).points_m
            radius_m = median(np.linalg.norm(points_m - median(points_m, axis=0), axis=2), axis=0)
            # A large herd that is strung along a lane, or spread over a field, still keeps close company.
            spacing_m = median(now_m, axis=0)
            herd_m = np.clip(radius_m, spacing_m, MOST_SPACINGS * spacing_m)[slot[own] - first]
            limit_m[own] = np.maximum(group.limits.separated_m or 0, TIMES_THE_HERD * herd_m)
            if (new & _kept_apart(animal, slot, alone_m > limit_m)[0])[own].any():
                earlier_m = scene.shared(_alone_m, number, first - BASELINE_SLOTS, last)
                held_m = -trailing_max(-earlier_m, DWELL_US // SLOT_US)
                peaks_m = usual_peak(held_m, np.arange(BASELINE_SLOTS, held_m.shape[1]), SLOTS_A_DAY)
                # Only of grazers is it known beforehand that they keep together.
                usual_m[own] = np.nan_to_num(
                    peaks_m[member, slot[own] - first], nan=0 if group.grazes else np.inf
                )
        bad = alone_m > np.fmax(limit_m, TIMES_ITS_OWN * usual_m)
        wrong, since_us = _kept_apart(animal, slot, bad)
        fine = lasted(animal, time_us, alone_m < 0.6 * limit_m, HOUR_US, 2)

        def tell(at: int) -> Story:
            number = int(scene.cast.group_of[animal[at]])
            shown = np.arange(slot[at] - SLOTS_A_DAY, slot[at] + 1)
            all_m = scene.shared(_alone_m, number, first - BASELINE_SLOTS, last)[
                :, shown - first + BASELINE_SLOTS
            ]
            own_m = all_m[np.searchsorted(scene.cast.groups[number].animals, animal[at])]
            return Story(
                f"{scene.names[animal[at]]} is {distance(alone_m[at])} from the others, "
                f"and has been apart for {duration(time_us[at] - since_us[at])}.",
                "Distance from company",
                "m",
                {
                    "This animal": (instants_us(shown), own_m),
                    "The herd": (instants_us(shown), median(all_m, axis=0)),
                },
                max(limit_m[at], TIMES_ITS_OWN * usual_m[at]),
            )

        return Verdicts(animal, time_us, wrong & new, fine & new, since_us, tell)
