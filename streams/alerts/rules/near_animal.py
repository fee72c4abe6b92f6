"""An animal has come close to a named one, or to one of a named species."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import MINUTE_US
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Limits
from herdstream.records.species import plain_species
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.feeds import RECENT
from herdstream.streams.alerts.places import DistanceRule
from herdstream.streams.alerts.scene import Scene

# Two fixes are compared if they lie within an hour, or for fast collars within a few of their intervals.
MAX_AGE_US, LEAST_AGE_US = 66 * MINUTE_US, 15 * MINUTE_US
# Collars on one schedule fix a little apart, and upload in any order.
SLOW_US, TOGETHER_US = 50 * MINUTE_US, 5 * MINUTE_US


class NearAnimal(DistanceRule):
    problem, hasty = "proximity", True

    def applies(self, group: Group, roster: Roster) -> bool:
        return bool(group.limits.near_animal_m)

    def measure(self, scene: Scene, limits: Limits, rows: Ints) -> tuple[Floats, Floats, list[str], Ints]:
        recent, cast = scene[RECENT], scene.cast
        animal, time_us, points_m = recent.subject(rows), recent.time_us(rows), scene.points_m(RECENT, rows)
        away_m, past_m = np.full((2, len(rows)), np.nan)
        which = np.zeros(len(rows), np.int64)
        interval_us = recent.intervals_us(rows)
        max_age_us = np.clip(3 * interval_us, LEAST_AGE_US, MAX_AGE_US)
        until_us = time_us + scene.live * TOGETHER_US * (interval_us > SLOW_US)
        for key, limit_m in (limits.near_animal_m or {}).items():
            named = np.array([name == key for name in scene.names])
            named |= np.array([group.species == plain_species(key) for group in cast.groups])[cast.group_of]
            # The named one looks for the others too, if its fix may be the later of a slow pair.
            looks = np.flatnonzero(~named[animal]), np.flatnonzero(named[animal] & (interval_us > SLOW_US))
            for own, others in zip(looks, (np.flatnonzero(named), np.flatnonzero(~named)), strict=True):
                for other in others if len(own) else ():
                    theirs = recent.latest(np.full(len(own), other), until_us[own])
                    distance_m = np.linalg.norm(points_m[own] - scene.points_m(RECENT, theirs), axis=1)
                    nearer = (theirs >= 0) & (time_us[own] - recent.time_us(theirs) <= max_age_us[own])
                    nearer &= ~(limit_m - distance_m <= past_m[own])
                    away_m[own[nearer]], which[own[nearer]] = distance_m[nearer], other
                    past_m[own[nearer]] = limit_m - distance_m[nearer]
        return away_m, past_m, scene.names, which

    def words(self, name: str, how_far: str, what: str) -> tuple[str, str]:
        return f"{name} is {how_far} from {what}.", f"Distance from {what}"
