"""The additive statistics behind the movement correlation models.

Each step has its own set of animals. Its terms are one row of floats, so the statistics of any run of
steps are a sum of rows or a difference of prefix sums.
"""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, kernel


class StepSums(NamedTuple):
    """Sums over steps of duration h, in which N animals move by d and their mean by m."""

    steps: float  # Σ 1
    animals: float  # Σ N
    animals_squared: float  # Σ N²
    animal_time_s: float  # Σ N h
    animals_squared_time_s: float  # Σ N² h
    log_durations: float  # Σ N ln(2π h)
    travel_x_m: float  # Σ N m
    travel_y_m: float
    herd_squares_m2_s: float  # Σ N |m|² / h
    relative_squares_m2_s: float  # Σ Σ |d − m|² / h

    @property
    def velocity_m_s(self) -> tuple[float, float]:
        return self.travel_x_m / self.animal_time_s, self.travel_y_m / self.animal_time_s

    @property
    def drift_squares_m2_s(self) -> float:
        """The part of the herd's squares that a constant velocity explains."""
        return (self.travel_x_m**2 + self.travel_y_m**2) / self.animal_time_s

    @property
    def residual_squares_m2_s(self) -> float:
        """The herd's squares about a constant velocity."""
        return max(self.herd_squares_m2_s - self.drift_squares_m2_s, 0.0)

    @property
    def relative_freedom(self) -> float:
        """Degrees of freedom of movement relative to the herd mean."""
        return 2 * (self.animals - self.steps)


STEP_TERMS = len(StepSums._fields)


@kernel()
def compute_step_terms(displacements_m: Floats, duration_s: float) -> Floats:
    """One step's row of `StepSums` from displacements [animal, xy], NaN where an animal sits it out.

    A step with fewer than two animals, or with no duration, gives zeros.
    """
    terms = np.zeros(STEP_TERMS)
    animals = travel_x_m = travel_y_m = 0.0
    for animal in range(len(displacements_m)):
        x_m, y_m = displacements_m[animal, 0], displacements_m[animal, 1]
        if math.isfinite(x_m + y_m):
            animals += 1
            travel_x_m += x_m
            travel_y_m += y_m
    if animals < 2 or not duration_s > 0:
        return terms
    relative_m2 = 0.0
    for animal in range(len(displacements_m)):
        x_m = displacements_m[animal, 0] - travel_x_m / animals
        y_m = displacements_m[animal, 1] - travel_y_m / animals
        if math.isfinite(x_m + y_m):
            relative_m2 += x_m * x_m + y_m * y_m
    terms[0] = 1.0
    terms[1] = animals
    terms[2] = animals * animals
    terms[3] = animals * duration_s
    terms[4] = animals * animals * duration_s
    terms[5] = animals * math.log(2 * math.pi * duration_s)
    terms[6] = travel_x_m
    terms[7] = travel_y_m
    terms[8] = (travel_x_m * travel_x_m + travel_y_m * travel_y_m) / (animals * duration_s)
    terms[9] = relative_m2 / duration_s
    return terms
