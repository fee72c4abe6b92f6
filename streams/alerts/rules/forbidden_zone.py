"""An animal is inside a zone that it must keep out of."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Limits
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.places import DistanceRule, place, positions
from herdstream.streams.alerts.scene import Scene


class ForbiddenZone(DistanceRule):
    problem, severity, hasty = "fence", "critical", True

    def applies(self, group: Group, roster: Roster) -> bool:
        return bool(group.limits.keep_out)

    def measure(self, scene: Scene, limits: Limits, rows: Ints) -> tuple[Floats, Floats, list[str], Ints]:
        names = list(limits.keep_out or ())
        lon_lat = positions(scene, rows)
        margin_m = limits.fence_margin_m or 0
        zones = [place(scene, name) for name in names]
        depth_m = -np.array([zone.outside_m(lon_lat, depth=True, reach_m=margin_m) for zone in zones])
        # No point of a narrow zone lies as deep as the margin.
        past_m = depth_m - np.minimum([[zone.half_width_m / 2] for zone in zones], margin_m)
        which = past_m.argmax(axis=0)
        return depth_m[which, np.arange(len(rows))], past_m.max(axis=0), names, which

    def words(self, name: str, how_far: str, what: str) -> tuple[str, str]:
        return f"{name} is in {what}, {how_far} from its edge.", "Distance inside"
