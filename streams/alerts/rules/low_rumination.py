"""An animal chews the cud less, by its acceleration or else by what its collar reports."""

from herdstream.streams.alerts.behaviour import DropRule
from herdstream.streams.alerts.feeds import HOURS, REPORTS
from herdstream.streams.alerts.measures import RUMINATION


class LowRumination(DropRule):
    judges, setting, indices = (HOURS, REPORTS), "rumination_drop", ((RUMINATION,),)
    # No other rule sees this problem, so it gets the largest part.
    false_chance = 2e-4
    words = "{name} has ruminated {percent}% less than expected for {span}."
