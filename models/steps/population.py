"""From each animal's coefficient to the population's."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from herdstream.models.kernel import Floats

# With fewer animals their spread is too poorly known to let it narrow the interval.
ANIMALS_FOR_SPREAD = 5


class Summary(NamedTuple):
    estimate: float
    se: float
    low: float
    high: float
    p: float
    between_sd: float


def summary_of(estimate: float, se: float, freedom: float = np.inf, between_sd: float = np.nan) -> Summary:
    half = se * stats.t.ppf(0.975, freedom)
    p = 2 * stats.t.sf(abs(estimate) / se, freedom)
    return Summary(*map(float, (estimate, se, estimate - half, estimate + half, p, between_sd)))


def population_mean(estimates: Floats, errors: Floats, pulls: Floats | None = None) -> Summary:
    """A random-effects mean, with Paule and Mandel's variance and Hartung and Knapp's 95% interval.

    Animals that walk together err together, which their scatter cannot show. It shows in `pulls` [animal, run]:
    how far each run of time moves each one's estimate.
    """
    animals = len(estimates)
    if animals == 1:
        return summary_of(estimates[0], errors[0])

    def scatter(variance: float) -> float:
        weights = 1 / (errors**2 + variance)
        return float(weights @ (estimates - np.average(estimates, weights=weights)) ** 2) / (animals - 1)

    most = 2 * estimates.var(ddof=1)
    variance = (
        optimize.brentq(lambda v: scatter(v) - 1, 0, most, xtol=most * 1e-12) if scatter(0) > 1 else 0.0
    )
    weights = 1 / (errors**2 + variance)
    # Copies of one track have no scatter at all.
    factor = max(scatter(variance), 0.1 if animals >= ANIMALS_FOR_SPREAD else 1.0)
    mean = float(np.average(estimates, weights=weights))
    shared = 0.0
    if pulls is not None:
        parts = pulls * (weights / weights.sum())[:, None]
        # The covariances between animals are missing from the scatter as well as from the sum.
        shared = max((parts.sum(axis=0) ** 2).sum() - (parts**2).sum(), 0) * animals / (animals - 1)
    return summary_of(mean, np.sqrt(factor / weights.sum() + shared), animals - 1, np.sqrt(variance))
