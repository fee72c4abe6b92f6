"""The herd has run, as when dogs, a predator or a vehicle disturb it."""

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import HOUR_US, MINUTE_US, SECOND_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed, numbers
from herdstream.streams.alerts.peaks import PEAKS_KEPT_US, herd_usual_peak
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story, distance, duration

# GPS jitter alone gives the centre of a small herd a long path. With this, a run must also get some 20 m.
LEAST_DIRECTEDNESS = 0.25


def _along_path(herd: pa.Table) -> Floats:
    """A herd that is chased round its paddock gets nowhere, so its speed is taken along its centre's path."""
    values = numbers(herd, *_COLUMNS)
    values[:, 0] /= np.fmax(np.nan_to_num(values[:, 3], nan=1), LEAST_DIRECTEDNESS)
    return values[:, :3]


_COLUMNS = ("speed_m_s", "step_s", "animals", "directedness")
SPEEDS = Feed("speeds", "herd", _COLUMNS, MINUTE_US, 2 * HOUR_US, 12, by="herd_id", derive=_along_path)
PEAKS = Feed("speed_peaks", "herd", _COLUMNS, HOUR_US, PEAKS_KEPT_US, 1, "max", "herd_id", _along_path)
CALM_US = 30 * MINUTE_US
TIMES_THE_USUAL = 1.3


class Stampede(Rule):
    problem, about, judges, reads, urgent = "disturbance", "herd_id", (SPEEDS,), (PEAKS,), True

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        ledger, herd = scene[SPEEDS], scene.cast.main
        running_m_s = herd.limits.stampede_m_s or 0
        if not (ledger.values[rows, 0] > running_m_s).any() and self.name not in scene.open_rules:
            return None
        looks = scene.with_earlier(SPEEDS, rows, CALM_US // MINUTE_US + 1)
        time_us, (speed_m_s, step_s, animals) = ledger.time_us(looks), ledger.values[looks].T.astype(float)
        # Only of grazers is it known beforehand that they seldom run.
        usual_m_s = np.nan_to_num(herd_usual_peak(scene[PEAKS], time_us), nan=0 if herd.grazes else 1e9)
        limit_m_s = np.maximum(running_m_s, TIMES_THE_USUAL * usual_m_s)
        wrong = (speed_m_s > limit_m_s) & (animals >= 3) & (step_s > 0)
        fine = lasted(0 * looks, time_us, ~wrong, CALM_US, 2)

        def tell(at: int, _: int) -> Story:
            shown = ledger.between(0, time_us[at] - 2 * HOUR_US, time_us[at])
            return Story(
                f"The herd has bolted: it covered {distance(speed_m_s[at] * step_s[at])} "
                f"in {duration(step_s[at] * SECOND_US)}.",
                "Speed of the herd",
                "m/s",
                {"Speed": (ledger.time_us(shown), ledger.values[shown, 0].astype(float))},
                limit_m_s[at],
            )

        return verdicts(0 * looks, time_us, np.isin(looks, rows), wrong, wrong, fine, tell)
