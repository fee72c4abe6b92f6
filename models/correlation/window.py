"""Sums over a sliding window of numbered slots, at constant amortised cost and with no subtraction."""

from dataclasses import dataclass

import numpy as np

from herdstream.models.kernel import Floats, kernel


@dataclass
class SlidingSum:
    """The sum of the terms added in the last `len(rows)` slots.

    Slots form blocks of the window's length, counted from slot 0. The window is the current block so
    far (`head`) plus a suffix of the block before. Up to the current slot `rows` holds each slot's
    terms, and beyond it those suffix sums. So an outlier leaves no rounding error behind when it
    expires, and the sum does not depend on when the window was started.
    """

    slot: int
    rows: Floats
    head: Floats

    @classmethod
    def start(cls, slot: int, slots: int, terms: int) -> "SlidingSum":
        return cls(slot, np.zeros((slots, terms)), np.zeros(terms))

    def advance(self, slot: int) -> None:
        """Make a later slot the current one."""
        last_block, last_row = divmod(self.slot, len(self.rows))
        block, row = divmod(slot, len(self.rows))
        if block > last_block:
            self.rows[last_row + 1 if block == last_block + 1 else 0 :] = 0.0
            self.rows[::-1] = np.cumsum(self.rows[::-1], axis=0)
            self.head[:] = 0.0
            last_row = -1
        self.rows[last_row + 1 : row + 1] = 0.0
        self.slot = slot

    def add(self, terms: Floats) -> None:
        self.rows[self.slot % len(self.rows)] += terms
        self.head += terms

    def total(self) -> Floats:
        oldest_row = (self.slot + 1) % len(self.rows)
        return self.head + self.rows[oldest_row] if oldest_row else self.head.copy()

    def by_slot(self) -> Floats:
        """The terms of each slot in the window, oldest first."""
        return _unroll(self.rows, self.slot % len(self.rows) + 1)


@kernel()
def _unroll(rows: Floats, oldest_row: int) -> Floats:
    terms = np.empty_like(rows)
    for place in range(len(rows)):
        row = (oldest_row + place) % len(rows)
        for term in range(rows.shape[1]):
            later = rows[row + 1, term] if oldest_row <= row < len(rows) - 1 else 0.0
            terms[place, term] = rows[row, term] - later
    return terms
