"""How far real steps are from independent and identically distributed, and what that does to a fit."""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.correlation.indices import ROUNDING, Inflation
from herdstream.models.correlation.sums import StepSums
from herdstream.models.kernel import Floats, kernel

MAX_AUTOCORRELATION = 0.95
MIN_EFFECTIVE_STEPS = 4.0
CERTAIN_ERRORS = 3.0  # Standard errors.
MAX_GPS_ERROR_M = 10.0  # Per axis. Larger reversals are movement, such as keeping up with the herd.


class DependenceSums(NamedTuple):
    """Additive sums over steps, and over pairs of consecutive steps among the animals in both.

    u and u' are the herd's velocities in the two steps, and a pair's weight w is N √(h h').
    """

    pairs: float
    weight: float  # Σ w
    velocity_x: float  # Σ w (u + u') / 2
    velocity_y: float
    herd_products: float  # Σ w u·u'
    herd_squares: float  # Σ w (|u|² + |u'|²) / 2
    relative_freedom: float  # Σ 2 (N − 1)
    relative_products: float  # As for the herd, of each animal's velocity relative to it.
    relative_squares: float
    relative_fourth_powers: float  # Σ over steps of (relative squares)² / (their freedom + 2)


DEPENDENCE_TERMS = len(DependenceSums._fields)


class Autocorrelation(NamedTuple):
    """At lag 1, with the standard error it would have if steps were independent."""

    value: float
    error: float

    def shrink(self, errors: float) -> float:
        """The value moved towards zero by a number of standard errors."""
        return math.copysign(max(abs(self.value) - errors * self.error, 0.0), self.value)


class Dependence(NamedTuple):
    herd: Autocorrelation  # Of the herd mean's steps, about their drift.
    relative: Autocorrelation  # Of steps relative to the herd mean.
    overall: float  # Of the animals' own steps, about the drift.
    unevenness: float  # Mean square over squared mean of the steps' variance: 1 at a steady pace.

    @property
    def beyond_doubt(self) -> float:
        """The stronger of the two autocorrelations, less two standard errors."""
        return max(self.herd.shrink(2.0), self.relative.shrink(2.0), key=abs)


def compute_dependence_terms(
    step: StepSums, velocities_m_s: Floats, duration_s: float, earlier_m_s: Floats, earlier_s: float
) -> Floats:
    """One step's row of `DependenceSums`, given the velocities [animal, xy] in the step before it."""
    terms = _compute_pair_terms(velocities_m_s, earlier_m_s, math.sqrt(duration_s * earlier_s))
    terms[-1] = step.relative_squares_m2_s**2 / (step.relative_freedom + 2)
    return terms


def measure_dependence(steps: StepSums, sums: DependenceSums) -> Dependence:
    """Needs steps that are not degenerate and at least one pair."""
    fourth_moment = sums.relative_fourth_powers / steps.relative_freedom
    unevenness = max(fourth_moment / (steps.relative_squares_m2_s / steps.relative_freedom) ** 2, 1.0)

    drift = (sums.velocity_x**2 + sums.velocity_y**2) / sums.weight
    herd_products, herd_squares = sums.herd_products - drift, sums.herd_squares - drift
    negligible = ROUNDING * (sums.herd_squares + sums.relative_squares)

    def divide(products: float, squares: float) -> float:
        return products / squares if squares > negligible else 0.0

    def bound(value: float, freedom: float) -> Autocorrelation:
        value = min(max(value, -MAX_AUTOCORRELATION), MAX_AUTOCORRELATION)
        return Autocorrelation(value, math.sqrt(unevenness / freedom))

    herd = divide(herd_products, herd_squares)
    herd += (1 + 2 * herd) / sums.pairs  # The bias from fitting the drift and from taking a ratio.
    return Dependence(
        bound(herd, 2 * sums.pairs),
        bound(divide(sums.relative_products, sums.relative_squares), sums.relative_freedom),
        divide(herd_products + sums.relative_products, herd_squares + sums.relative_squares),
        unevenness,
    )


def compute_inflation(dependence: Dependence, steps: StepSums, least: Inflation | None = None) -> Inflation:
    """The factors of a first-order autoregression, times that of an uneven pace, or `least` where that is more.

    Persistence is taken at face value. Reversals narrow the drift's interval, so they count only as far
    as they are beyond doubt.
    """
    herd = max(dependence.herd.value, dependence.herd.shrink(1.0))
    if (persistence := dependence.relative.shrink(2.0)) > 0:
        # A mean of persistent animals is seldom less persistent, and theirs is measured far better.
        herd = max(herd, persistence)
    most = max(steps.steps / MIN_EFFECTIVE_STEPS, 1.0)

    def of_variance(autocorrelation: float) -> float:
        return min(dependence.unevenness * (1 + autocorrelation**2) / (1 - autocorrelation**2), most)

    found = Inflation(
        drift=min((1 + herd) / (1 - herd), most),
        herd=of_variance(herd),
        relative=of_variance(dependence.relative.value),
    )
    if least is None:
        return found
    return Inflation(
        *(min(other, most) if other > max(own, 1.0) else own for own, other in zip(found, least, strict=True))
    )


def estimate_error_rate_m2_s(
    dependence: Dependence, steps: StepSums, step_s: float, *, in_full: bool
) -> float:
    """How much of σ may be GPS error.

    An error of variance ε adds 2ε to a step's variance and −ε to its covariance with the next step. Reversals
    are discounted by a standard error, unless they are certain and wanted `in_full`: a segment's bands are too
    narrow to absorb that discount.
    """
    relative = dependence.relative
    share = max(
        -2 * (relative.value if in_full and relative.shrink(CERTAIN_ERRORS) else relative.shrink(1.0)), 0.0
    )
    return min(share * steps.relative_squares_m2_s / steps.relative_freedom, 2 * MAX_GPS_ERROR_M**2 / step_s)


@kernel()
def _compute_pair_terms(later_m_s: Floats, earlier_m_s: Floats, duration_s: float) -> Floats:
    terms = np.zeros(DEPENDENCE_TERMS)
    animals = later_x = later_y = earlier_x = earlier_y = products = squares = 0.0
    for animal in range(min(len(later_m_s), len(earlier_m_s))):
        x, y = later_m_s[animal, 0], later_m_s[animal, 1]
        last_x, last_y = earlier_m_s[animal, 0], earlier_m_s[animal, 1]
        if math.isfinite(x + y + last_x + last_y):
            animals += 1
            later_x += x
            later_y += y
            earlier_x += last_x
            earlier_y += last_y
            products += x * last_x + y * last_y
            squares += (x * x + y * y + last_x * last_x + last_y * last_y) / 2
    if animals < 2:
        return terms
    herd_products = (later_x * earlier_x + later_y * earlier_y) / animals
    herd_squares = (later_x**2 + later_y**2 + earlier_x**2 + earlier_y**2) / (2 * animals)
    terms[0] = 1.0
    terms[1] = duration_s * animals
    terms[2] = duration_s * (later_x + earlier_x) / 2
    terms[3] = duration_s * (later_y + earlier_y) / 2
    terms[4] = duration_s * herd_products
    terms[5] = duration_s * herd_squares
    terms[6] = 2 * (animals - 1)
    terms[7] = duration_s * (products - herd_products)
    terms[8] = duration_s * (squares - herd_squares)
    return terms
