"""The herd is in two parts, further apart than it ordinarily gets at this time of day."""

import numpy as np

from herdstream.models.baselines import median, usual_peak
from herdstream.models.kernel import Floats, Ints
from herdstream.models.positions.cohesion import widest_gap_m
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
    is_milking,
    slots_of,
    whereabouts,
)
from herdstream.streams.alerts.story import Story, distance, duration

DWELL_US, FIXES = HOUR_US, 3
# Before it is known what the herd does in a day, a milking must not pass for a split.
FIRST_DAY_DWELL_US = 4 * HOUR_US
TIMES_THE_USUAL, AROUND_SLOTS = 2, 4


def _gaps_m(scene: Scene, first_slot: int, last_slot: int) -> tuple[Floats, Ints]:
    return widest_gap_m(scene.shared(whereabouts, scene.cast.main_number, first_slot, last_slot).points_m)


class Split(SlotRule):
    problem, about = "split", "herd_id"

    def applies(self, group: Group, roster: Roster) -> bool:
        return not group.solitary and len(group.animals) >= 4

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        herd, new_slots = scene.cast.main, slots_of(scene, rows)
        first, last = int(new_slots.min()) - SLOTS_A_DAY // 2, int(new_slots.max())
        slot = np.arange(first, last + 1)
        time_us, new, subject = instants_us(slot), np.isin(slot, new_slots), 0 * slot
        gap_m, smaller = _gaps_m(scene, first, last)
        limit_m = np.full(len(slot), herd.limits.split_m, float)
        bad = wrong = (gap_m > limit_m) & ~is_milking(scene, time_us)
        if (new & lasted(subject, time_us, bad, DWELL_US, FIXES)).any():
            earlier_m, _ = scene.shared(_gaps_m, first - BASELINE_SLOTS, last)
            usual_m = usual_peak(earlier_m, slot - first + BASELINE_SLOTS, SLOTS_A_DAY, AROUND_SLOTS)
            limit_m = np.fmax(limit_m, TIMES_THE_USUAL * usual_m)
            bad = bad & (gap_m > limit_m) & (herd.grazes | ~np.isnan(usual_m))
            latest = scene[TRACK].latest(herd.animals[:, None], time_us)
            intervals_us = np.where(
                latest >= 0, scene[TRACK].intervals_us(latest.ravel()).reshape(latest.shape), np.nan
            )
            dwell_us = np.where(np.isnan(usual_m), FIRST_DAY_DWELL_US, DWELL_US)
            slowest_us = np.minimum((FIXES - 1) * median(intervals_us, axis=0), 22 * SLOT_US)
            wrong = lasted(subject, time_us, bad, np.fmax(dwell_us, slowest_us), FIXES)
        else:
            wrong = np.zeros(len(slot), bool)
        fine = lasted(subject, time_us, gap_m < 0.6 * (herd.limits.split_m or 0), HOUR_US, 2)

        def tell(at: int, since_us: int) -> Story:
            shown = np.arange(slot[at] - SLOTS_A_DAY, slot[at] + 1)
            return Story(
                f"The herd has been split for {duration(time_us[at] - since_us)}: "
                f"{smaller[at]} animals are {distance(gap_m[at])} from the rest.",
                "Widest gap in the herd",
                "m",
                {"Gap": (instants_us(shown), earlier_m[shown - first + BASELINE_SLOTS])},
                limit_m[at],
            )

        return verdicts(subject, time_us, new, bad, wrong, fine, tell)
