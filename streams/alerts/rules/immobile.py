"""An animal has stayed on one spot for longer than it, or its herd, ordinarily rests."""

import numpy as np

from herdstream.models.baselines import LARGE_HERD, median
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import SLACK
from herdstream.streams.alerts.feeds import GRAZING, HOURS, REPORTS, RUMINATION, TRACK, Feed
from herdstream.streams.alerts.resting import (
    began_at_bedtime,
    company,
    has_left,
    precedent,
    recent_share,
    spells,
)
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

GRAZER_H, OTHERS_H, MOST_H = 5.0, 24.0, 84.0
MIN_FIXES = 4
# Of the radius: the smallest spot, and the size of one where the collar's error is in doubt.
LEAST_SPOT, DOUBTFUL_SPOT = 0.4, 0.55
# With nothing to compare it with; and from bedtime, until two nights have been seen.
UNKNOWN_GRAZER_H, UNKNOWN_NIGHT_H = 6.0, 10.0
# GPS error that fills this much of the radius cuts rests short, so they are compared in a wider one too.
NOISY, WIDER, WIDER_MARGIN_H = 0.8, 1.5, 2.0
# Minus the logarithm of the chance that a healthy animal lies through so much of the herd's moving about.
SURPRISE = 6.5
# One of a herd is the last to rise every morning, so after a rest that they shared it takes this much more.
LATE_RISER = 1.35
# An animal that has spent this share of the last hours grazing is on its feet, whatever GPS says.
FEEDING_SHARE = 0.2
# A healthy ruminant chews for a third of the day, and most of all while it lies.
CHEWING_SHARE, STOPPED_SHARE = 0.15, 0.01


def _still_h(found: Ints) -> Floats:
    return np.asarray(found[:, 2] / HOUR_US / SLACK * (found[:, 1] >= MIN_FIXES))


def _outlasts_wider_rests(scene: Scene, rows: Ints) -> Bools:
    """A night that happens to have no stray fix must not pass for the longest that the animal ever lay."""
    before = precedent(scene, rows, WIDER)
    radius_m = WIDER * scene.cast.limit("immobile_radius_m")[scene[TRACK].subject(rows)]
    needed_h = np.fmax(before.own_h, before.kind_h) + WIDER_MARGIN_H * (1 + ~(before.kind_days >= 2))
    return np.asarray(_still_h(spells(scene, rows, radius_m)) >= needed_h)


def _is_unusual(scene: Scene, rows: Ints, least_h: Floats) -> Bools:
    """Of animals that have kept within the full radius for the least time. They may have shifted about in it."""
    cast, animal, time_us = scene.cast, scene[TRACK].subject(rows), scene[TRACK].time_us(rows)
    before, radius_m = precedent(scene, rows), cast.limit("immobile_radius_m")[animal]
    unnamed = np.array([group.species is None for group in cast.groups])[cast.group_of[animal]]
    grazes = cast.grazes[animal] & ~(unnamed & before.has_flown)
    is_set, is_young = ~np.isnan(cast.limit("immobile_hours")[animal]), ~(before.kind_days >= 2)
    least_h, is_new = np.where(grazes | is_set, least_h, OTHERS_H), np.isnan(before.kind_h)

    # The spot is as small as GPS error allows. A hunter stays at its kill for days, but shifts about there.
    scatter = np.nan_to_num(np.fmin(before.scatter_m, before.usual_scatter_m) / radius_m, nan=DOUBTFUL_SPOT)
    spot_m = radius_m * np.clip(scatter, LEAST_SPOT, np.where(grazes & ~is_new, 1, DOUBTFUL_SPOT))
    found = spells(scene, rows, spot_m)
    still_h, (surprise, shared) = _still_h(found), company(scene, rows, found[:, 0])

    # Until some nights have been seen, nobody knows how long one lasts.
    usual_h = np.fmax(before.own_h, before.kind_h) + 2 * is_young
    herd_is_up = (shared <= 0.3) & (surprise >= SURPRISE)
    unknown_h = np.select([~grazes, np.isnan(shared), herd_is_up], [MOST_H, UNKNOWN_GRAZER_H, 0], OTHERS_H)
    is_first_night = is_young & before.has_moved & ~herd_is_up & began_at_bedtime(scene, found[:, 0])
    unknown_h = np.maximum(unknown_h * is_new, UNKNOWN_NIGHT_H * is_first_night) * ~is_set
    # A usual rest of 4 hours leaves the least time as it is, and each hour more adds two.
    needed_h = np.clip(2 * usual_h - 3.2, np.maximum(least_h, unknown_h), MOST_H)
    # A herd that stays put together is housed, or asleep.
    longer = (still_h >= needed_h) & ~(shared > 0.7)
    is_noisy = np.fmax(before.scatter_m, before.usual_scatter_m) > NOISY * radius_m
    if len(noisy := np.flatnonzero(longer & is_noisy & ~is_set)):
        longer[noisy] = _outlasts_wider_rests(scene, rows[noisy])

    is_many = np.bincount(cast.group_of)[cast.group_of[animal]] >= LARGE_HERD
    enough = (
        SURPRISE * (1 + is_new) * np.maximum(2 * spot_m / radius_m, np.where(shared > 0.7, LATE_RISER, 1))
    )
    left_behind = (still_h >= least_h) & (surprise >= enough)
    left_behind &= (still_h > before.own_h) | ((before.own_h <= 1.25 * before.kind_h) & is_many)

    chewing, chewed = recent_share(scene, animal, time_us, RUMINATION, 4)
    stopped = (chewing < STOPPED_SHARE) & (chewed > CHEWING_SHARE)

    # A collar that lies on the ground can scatter more than it ever did.
    wide_h = _still_h(spells(scene, rows, np.fmin(np.maximum(before.scatter_m, spot_m), radius_m)))
    at_last = (wide_h >= np.clip(3.5 * needed_h, 2 * OTHERS_H * is_young, MOST_H)) & ~(shared > 0.9)

    is_up = recent_share(scene, animal, time_us, GRAZING, 3)[0] > FEEDING_SHARE
    # A bird that was tagged on its nest has not stopped moving: it has not started.
    could_stop = grazes | is_set | before.has_moved
    return np.asarray((longer | left_behind | stopped | at_last) & ~is_up & could_stop)


class Immobile(Rule):
    problem, severity = "down", "critical"
    judges, reads = (TRACK,), (HOURS, REPORTS)

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        track = scene[TRACK]
        animal, time_us = track.subject(rows), track.time_us(rows)
        start, _, covered_us = (found := spells(scene, rows)).T
        set_h = scene.cast.limit("immobile_hours")[animal]
        least_h = np.where(np.isnan(set_h), np.where(scene.cast.grazes[animal], GRAZER_H, OTHERS_H), set_h)
        wrong = _still_h(found) >= least_h
        if len(doubt := np.flatnonzero(wrong)):
            wrong[doubt] = _is_unusual(scene, rows[doubt], least_h[doubt])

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
