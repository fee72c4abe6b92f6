"""How long to wait before trying again."""

import math

# Failures further apart than this many of the longest waits have nothing to do with each other.
UNRELATED_AFTER_WAITS = 4


class Backoff:
    """Waits that double while failures follow one another."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s = first_s, longest_s
        self._wait_s, self._failed_at_s = first_s, -math.inf

    def next_s(self, now_s: float) -> float:
        is_unrelated = now_s - self._failed_at_s > UNRELATED_AFTER_WAITS * self._longest_s
        self._wait_s = self._first_s if is_unrelated else min(2 * self._wait_s, self._longest_s)
        self._failed_at_s = now_s
        return self._wait_s
