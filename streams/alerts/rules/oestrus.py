"""A cow is much more active for some hours, as she is on heat."""

from herdstream.models.kernel import Floats, Ints
from herdstream.records.roster import Roster
from herdstream.records.species import is_cattle
from herdstream.streams.alerts.behaviour import BehaviourRule
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.feeds import HOURS, SPEED, Feed
from herdstream.streams.alerts.scene import Scene


class Oestrus(BehaviourRule):
    problem, severity, explained_by = "oestrus", "info", ("down", "apart", "fence")
    judges, setting, rises, windows_h = (HOURS,), "oestrus_rise", True, (4, 8)
    words = "{name} has been {percent}% more active than expected for {hours} hours. She may be on heat."

    def applies(self, group: Group, roster: Roster) -> bool:
        return group.species is None or is_cattle(group.species)

    def min_hours(self, feed: Feed) -> int:
        return 3

    def measure(self, scene: Scene, feed: Feed, rows: Ints) -> tuple[Floats, str, str]:
        return 3600.0 * scene[HOURS].values[rows, SPEED], "Pace", "m an hour"
