"""An animal chews the cud less, by its acceleration or else by what its collar reports."""

from herdstream.models.kernel import Floats, Ints
from herdstream.streams.alerts.behaviour import BehaviourRule, lacks, reported_minutes
from herdstream.streams.alerts.feeds import HOURS, REPORTS, RUMINATION, Feed
from herdstream.streams.alerts.scene import Scene


class LowRumination(BehaviourRule):
    judges, setting = (HOURS, REPORTS), "rumination_drop"
    words = "{name} has ruminated {percent}% less than expected over the last {hours} hours."

    def measure(self, scene: Scene, feed: Feed, rows: Ints) -> tuple[Floats, str, str]:
        if feed is HOURS:
            return 60.0 * scene[HOURS].values[rows, RUMINATION], "Rumination", "min an hour"
        minutes = reported_minutes(scene, feed, rows, RUMINATION)
        return minutes * lacks(scene, feed, rows, HOURS, RUMINATION), "Rumination", "min a report"
