"""An animal has been away from the others for hours, much further than it or they ordinarily are."""

import numpy as np

from herdstream.models.baselines import median, trailing_max, usual_peak
from herdstream.models.cohesion import distance_to_company_m
from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import HOUR_US
from herdstream.records.roster import Roster
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.dwell import lasted, verdicts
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


def _alone_m(scene: Scene, group: int, first_slot: int, last_slot: int) -> Floats:
    return distance_to_company_m(scene.shared(whereabouts, group, first_slot, last_slot).points_m)


class Separated(SlotRule):
    problem, explained_by = "apart", ("down",)

    def applies(self, group: Group, roster: Roster) -> bool:
        return not group.solitary and len(group.animals) >= 3

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        looks = scene.with_earlier(TRACK, rows, DWELL_US // SLOT_US + 2)
        animal, slot, new = scene[TRACK].subject(looks), slots_of(scene, looks), np.isin(looks, rows)
        time_us, first, last = instants_us(slot), int(slot.min()), int(slot.max())
        alone_m, limit_m, usual_m = np.full((3, len(looks)), np.nan)
        for number, group in enumerate(scene.cast.groups):
            if self.applies(group, scene.roster) and (own := scene.cast.group_of[animal] == number).any():
                now_m, member = (
                    _alone_m(scene, number, first, last),
                    np.searchsorted(group.animals, animal[own]),
                )
                alone_m[own] = now_m[member, slot[own] - first]
                points_m = scene.shared(whereabouts, number, first, last).points_m
                radius_m = median(np.linalg.norm(points_m - median(points_m, axis=0), axis=2), axis=0)
                herd_m = np.maximum(median(now_m, axis=0), radius_m)[slot[own] - first]
                limit_m[own] = np.maximum(group.limits.separated_m or 0, TIMES_THE_HERD * herd_m)
                if (new & lasted(animal, time_us, alone_m > limit_m, DWELL_US, FIXES))[own].any():
                    earlier_m = scene.shared(_alone_m, number, first - BASELINE_SLOTS, last)
                    held_m = -trailing_max(-earlier_m, DWELL_US // SLOT_US)
                    peaks_m = usual_peak(held_m, np.arange(BASELINE_SLOTS, held_m.shape[1]), SLOTS_A_DAY)
                    # Only of grazers is it known beforehand that they keep together.
                    usual_m[own] = np.nan_to_num(
                        peaks_m[member, slot[own] - first], nan=0 if group.grazes else np.inf
                    )
        bad = alone_m > np.fmax(limit_m, TIMES_ITS_OWN * usual_m)
        wrong = lasted(animal, time_us, bad, DWELL_US, FIXES)
        fine = lasted(animal, time_us, alone_m < 0.6 * limit_m, HOUR_US, 2)

        def tell(at: int, since_us: int) -> Story:
            number = int(scene.cast.group_of[animal[at]])
            shown = np.arange(slot[at] - SLOTS_A_DAY, slot[at] + 1)
            all_m = scene.shared(_alone_m, number, first - BASELINE_SLOTS, last)[
                :, shown - first + BASELINE_SLOTS
            ]
            own_m = all_m[np.searchsorted(scene.cast.groups[number].animals, animal[at])]
            return Story(
                f"{scene.names[animal[at]]} is {distance(alone_m[at])} from the others, "
                f"and has been apart for {duration(time_us[at] - since_us)}.",
                "Distance from company",
                "m",
                {
                    "This animal": (instants_us(shown), own_m),
                    "The herd": (instants_us(shown), median(all_m, axis=0)),
                },
                max(limit_m[at], TIMES_ITS_OWN * usual_m[at]),
            )

        return verdicts(animal, time_us, new, bad, wrong, fine, tell)
