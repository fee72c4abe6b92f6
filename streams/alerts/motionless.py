"""The base of the two rules for a collar whose accelerometer feels nothing at all."""

from abc import abstractmethod

import numpy as np

from herdstream.models.kernel import Bools, Ints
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


class MotionlessRule(Rule):
    problem, severity = "down", "critical"
    judges = (HOURS,)

    @abstractmethod
    def words(self, name: str, since: str) -> str: ...

    @abstractmethod
    def fits(self, abrupt: Bools) -> Bools: ...

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        hours = scene[HOURS]
        if np.isnan(hours.values[rows, VEDBA]).all():
            return None
        looks = scene.with_earlier(HOURS, rows, 80, 4 * DAY_US)
        looks = looks[~np.isnan(hours.values[looks, VEDBA])]
        animal, time_us, vedba = hours.subject(looks), hours.time_us(looks), hours.values[looks, VEDBA]
        still, new = vedba < MOTIONLESS_M_S2, np.isin(looks, rows)
        needed = scene.cast.limit("no_motion_hours")[animal].astype(np.int64)
        # Only the hour in which it has first lasted decides which of the two rules speaks.
        start = np.minimum(run_starts(animal, still), np.arange(len(looks)))
        wrong = still & (np.arange(len(looks)) - start + 1 >= needed)
        before = np.maximum(start - 1, 0)
        abrupt = (animal[before] == animal) & (time_us[start] - time_us[before] <= HOUR_US)
        abrupt &= vedba[before] >= UP_AND_ABOUT_M_S2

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
            animal, time_us, new & wrong & self.fits(abrupt), new & fine, time_us[start] - HOUR_US, tell
        )
