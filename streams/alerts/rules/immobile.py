"""An animal has stayed on one spot for longer than it, or its herd, ordinarily rests."""

import numpy as np

from herdstream.models.baselines import LARGE_HERD, median
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import SLACK
from herdstream.streams.alerts.feeds import GRAZING, HOURS, REPORTS, RUMINATION, TRACK, Feed
from herdstream.streams.alerts.resting import company, has_left, precedent, recent_share, spells
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

GRAZER_H, OTHERS_H, MOST_H = 5.0, 24.0, 84.0
MIN_FIXES = 4
# With nothing to compare it with.
UNKNOWN_GRAZER_H = 6.0
# One rest in some thousands outlasts this much of the herd's moving about.
SURPRISE = 8.0
# An animal that has spent this share of the last hours grazing is on its feet, whatever GPS says.
FEEDING_SHARE = 0.2
# A healthy ruminant chews for a third of the day, and most of all while it lies.
CHEWING_SHARE, STOPPED_SHARE = 0.15, 0.01


def _is_unusual(scene: Scene, rows: Ints, nearby_h: Floats, least_h: Floats) -> Bools:
    """`nearby_h` is how long each has kept within the full radius, where it may still have shifted about."""
    cast, animal, time_us = scene.cast, scene[TRACK].subject(rows), scene[TRACK].time_us(rows)
    own_h, kind_h, has_flown, scatter_m = precedent(scene, rows)
    radius_m = cast.limit("immobile_radius_m")[animal]
    # A hunter stays at its kill for days, but shifts about there.
    scatter_m = np.minimum(scatter_m, np.where(cast.grazes[animal], 1, 0.5) * radius_m)
    start, fixes, covered_us = spells(scene, rows, scatter_m).T
    still_h, (surprise, shared) = (
        covered_us / HOUR_US / SLACK * (fixes >= MIN_FIXES),
        company(scene, rows, start),
    )
    unnamed = np.array([group.species is None for group in cast.groups])[cast.group_of[animal]]
    is_many = np.bincount(cast.group_of)[cast.group_of[animal]] >= LARGE_HERD
    is_set = ~np.isnan(cast.limit("immobile_hours")[animal])
    least_h = np.where(unnamed & has_flown & ~is_set, OTHERS_H, least_h)

    # Until a night has been seen, nobody knows how long one lasts.
    unknown_h = np.where(
        is_set,
        0,
        np.where(least_h > GRAZER_H, MOST_H, np.where(np.isnan(shared), UNKNOWN_GRAZER_H, OTHERS_H)),
    )
    usual_h = np.fmax(own_h, kind_h)
    needed_h = np.clip(2 * usual_h - 3.2, np.where(np.isnan(kind_h), unknown_h, 0), MOST_H)
    # A herd that stays put together is housed, or asleep.
    longer = (still_h >= needed_h) & ~(shared > 0.7)
    left_behind = (
        surprise >= SURPRISE * (1 + np.isnan(kind_h)) * np.maximum(2 * scatter_m / radius_m, 1)
    ) & ((still_h > own_h) | (own_h <= 1.25 * kind_h) & is_many)
    chewing, chewed = recent_share(scene, animal, time_us, RUMINATION, 4)
    stopped = (chewing < STOPPED_SHARE) & (chewed > CHEWING_SHARE)
    found = (still_h >= least_h) & (longer | left_behind) | stopped
    # A collar that lies on the ground can scatter more than it ever did.
    found |= (nearby_h >= np.minimum(3.5 * np.maximum(least_h, needed_h), MOST_H)) & ~(shared > 0.9)
    unusual: Bools = found & ~(recent_share(scene, animal, time_us, GRAZING, 3)[0] > FEEDING_SHARE)
    return unusual


class Immobile(Rule):
    problem, severity = "down", "critical"
    judges, reads = (TRACK,), (HOURS, REPORTS)

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        track = scene[TRACK]
        animal, time_us = track.subject(rows), track.time_us(rows)
        start, fixes, covered_us = spells(scene, rows).T
        set_h = scene.cast.limit("immobile_hours")[animal]
        least_h = np.where(np.isnan(set_h), np.where(scene.cast.grazes[animal], GRAZER_H, OTHERS_H), set_h)
        still_h = covered_us / HOUR_US / SLACK
        wrong = (fixes >= MIN_FIXES) & (still_h >= least_h)
        if len(doubt := np.flatnonzero(wrong)):
            wrong[doubt] = _is_unusual(scene, rows[doubt], still_h[doubt], least_h[doubt])

        def tell(at: int) -> Story:
            shown = track.between(
                animal[at], time_us[at] - min(covered_us[at] + DAY_US, 4 * DAY_US), time_us[at]
            )
            spot_m = median(scene.points_m(TRACK, np.arange(start[at], rows[at] + 1)), axis=0)
            return Story(
                f"{scene.names[animal[at]]} has not moved since {scene.when(track.time_us(start[[at]])[0])}. "
                "It may be down, or its collar may have come off.",
                "Distance from where it lies",
                "m",
                {
                    "Distance": (
                        track.time_us(shown),
                        np.linalg.norm(scene.points_m(TRACK, shown) - spot_m, axis=1),
                    )
                },
                scene.cast.limit("immobile_radius_m")[animal[at]],
            )

        return Verdicts(animal, time_us, wrong, has_left(scene, rows), track.time_us(start), tell)
