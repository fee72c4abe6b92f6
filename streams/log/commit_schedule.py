"""When a partition stores its rows and its state."""

import random

USUAL_INTERVAL_S = 60.0
IDLE_INTERVAL_S = 600.0
PAUSE_S = 1.0
EARLY_COMMITS = 10


class CommitSchedule:
    """About once a minute, and at once when rows stop coming, so that an upload can be exported straight away.

    Early commits draw on a small stock that refills by one a minute. A steady trickle uses it up, and
    so does not fill the store with small files.
    """

    def __init__(self, now_s: float) -> None:
        self._stock = float(EARLY_COMMITS)
        self._held = 0
        self._grew_at_s = self._first_held_at_s = self._committed_at_s = now_s
        # Partitions that start together must not write together.
        self._interval_s = USUAL_INTERVAL_S * random.uniform(0.1, 1.0)

    def is_due(self, now_s: float, held: int) -> bool:
        """`held` is any measure of the rows that wait to be stored."""
        if not held:
            return now_s - self._committed_at_s >= IDLE_INTERVAL_S
        if held != self._held:
            self._first_held_at_s = self._first_held_at_s if self._held else now_s
            self._held, self._grew_at_s = held, now_s
        paused = now_s - self._grew_at_s >= PAUSE_S and self._stock_at(now_s) >= 1
        return paused or now_s - self._first_held_at_s >= self._interval_s

    def committed(self, now_s: float) -> None:
        self._stock = max(self._stock_at(now_s) - 1, 0)
        self._held, self._committed_at_s, self._interval_s = 0, now_s, USUAL_INTERVAL_S

    def _stock_at(self, now_s: float) -> float:
        return min(self._stock + (now_s - self._committed_at_s) / USUAL_INTERVAL_S, EARLY_COMMITS)
