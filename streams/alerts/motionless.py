"""The base of the two rules for a collar whose accelerometer feels nothing at all."""

from abc import abstractmethod

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.ledger import run_starts
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import lasted
from herdstream.streams.alerts.feeds import HOURS, VEDBA, Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

# An hour's mean VeDBA. A sensor's own noise is below this, and a sleeping animal's breaths and shifts are above.
MOTIONLESS_M_S2 = 0.06
# Above a resting animal's, and below a feeding one's.
UP_AND_ABOUT_M_S2 = 0.5
# A collar that has come off cools within the hour. A body keeps one warm for much longer.
COOLED_C = 6.0
WARMTH = Feed("warmth", "readings", ("temperature_c",), HOUR_US, 4 * DAY_US + 6 * HOUR_US, combine="max")


def _cooling_c(scene: Scene, animal: Ints, stopped_us: Ints) -> Floats:
    """From before the collar stopped to two hours after, beyond what it did the day before. NaN if unknown."""
    if not (warmth := scene[WARMTH]):
        return np.full(len(animal), np.nan)
    at_us = stopped_us[:, None] + np.array([-1, 2, -25, -22]) * HOUR_US
    rows = warmth.latest(animal[:, None], at_us)
    found_c = np.where(
        (rows >= 0) & (at_us - warmth.time_us(rows) <= HOUR_US), warmth.values[rows, 0], np.nan
    )
    return np.asarray(found_c[:, 0] - found_c[:, 1] - np.nan_to_num(found_c[:, 2] - found_c[:, 3]))


class MotionlessRule(Rule):
    problem, severity = "down", "critical"
    judges, reads = (HOURS,), (WARMTH,)

    @abstractmethod
    def words(self, name: str, since: str) -> str: ...

    @abstractmethod
    def fits(self, came_off: Bools) -> Bools: ...

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        hours = scene[HOURS]
        if np.isnan(hours.values[rows, VEDBA]).all():
            return None
        looks = scene.with_earlier(HOURS, rows, 74, 3 * DAY_US + 3 * HOUR_US)
        looks = looks[~np.isnan(hours.values[looks, VEDBA])]
        animal, time_us, vedba = hours.subject(looks), hours.time_us(looks), hours.values[looks, VEDBA]
        still, new = vedba < MOTIONLESS_M_S2, np.isin(looks, rows)
        needed = scene.cast.limit("no_motion_hours")[animal].astype(np.int64)
        start = np.minimum(run_starts(animal, still), np.arange(len(looks)))
        # Which rule speaks depends on how the stillness began, so it is decided while that is still in view.
        wrong = still & (np.arange(len(looks)) - start + 1 == needed)
        before = np.maximum(start - 1, 0)
        came_off = (animal[before] == animal) & (time_us[start] - time_us[before] <= HOUR_US)
        came_off &= vedba[before] >= UP_AND_ABOUT_M_S2
        cooling_c = np.where(needed >= 2, _cooling_c(scene, animal, time_us[start] - HOUR_US), np.nan)
        came_off = np.where(np.isnan(cooling_c), came_off, cooling_c >= COOLED_C)

        def tell(at: int) -> Story:
            shown = hours.between(animal[at], time_us[at] - 2 * DAY_US, time_us[at])
            return Story(
                self.words(scene.names[animal[at]], scene.when(time_us[start[at]] - HOUR_US)),
                "Movement that the collar felt",
                "m/s²",
                {"VeDBA": (hours.time_us(shown), hours.values[shown, VEDBA].astype(float))},
                MOTIONLESS_M_S2,
            )

        fine = lasted(animal, time_us, vedba > 2 * MOTIONLESS_M_S2, 0, 2)
        return Verdicts(
            animal, time_us, new & wrong & self.fits(came_off), new & fine, time_us[start] - HOUR_US, tell
        )
