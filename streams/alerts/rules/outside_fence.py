"""An animal is outside all the ground that it must stay in."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Limits
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.places import DistanceRule, place, positions
from herdstream.streams.alerts.scene import Scene


class OutsideFence(DistanceRule):
    problem, severity = "fence", "critical"

    def applies(self, group: Group, roster: Roster) -> bool:
        return bool(group.limits.stay_inside)

    def measure(self, scene: Scene, limits: Limits, rows: Ints) -> tuple[Floats, Floats, list[str], Ints]:
        names = limits.stay_inside or ()
        outside_m = place(scene, *names).outside_m(positions(scene, rows))
        what = names[0] if len(names) == 1 else "the fence"
        return outside_m, outside_m - (limits.fence_margin_m or 0), [what], np.zeros(len(rows), np.int64)

    def words(self, name: str, how_far: str, what: str) -> tuple[str, str]:
        return f"{name} is {how_far} outside {what}.", "Distance outside"
