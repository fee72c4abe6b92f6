"""An animal has stayed on one spot for longer than it, or its herd, ordinarily rests."""

import numpy as np

from herdstream.models.baselines import median
from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import SLACK
from herdstream.streams.alerts.feeds import HOURS, REPORTS, TRACK, Feed
from herdstream.streams.alerts.resting import has_left, herd_rest_us, is_feeding, spells, usual_rest_h
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story, duration

GRAZER_H, OTHERS_H, MOST_H = 5.0, 24.0, 72.0
MIN_FIXES = 4


class Immobile(Rule):
    problem, severity = "down", "critical"
    judges, reads = (TRACK,), (HOURS, REPORTS)

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        track = scene[TRACK]
        animal, time_us = track.subject(rows), track.time_us(rows)
        start, fixes, covered_us = spells(scene, rows).T
        set_h = scene.cast.limit("immobile_hours")[animal]
        needed_h = np.where(np.isnan(set_h), np.where(scene.cast.grazes[animal], GRAZER_H, OTHERS_H), set_h)
        wrong = (fixes >= MIN_FIXES) & (covered_us >= SLACK * HOUR_US * needed_h)
        if len(doubt := np.flatnonzero(wrong)):
            usual_h, flies = usual_rest_h(scene, rows[doubt])
            least_h = np.where(flies & np.isnan(set_h[doubt]), OTHERS_H, needed_h[doubt])
            needed_h[doubt] = np.maximum(least_h, 1.5 * (usual_h - 1.2))
            wrong[doubt] = covered_us[doubt] >= SLACK * HOUR_US * np.minimum(needed_h[doubt], MOST_H)
            wrong[doubt] &= ~is_feeding(scene, animal[doubt], time_us[doubt])
            wrong[doubt] &= covered_us[doubt] >= 1.25 * herd_rest_us(scene, animal[doubt], time_us[doubt])

        def tell(at: int) -> Story:
            shown = track.between(
                animal[at], time_us[at] - min(covered_us[at] + DAY_US, 4 * DAY_US), time_us[at]
            )
            spot_m = median(scene.points_m(TRACK, np.arange(start[at], rows[at] + 1)), axis=0)
            return Story(
                f"{scene.names[animal[at]]} has not moved for {duration(covered_us[at])}. "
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
