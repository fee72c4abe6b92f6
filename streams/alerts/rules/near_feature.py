"""An animal has come close to a village, a road or the like."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Limits
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.places import DistanceRule, place, positions
from herdstream.streams.alerts.scene import Scene


class NearFeature(DistanceRule):
    problem, hasty = "proximity", True

    def applies(self, group: Group, roster: Roster) -> bool:
        return bool(group.limits.near_m)

    def measure(self, scene: Scene, limits: Limits, rows: Ints) -> tuple[Floats, Floats, list[str], Ints]:
        near_m, lon_lat, margin_m = limits.near_m or {}, positions(scene, rows), limits.fence_margin_m or 0
        away_m = np.array(
            [
                place(scene, name).outside_m(lon_lat, reach_m=each_m + margin_m)
                for name, each_m in near_m.items()
            ]
        )
        past_m = np.array(list(near_m.values()))[:, None] - away_m
        which = past_m.argmax(axis=0)
        return away_m[which, np.arange(len(rows))], past_m.max(axis=0), list(near_m), which

    def words(self, name: str, how_far: str, what: str) -> tuple[str, str]:
        return f"{name} is {how_far} from {what}.", f"Distance from {what}"
