"""Verdicts that wait: trouble has to last before it counts, and so has its end."""

from collections.abc import Callable

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.ledger import run_starts
from herdstream.streams.alerts.rule import Verdicts
from herdstream.streams.alerts.story import Story

# Collars wake a little early or late, so a span of whole intervals can fall just short.
SLACK = 0.96


def lasted(subject: Ints, time_us: Ints, holds: Bools, span_us: Floats | float, looks: Ints | int) -> Bools:
    """Whether it has held for so long, and at so many looks in a row. Looks are in order of subject and time."""
    look = np.arange(len(holds))
    start = np.minimum(run_starts(subject, holds), look)
    found: Bools = holds & (look - start + 1 >= looks) & (time_us - time_us[start] >= SLACK * span_us)
    return found


def verdicts(
    subject: Ints,
    time_us: Ints,
    new: Bools,
    bad: Bools,
    wrong: Bools,
    fine: Bools,
    tell: Callable[[int, int], Story],
) -> Verdicts:
    """For the new looks. Trouble began with its run of bad ones. `tell` gets the look, and that time."""
    since_us = time_us[np.minimum(run_starts(subject, bad), np.arange(len(bad)))]
    return Verdicts(
        subject, time_us, wrong & new, fine & new, since_us, lambda at: tell(at, int(since_us[at]))
    )
