"""Simulated farms and reserves with problems put into them, and the scoring of alerts against that truth.

Nothing here knows how the alert rules work. See docs/simulator.md.
"""

from herdstream.offline.problems.catalogue import PROBLEMS
from herdstream.offline.problems.files import write_site, write_trial
from herdstream.offline.problems.scoring import Score, score
from herdstream.offline.problems.simulation import Delivery, Simulation
from herdstream.offline.problems.trial import Placed, Trial

__all__ = [
    "PROBLEMS",
    "Delivery",
    "Placed",
    "Score",
    "Simulation",
    "Trial",
    "score",
    "write_site",
    "write_trial",
]
