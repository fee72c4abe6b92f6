"""A measured variable, such as biomass, is under its threshold: by the estimate, or by the last measurement."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

# A measurement speaks for the pasture until the next one, or for this long.
STANDS_US = 8 * DAY_US
PASTURE = Feed(
    "pasture", "environment", ("estimate", "measured"), HOUR_US, STANDS_US + DAY_US, 1, "max", "variable"
)
LOW_HOURS, RECOVERED_HOURS = 6, 12


class PastureLow(Rule):
    problem, severity, judges, about = "pasture", "info", (PASTURE,), "variable"

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        ledger, looks = scene[PASTURE], scene.with_earlier(PASTURE, rows, 10**6, PASTURE.keep_us)
        variable, time_us = ledger.subject(looks), ledger.time_us(looks)
        estimate, measured = ledger.values[looks].T.astype(float)
        last = np.maximum.accumulate(np.arange(len(looks)) * ~np.isnan(measured))
        standing = np.where(
            (variable[last] == variable) & (time_us - time_us[last] < STANDS_US), measured[last], np.nan
        )
        names, below = scene.history.subjects["variable"], scene.cast.main.limits.pasture_below or {}
        limit = np.array([below.get(name, np.nan) for name in names])[variable]
        level = np.fmin(estimate, standing)
        wrong = lasted(variable, time_us, estimate < limit, 0, LOW_HOURS) | (measured < limit)
        fine = lasted(variable, time_us, level > limit + 0.05 * np.abs(limit), 0, RECOVERED_HOURS) | np.isnan(
            limit
        )

        def tell(at: int, _: int) -> Story:
            shown = (
                (variable == variable[at]) & (time_us <= time_us[at]) & (time_us > time_us[at] - 4 * DAY_US)
            )
            how = "was measured at" if measured[at] < limit[at] else "is estimated at"
            value = measured[at] if measured[at] < limit[at] else estimate[at]
            return Story(
                f"The pasture is running low: {names[variable[at]]} {how} {float(f'{value:.3g}'):,g}, "
                f"under {limit[at]:,g}.",
                "Pasture",
                names[variable[at]],
                {
                    "Estimated": (time_us[shown], estimate[shown]),
                    "Measured": (time_us[shown], measured[shown]),
                },
                limit[at],
            )

        return verdicts(variable, time_us, np.isin(looks, rows), level < limit, wrong, fine, tell)
