"""An animal covers less ground, as when it is lame or hurt."""

from herdstream.streams.alerts.behaviour import DropRule
from herdstream.streams.alerts.feeds import MOVES
from herdstream.streams.alerts.measures import PACE


class Slow(DropRule):
    judges, setting, indices = (MOVES,), "slow_drop", ((PACE,),)
    false_chance = 1e-4
    words = "{name} has moved {percent}% less than expected for {span}."
