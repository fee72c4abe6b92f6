"""An animal grazes less, by its acceleration or else by what its collar reports."""

from herdstream.streams.alerts.behaviour import DropRule
from herdstream.streams.alerts.feeds import HOURS, REPORTS
from herdstream.streams.alerts.measures import GRAZING


class LowGrazing(DropRule):
    judges, setting, indices = (HOURS, REPORTS), "grazing_drop", ((GRAZING,),)
    false_chance = 5e-6
    words = "{name} has grazed {percent}% less than expected for {span}."
