"""The herd has begun to travel together, by its movement correlation."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.peaks import PEAKS_KEPT_US, herd_usual_peak
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

INDICES = Feed(
    "indices", "correlation", ("drift", "drift_low", "aicc_margin"), 10 * MINUTE_US, DAY_US, 12, by="herd_id"
)
PEAKS = Feed("drift_peaks", "correlation", ("drift",), HOUR_US, PEAKS_KEPT_US, combine="max", by="herd_id")


class Travel(Rule):
    problem, severity, about, judges, reads = "travel", "info", "herd_id", (INDICES,), (PEAKS,)

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        ledger, looks = scene[INDICES], scene.with_earlier(INDICES, rows, 12)
        time_us, (drift, low, margin) = ledger.time_us(looks), ledger.values[looks].T.astype(float)
        limit = np.maximum(scene.cast.main.limits.travel_drift or 0, herd_usual_peak(scene[PEAKS], time_us))
        bad = (low > limit) & (margin > 10)

        def tell(at: int, _: int) -> Story:
            shown = ledger.between(0, time_us[at] - DAY_US, time_us[at])
            series = ledger.time_us(shown), ledger.values[shown, 0].astype(float)
            return Story(
                "The herd has begun to travel together.",
                "Share of movement",
                "",
                {"Drift": series},
                limit[at],
            )

        wrong, fine = (
            lasted(0 * looks, time_us, bad, 0, 2),
            lasted(0 * looks, time_us, drift < limit / 2, HOUR_US, 2),
        )
        return verdicts(0 * looks, time_us, np.isin(looks, rows), bad, wrong, fine, tell)
