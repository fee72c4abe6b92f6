"""An animal's grazing has dropped together with its pace or its rumination, which says more than either alone."""

from herdstream.streams.alerts.behaviour import DropRule
from herdstream.streams.alerts.feeds import HOURS, REPORTS
from herdstream.streams.alerts.measures import GRAZING, GRAZING_PACE, RUMINATION


class Unwell(DropRule):
    judges = (HOURS, REPORTS)
    setting = "unwell_drop"
    indices = ((GRAZING, RUMINATION), (GRAZING, GRAZING_PACE), (GRAZING, RUMINATION, GRAZING_PACE))
    false_chance = 5e-6
    words = "{name} may be unwell: grazing and other activity have been down by {percent}% for {span}."
