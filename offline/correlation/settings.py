"""The options of `correlate`, checked."""

import math
from dataclasses import dataclass

from herdstream.models.correlation.partition import DEFAULT_WIDTH, LEAST_WIDTH, PENALTY_FACTOR
from herdstream.models.units import SECOND_US, duration_text
from herdstream.offline.jobs.choice import Choice
from herdstream.records.errors import InputError
from herdstream.records.site.sources import duration_s

METHODS = ("optimal", "greedy")
MAX_WIDTH = 10**9
HALF_HOUR_S = 1800


@dataclass(frozen=True, kw_only=True)
class Settings(Choice):
    window: int | str = DEFAULT_WIDTH  # Rows, or a length of time.
    method: str = "optimal"
    step: str | None = None
    penalty: float = PENALTY_FACTOR

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in METHODS:
            raise InputError(f"--method: there is no method {self.method!r}; choose {' or '.join(METHODS)}")
        if not 0 <= self.penalty < math.inf:
            raise InputError(f"--penalty: {self.penalty} must be a number from 0 up")
        self.find_width(self.step_s)

    @property
    def step_s(self) -> float | None:
        return None if self.step is None else duration_s(str(self.step), "--step")

    def find_width(self, step_s: float | None) -> int:
        """In rows. Without the step, a window given as a length of time is only checked."""
        text = str(self.window).strip()
        if text[-1:].isalpha():
            span_s = duration_s(text, "--window")
            width = round(span_s / step_s) + 1 if step_s else DEFAULT_WIDTH
            if width < LEAST_WIDTH:
                raise InputError(
                    f"--window: {text} is under {LEAST_WIDTH - 1} steps of {in_words(step_s or 0)}"
                )
            return min(width, MAX_WIDTH)
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) >= LEAST_WIDTH):
            raise InputError(
                f"--window: {text!r} must be a number of rows from {LEAST_WIDTH} up, or a length of time such as 6h"
            )
        return int(text)


def in_words(span_s: float) -> str:
    """A measured interval is seconds off its schedule, so a day would read as 1440 min."""
    round_s = round(span_s / HALF_HOUR_S) * HALF_HOUR_S
    return duration_text((round_s if math.isclose(round_s, span_s, rel_tol=0.01) else span_s) * SECOND_US)
