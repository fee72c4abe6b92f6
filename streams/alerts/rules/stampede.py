"""The herd has run, as when dogs, a predator or a vehicle disturb it."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import HOUR_US, MINUTE_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.peaks import PEAKS_KEPT_US, herd_usual_peak
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

SPEEDS = Feed("speeds", "herd", ("speed_m_s", "step_s", "animals"), MINUTE_US, 2 * HOUR_US, 12, by="herd_id")
PEAKS = Feed("speed_peaks", "herd", ("speed_m_s",), HOUR_US, PEAKS_KEPT_US, combine="max", by="herd_id")
CALM_US = 30 * MINUTE_US
# A run is taken to last this long, so over a longer step it shows as a lower speed.
RUN_S = 120
TIMES_THE_USUAL = 1.5


class Stampede(Rule):
    problem, about, judges, reads, urgent = "disturbance", "herd_id", (SPEEDS,), (PEAKS,), True

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        ledger, herd = scene[SPEEDS], scene.cast.main
        running_m_s = herd.limits.stampede_m_s or 0
        least_m_s = running_m_s * np.minimum(RUN_S / ledger.values[:, 1], 1)
        if not (ledger.values[rows, 0] > least_m_s[rows]).any() and self.name not in scene.open_rules:
            return None
        looks = scene.with_earlier(SPEEDS, rows, CALM_US // MINUTE_US + 1)
        time_us, (speed_m_s, step_s, animals) = ledger.time_us(looks), ledger.values[looks].T.astype(float)
        usual_m_s = herd_usual_peak(scene[PEAKS], time_us, around_h=2)
        limit_m_s = np.maximum(least_m_s[looks], TIMES_THE_USUAL * usual_m_s)
        if herd.grazes:
            limit_m_s = np.fmin(limit_m_s, np.fmax(running_m_s, 1.2 * usual_m_s))
        wrong = (speed_m_s > limit_m_s) & (animals >= 3) & (step_s <= 1800)
        fine = lasted(0 * looks, time_us, ~wrong, CALM_US, 2)

        def tell(at: int, _: int) -> Story:
            shown = ledger.between(0, time_us[at] - 2 * HOUR_US, time_us[at])
            return Story(
                f"The herd has bolted: it covered {round(speed_m_s[at] * step_s[at], -1):.0f} m "
                f"in {step_s[at] / 60:.0f} min.",
                "Speed of the herd",
                "m/s",
                {"Speed": (ledger.time_us(shown), ledger.values[shown, 0].astype(float))},
                limit_m_s[at],
            )

        return verdicts(0 * looks, time_us, np.isin(looks, rows), wrong, wrong, fine, tell)
