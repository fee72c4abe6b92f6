"""An animal grazes less, by its acceleration or else by what its collar reports."""

from herdstream.models.kernel import Floats, Ints
from herdstream.streams.alerts.behaviour import BehaviourRule, lacks, reported_minutes
from herdstream.streams.alerts.feeds import GRAZING, HOURS, REPORTS, Feed
from herdstream.streams.alerts.scene import Scene


class LowGrazing(BehaviourRule):
    judges, setting = (HOURS, REPORTS), "grazing_drop"
    words = "{name} has grazed {percent}% less than expected over the last {hours} hours."

    def measure(self, scene: Scene, feed: Feed, rows: Ints) -> tuple[Floats, str, str]:
        if feed is HOURS:
            return 60.0 * scene[HOURS].values[rows, GRAZING], "Grazing", "min an hour"
        minutes = reported_minutes(scene, feed, rows, GRAZING)
        return minutes * lacks(scene, feed, rows, HOURS, GRAZING), "Grazing", "min a report"
