"""The herd has gone much further together than it does on an ordinary day.

The rolling correlation spans 60 steps, in which a journey of some hours hardly shows. Here the share of movement
that the animals have in common is taken over the journey alone.
"""

import numpy as np

from herdstream.models.baselines import PEAK_DAYS, earlier_days, trailing_max
from herdstream.models.kernel import Floats, Ints
from herdstream.models.positions.cohesion import shared_move
from herdstream.models.units import HOUR_US
from herdstream.records.roster import Roster
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.dwell import lasted
from herdstream.streams.alerts.feeds import SLOT_US, Feed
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

SPANS_SLOTS = (3, 16)
LEAST_SHARED, TIMES_THE_FURTHEST, MIN_DAYS = 0.8, 2, 3
CALM_SLOTS = 6


def _moves(scene: Scene, first_slot: int, last_slot: int) -> Floats:
    """As [distance or share, span, slot]."""
    points_m = scene.shared(
        whereabouts, scene.cast.main_number, first_slot - max(SPANS_SLOTS), last_slot
    ).points_m
    now = np.arange(max(SPANS_SLOTS), points_m.shape[1])
    return np.stack([shared_move(points_m[:, now] - points_m[:, now - span]) for span in SPANS_SLOTS], axis=1)


class Travel(SlotRule):
    problem, severity, about = "travel", "info", "herd_id"

    def applies(self, group: Group, roster: Roster) -> bool:
        return not group.solitary and len(group.animals) >= 3

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        new_slots, least_m = slots_of(scene, rows), scene.cast.main.limits.travel_m or 0
        first, last = int(new_slots.min()) - CALM_SLOTS, int(new_slots.max())
        moved_m, shared = _moves(scene, first, last)
        if not (moved_m > least_m).any() and self.name not in scene.open_rules:
            return None
        slot, (earlier_m, _) = np.arange(first, last + 1), _moves(scene, first - BASELINE_SLOTS, last)
        days_m = earlier_days(
            trailing_max(earlier_m, SLOTS_A_DAY), slot - first + BASELINE_SLOTS, SLOTS_A_DAY, PEAK_DAYS
        )
        furthest_m = np.where(
            np.sum(~np.isnan(days_m), axis=-1) >= MIN_DAYS, np.fmax.reduce(days_m, axis=-1), np.nan
        )
        limit_m = np.maximum(least_m, TIMES_THE_FURTHEST * furthest_m)
        far = (moved_m > limit_m) & (shared > LEAST_SHARED)
        time_us, new, span = instants_us(slot), np.isin(slot, new_slots), far.argmax(axis=0)
        span_us = np.array(SPANS_SLOTS)[span] * SLOT_US
        calm = ~(moved_m > np.fmax(limit_m, least_m) / 2).any(axis=0)

        def tell(at: int) -> Story:
            shown = np.arange(slot[at] - 3 * SLOTS_A_DAY, slot[at] + 1)
            return Story(
                f"The herd is on the move: it has gone {distance(moved_m[span[at], at])} together "
                f"in {duration(span_us[at])}.",
                f"Distance that the herd went in {duration(span_us[at])}",
                "m",
                {"Distance": (instants_us(shown), earlier_m[span[at], shown - first + BASELINE_SLOTS])},
                limit_m[span[at], at],
            )

        fine = lasted(0 * slot, time_us, calm, 2 * HOUR_US, 2)
        return Verdicts(0 * slot, time_us, new & far.any(axis=0), new & fine, time_us - span_us, tell)
