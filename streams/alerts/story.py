"""An alert in a farmer's words, with the plot that explains it. Neither gives a position away."""

import json
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import HOUR_US, MINUTE_US, SECOND_US

MAX_POINTS = 200


class Story(NamedTuple):
    message: str
    title: str
    unit: str
    # Times and values, by label.
    series: dict[str, tuple[Ints, Floats]]
    threshold: float | None = None

    def evidence(self) -> str:
        series = []
        for label, (time_us, values) in self.series.items():
            known = np.flatnonzero(np.isfinite(values))[-(MAX_POINTS // len(self.series)) :]
            if len(known):
                times_s, rounded = (time_us[known] // SECOND_US).tolist(), list(map(_rounded, values[known]))
                series.append({"label": label, "time": times_s, "value": rounded})
        threshold = {} if self.threshold is None else {"threshold": _rounded(self.threshold)}
        return json.dumps(
            {"title": self.title, "unit": self.unit, **threshold, "series": series}, allow_nan=False
        )


def _rounded(value: float) -> float:
    return round(float(f"{value:.4g}"), 4) + 0.0


def duration(span_us: float) -> str:
    for unit, unit_us, most in (
        ("minute", MINUTE_US, 90),
        ("hour", HOUR_US, 48),
        ("day", 24 * HOUR_US, np.inf),
    ):
        if (count := max(round(span_us / unit_us), 1)) < most:
            return f"{count} {unit}{'s' * (count != 1)}"
    raise ValueError(span_us)


def distance(metres: float) -> str:
    if metres >= 995:
        return f"{metres / 1000:.1f} km"
    return f"{round(metres, -1 if metres >= 20 else 0):.0f} m"
