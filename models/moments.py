"""Running means and standard deviations per animal and variable, in constant memory."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from herdstream.models.kernel import Floats, Floats32, Ints, kernel
from herdstream.models.series import grown


@dataclass
class Moments:
    # Animal, (count, sum, sum of squares), variable. Sums of float32 values lose nothing that matters.
    sums: Floats

    @classmethod
    def of(cls, variables: int) -> Self:
        return cls(np.zeros((0, 3, variables)))

    def add(self, animal: Ints, values: Floats32, rows: Ints, animals: int) -> None:
        """Add the given rows. NaN is a missing value."""
        self.sums = grown(self.sums, animals)
        _add(self.sums, animal, values, rows)

    def mean_and_sd(self, animals: int) -> tuple[Floats, Floats]:
        count, total, squares = grown(self.sums, animals).transpose(1, 0, 2)
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = np.maximum(squares - total * total / count, 0) / (count - 1)
            return total / count, np.where(count > 1, np.sqrt(variance), np.nan)


@kernel()
def _add(sums: Floats, animal: Ints, values: Floats32, rows: Ints) -> None:
    for row in rows:
        count, total, squares = sums[animal[row], 0], sums[animal[row], 1], sums[animal[row], 2]
        for variable in range(values.shape[1]):
            known = not math.isnan(values[row, variable])
            value = np.float64(values[row, variable]) if known else 0.0
            count[variable] += known
            total[variable] += value
            squares[variable] += value * value
