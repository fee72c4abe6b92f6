"""The estimate of a measured variable, such as biomass, is under its threshold."""

import numpy as np

from herdstream.models.kernel import Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

ESTIMATES = Feed("estimates", "environment", ("estimate",), HOUR_US, 3 * DAY_US, 24, "max", by="variable")
LOW_HOURS, RECOVERED_HOURS = 6, 24


class PastureLow(Rule):
    problem, severity, judges, about = "pasture", "info", (ESTIMATES,), "variable"

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        ledger, looks = scene[ESTIMATES], scene.with_earlier(ESTIMATES, rows, RECOVERED_HOURS, 2 * DAY_US)
        variable, time_us, estimate = ledger.subject(looks), ledger.time_us(looks), ledger.values[looks, 0]
        names, below = scene.history.subjects["variable"], scene.cast.main.limits.pasture_below or {}
        limit = np.array([below.get(name, np.nan) for name in names])[variable]
        wrong = lasted(variable, time_us, estimate < limit, 0, LOW_HOURS)
        fine = lasted(
            variable, time_us, estimate > limit + 0.05 * np.abs(limit), 0, RECOVERED_HOURS
        ) | np.isnan(limit)

        def tell(at: int, _: int) -> Story:
            shown, name = (
                ledger.between(variable[at], time_us[at] - 2 * DAY_US, time_us[at]),
                names[variable[at]],
            )
            message = f"The pasture is running low: {name} is about {estimate[at]:.4g}, under {limit[at]:g}."
            series = ledger.time_us(shown), ledger.values[shown, 0].astype(float)
            return Story(message, "Pasture estimate", name, {"Estimate": series}, limit[at])

        return verdicts(variable, time_us, np.isin(looks, rows), estimate < limit, wrong, fine, tell)
