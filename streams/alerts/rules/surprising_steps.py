"""A run of an animal's steps goes against the published step-selection model, as its earlier steps did not."""

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US
from herdstream.streams.alerts.feeds import Feed, numbers
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

RUN_STEPS = 24
EARLIER_CELLS, LEAST_EARLIER_STEPS = 96, 48
# In nats. One wild step, such as a stray fix, is no run.
MOST_EXCESS = 3.0
# Over hundreds of steps a trifle is many standard errors, so the rise must be large too.
LEAST_RISE, LEAST_STANDARD_ERRORS = 0.4, 4.5
LONGEST_LOOK_US = 400 * DAY_US


def _sums(steps: pa.Table) -> Floats:
    """The count, the surprise beyond what the model expected, that squared, and the model's own variance."""
    surprise, expected, spread = numbers(steps, "surprise", "expected", "spread").T
    excess = np.minimum(surprise - expected, MOST_EXCESS)
    return np.where(np.isnan(excess + spread), np.nan, [np.ones(len(excess)), excess, excess**2, spread**2]).T


STEPS = Feed(
    "steps",
    "steps",
    ("surprise", "expected", "spread"),
    10 * MINUTE_US,
    HOUR_US,
    RUN_STEPS + EARLIER_CELLS,
    "sum",
    derive=_sums,
)


class SurprisingSteps(Rule):
    problem, severity = "unusual", "info"
    judges = (STEPS,)
    explained_by = ("down", "disturbance")

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        ledger, looks = scene[STEPS], scene.with_earlier(STEPS, rows, STEPS.keep_rows, LONGEST_LOOK_US)
        animal = ledger.subject(looks)
        time_us = ledger.time_us(looks)
        cells = ledger.values[looks].astype(float)
        totals, end = np.vstack([np.zeros(4), cells.cumsum(axis=0)]), np.arange(1, len(looks) + 1)
        own_first = np.searchsorted(animal, animal)
        first = np.maximum(np.searchsorted(totals[:, 0], totals[end, 0] - RUN_STEPS, "right") - 1, own_first)
        steps, excess, _, modelled = (totals[end] - totals[first]).T
        earlier, earlier_excess, squares, _ = (
            totals[first] - totals[np.maximum(first - EARLIER_CELLS, own_first)]
        ).T
        known = np.isin(looks, rows) & (steps >= RUN_STEPS) & (earlier >= LEAST_EARLIER_STEPS)
        earlier = np.maximum(earlier, 1)
        # An animal that the model never suited is held to its own record.
        usual = np.maximum(earlier_excess / earlier, 0)
        variance = np.maximum(modelled / steps, squares / earlier - usual**2)
        needed = np.maximum(LEAST_STANDARD_ERRORS * np.sqrt(variance / steps), LEAST_RISE)
        rise = excess / steps - usual

        def tell(at: int) -> Story:
            shown = slice(max(own_first[at], first[at] - EARLIER_CELLS), at + 1)
            return Story(
                f"{scene.names[animal[at]]} is choosing its way unlike before: its last {steps[at]:.0f} moves go "
                "against what usually draws it. It may be worth a look.",
                "Surprise of its moves, beyond what was expected",
                "nats a step",
                {"Surprise": (time_us[shown], (excess / steps)[shown])},
                usual[at] + needed[at],
            )

        return Verdicts(
            animal,
            time_us,
            known & (rise > needed),
            known & (rise < needed / 4),
            time_us[first] - STEPS.cell_us,
            tell,
        )
