"""An alert in a farmer's words, with the plot that explains it. Neither gives a position away."""

import json
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records.wording import counted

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
    if (minutes := max(round(span_us / MINUTE_US), 1)) < 90:
        return counted(minutes, "minute")
    hours = round(span_us / HOUR_US)
    return counted(hours, "hour") if hours < 48 else counted(round(span_us / DAY_US), "day")


def distance(metres: float) -> str:
    if metres >= 995:
        return f"{metres / 1000:.1f} km"
    return f"{round(metres, -1 if metres >= 20 else 0):.0f} m"
