"""A collar's battery is running out."""

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import Feed, numbers
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

LOOK_BACK_US, READINGS = 4 * DAY_US, 3
# With no setting, a lithium cell is low under the first voltage once it has dropped, and always under the second.
SAGGING_V, DROP_V, EMPTY_V = 3.4, 0.2, 2.5


def _levels(readings: pa.Table) -> Floats:
    levels = numbers(readings, "battery_percent", "battery_v")
    # Collars report 0 V, or 255%, when they have not measured.
    return np.where((levels >= [0, 0.5]) & (levels <= 100), levels, np.nan)


BATTERY = Feed(
    "battery",
    "readings",
    ("battery_",),
    2 * HOUR_US,
    LOOK_BACK_US + DAY_US,
    2 * READINGS,
    "max",
    derive=_levels,
)


class BatteryLow(Rule):
    problem, severity, judges = "battery", "info", (BATTERY,)

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts:
        ledger, looks = scene[BATTERY], scene.with_earlier(BATTERY, rows, 13, LOOK_BACK_US)
        animal = ledger.subject(looks)
        time_us = ledger.time_us(looks)
        percent, volts = ledger.values[looks].T
        set_v, set_percent = (scene.cast.limit(key)[animal] for key in ("battery_v", "battery_percent"))
        cells = np.maximum(np.ceil(volts / 4.5), 1)
        low_v = np.where(np.isnan(set_v), cells * SAGGING_V, set_v)
        by_percent = ~np.isnan(percent) & (np.isnan(set_v) | np.isnan(volts))
        level = np.where(by_percent, percent, volts).astype(float)
        limit = np.where(by_percent, set_percent, low_v)
        bad = level < limit
        wrong = lasted(animal, time_us, bad, 0, READINGS)
        if len(doubt := np.flatnonzero(wrong & ~by_percent & np.isnan(set_v) & (volts >= EMPTY_V * cells))):
            first = ledger.after(animal[doubt], time_us[doubt] - LOOK_BACK_US)
            highest_v = np.fmax.reduceat(ledger.values[:, 1], np.column_stack([first, looks[doubt]]).ravel())[
                ::2
            ]
            wrong[doubt] = volts[doubt] <= highest_v - DROP_V * cells[doubt]
        # A solar collar recovers each day, so it has to stay charged through a night.
        fine = lasted(animal, time_us, level >= limit + np.where(by_percent, 10, 0.1), 18 * HOUR_US, 2)

        def tell(at: int, _: int) -> Story:
            shown = ledger.between(animal[at], time_us[at] - LOOK_BACK_US, time_us[at])
            unit, text = ("%", f"{level[at]:.0f}%") if by_percent[at] else ("V", f"{level[at]:.2f} V")
            series = ledger.time_us(shown), ledger.values[shown, 0 if by_percent[at] else 1].astype(float)
            message = f"The battery in the collar of {scene.names[animal[at]]} is down to {text}."
            return Story(message, "Battery", unit, {"Battery": series}, limit[at])

        return verdicts(animal, time_us, np.isin(looks, rows), bad, wrong, fine, tell)
