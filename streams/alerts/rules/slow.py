"""An animal covers less ground, as when it is lame or hurt."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import HOUR_US
from herdstream.streams.alerts.behaviour import BehaviourRule, lacks
from herdstream.streams.alerts.feeds import HOURS, SPEED, TRACK, Feed
from herdstream.streams.alerts.scene import Scene


class Slow(BehaviourRule):
    judges, setting, windows_h = (HOURS, TRACK), "slow_drop", (24,)
    words = "{name} has moved {percent}% less than expected over the last {hours} hours."

    def min_hours(self, feed: Feed) -> int:
        return 12 if feed is HOURS else 4

    def measure(self, scene: Scene, feed: Feed, rows: Ints) -> tuple[Floats, str, str]:
        if feed is HOURS:
            return 3600.0 * scene[HOURS].values[rows, SPEED], "Pace", "m an hour"
        # Slow collars have no path within an hour, only the steps from fix to fix.
        track, pace_m_h = scene[TRACK], lacks(scene, feed, rows, HOURS, SPEED)
        rows = rows[slow := ~np.isnan(pace_m_h)]
        step_us, usual_us = track.time_us(rows) - track.time_us(rows - 1), track.intervals_us(rows)
        step_m = np.linalg.norm(scene.points_m(TRACK, rows) - scene.points_m(TRACK, rows - 1), axis=1)
        regular = (usual_us > 0) & (step_us > usual_us / 2) & (step_us < 2.5 * usual_us)
        pace_m_h[slow] = step_m * HOUR_US / np.where(regular, step_us, np.nan)
        return pace_m_h, "Pace", "m an hour"
