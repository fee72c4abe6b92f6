"""The herd's rolling correlation shows a shared drift, where it had shown none."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.peaks import PEAKS_KEPT_US, herd_usual_peak
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.slots import is_milking
from herdstream.streams.alerts.story import Story

_COLUMNS = ("drift", "drift_low", "drift_high", "aicc_margin")
LOOKS, LOOK_BACK_US = 72, 6 * DAY_US
INDICES = Feed("indices", "correlation", _COLUMNS, 10 * MINUTE_US, HOUR_US, LOOKS, by="herd_id")
PEAKS = Feed("drift_peaks", "correlation", ("drift",), HOUR_US, PEAKS_KEPT_US, combine="max", by="herd_id")
# AICc alone calls a quarter of independent herds correlated.
AICC_MARGIN = 10


class Drift(Rule):
    problem, severity, about, judges, reads = "travel", "info", "herd_id", (INDICES,), (PEAKS,)

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        ledger, least = scene[INDICES], scene.cast.main.limits.drift_index or 0
        if not (ledger.values[rows, 1] > least).any() and self.name not in scene.open_rules:
            return None
        looks = scene.with_earlier(INDICES, rows, LOOKS, LOOK_BACK_US)
        time_us, (drift, low, high, margin) = ledger.time_us(looks), ledger.values[looks].T.astype(float)
        # The usual peak rests on a whole day only once there was one a day ago.
        usual, before = (herd_usual_peak(scene[PEAKS], time_us - each) for each in (0, DAY_US))
        limit = np.where(np.isnan(before), np.nan, least + usual)
        # It is a change only if an interval not long ago lay wholly under this one.
        earlier = np.maximum(np.arange(len(looks))[:, None] - np.arange(LOOKS - 2), 0)
        changed = (
            (high[earlier] < low[:, None]) & (time_us[:, None] - time_us[earlier] < LOOK_BACK_US - DAY_US)
        ).any(axis=1)
        bad = (low > limit) & (margin > AICC_MARGIN) & changed & ~is_milking(scene, time_us)

        def tell(at: int, _: int) -> Story:
            shown = np.unique(earlier[at])
            shown = shown[time_us[at] - time_us[shown] < LOOK_BACK_US]
            return Story(
                f"The herd has begun to travel together: {drift[at]:.0%} of its movement is in one direction.",
                "Share of movement that is shared drift",
                "",
                {"Drift": (time_us[shown], drift[shown]), "At least": (time_us[shown], low[shown])},
                limit[at],
            )

        wrong = lasted(0 * looks, time_us, bad, 0, 2)
        fine = lasted(0 * looks, time_us, drift < least / 2, HOUR_US, 2)
        return verdicts(0 * looks, time_us, np.isin(looks, rows), bad, wrong, fine, tell)
