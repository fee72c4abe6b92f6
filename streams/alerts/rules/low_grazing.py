"""An animal grazes less, by its acceleration or else by what its collar reports."""

from herdstream.streams.alerts.behaviour import DropRule
from herdstream.streams.alerts.feeds import HOURS, REPORTS
from herdstream.streams.alerts.measures import GRAZING


class LowGrazing(DropRule):
    judges, setting, indices = (HOURS, REPORTS), "grazing_drop", ((GRAZING,),)
    words = "{name} has grazed {percent}% less than expected for {span}."
