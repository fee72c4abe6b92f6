"""An animal has come close to a named one, or to one of a named species."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import HOUR_US
from herdstream.records.roster import Roster
from herdstream.records.site_alerts import Limits
from herdstream.records.species import plain_species
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.feeds import RECENT
from herdstream.streams.alerts.places import DistanceRule
from herdstream.streams.alerts.scene import Scene

# The other animal's fix is no older than this.
MAX_AGE_US = HOUR_US + HOUR_US // 10


class NearAnimal(DistanceRule):
    problem, hasty = "proximity", True

    def applies(self, group: Group, roster: Roster) -> bool:
        return bool(group.limits.near_animal_m)

    def measure(self, scene: Scene, limits: Limits, rows: Ints) -> tuple[Floats, Floats, list[str], Ints]:
        recent, cast = scene[RECENT], scene.cast
        animal, time_us, points_m = recent.subject(rows), recent.time_us(rows), scene.points_m(RECENT, rows)
        away_m, past_m = np.full((2, len(rows)), np.nan)
        which = np.zeros(len(rows), np.int64)
        for key, limit_m in (limits.near_animal_m or {}).items():
            of_species = [
                each for group in cast.groups if group.species == plain_species(key) for each in group.animals
            ]
            for other in [scene.names.index(key)] if key in scene.names else of_species:
                theirs = recent.latest(np.full(len(rows), other), time_us)
                counts = (theirs >= 0) & (time_us - recent.time_us(theirs) <= MAX_AGE_US) & (animal != other)
                counts &= ~np.isin(animal, of_species)
                distance_m = np.linalg.norm(points_m - scene.points_m(RECENT, theirs), axis=1)
                nearer = counts & ~(limit_m - distance_m <= past_m)
                away_m[nearer], past_m[nearer], which[nearer] = (
                    distance_m[nearer],
                    limit_m - distance_m[nearer],
                    other,
                )
        return away_m, past_m, scene.names, which

    def words(self, name: str, how_far: str, what: str) -> tuple[str, str]:
        return f"{name} is {how_far} from {what}.", f"Distance from {what}"
