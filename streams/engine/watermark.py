"""How long a live herd's measures wait for observations that are still on their way."""

from dataclasses import dataclass

from herdstream.models.units import BEGINNING_US, MINUTE_US, SECOND_US

MIN_ALLOWANCE_US = 2 * SECOND_US
MARGIN = 1.25
MIN_HALF_LIFE_US = 30 * MINUTE_US
HALF_LIFE_ALLOWANCES = 16


@dataclass
class Watermark:
    """The frontier is the herd's newest observation, moved on by the clock since it came.

    A delay that all collars share only shifts the frontier and costs no waiting. The allowance covers how
    far behind the frontier observations have arrived: it rises at once and falls slowly.
    """

    newest_us: int | None = None
    newest_came_us: int = 0
    allowance_us: float = 0.0
    clock_us: int = 0

    def advance(self, clock_us: int, arrived: list[tuple[int, int]], max_allowance_us: int) -> int:
        """The time before which data are taken to be complete, given the spans of what has just come."""
        half_life_us = max(MIN_HALF_LIFE_US, HALF_LIFE_ALLOWANCES * self.allowance_us)
        self.allowance_us *= 0.5 ** (max(clock_us - self.clock_us, 0) / half_life_us)
        self.clock_us = max(clock_us, self.clock_us)
        frontier_us = self._frontier_us()
        for oldest_us, newest_us in arrived:
            # Anything further behind is a backlog, which is recomputed and is not waited for.
            if frontier_us - oldest_us <= max_allowance_us:
                self.allowance_us = max(self.allowance_us, MARGIN * (frontier_us - oldest_us))
            # A collar whose clock runs ahead must not make the others late.
            newest_us = min(newest_us, self.clock_us)
            if self.newest_us is None or newest_us > self.newest_us:
                self.newest_us, self.newest_came_us = newest_us, self.clock_us
        return self._frontier_us() - max(MIN_ALLOWANCE_US, min(int(self.allowance_us), max_allowance_us))

    def _frontier_us(self) -> int:
        return (
            BEGINNING_US if self.newest_us is None else self.newest_us + self.clock_us - self.newest_came_us
        )
