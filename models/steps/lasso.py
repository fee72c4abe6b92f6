"""The conditional logit with an L1 penalty, which cross-validation chooses."""

from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints, kernel
from herdstream.models.steps.likelihood import MOST_ITERATIONS, Likelihood, Strata

FOLDS = 5
# Penalties tried, as shares of the least that removes every term.
PENALTY_SHARES = np.geomspace(1, 1e-3, 16)
TOLERANCE = 1e-4


class Lasso(NamedTuple):
    estimates: Floats
    penalty: float  # For each step, on terms scaled to a unit spread within strata.


def lasso_path(likelihood: Likelihood, penalties: Floats, start: Floats | None = None) -> Floats:
    """Maximise the log likelihood less each row of [model, term] `penalties` times the coefficients' sizes.

    By Newton steps that each solve a penalised quadratic. Coefficients come and go in the terms' own units.
    """
    used = np.tile(likelihood.varies, (len(penalties), 1))
    best = np.zeros(penalties.shape)
    steps = np.zeros(penalties.shape) if start is None else start * likelihood.scales * used
    heights, converged = np.full(len(penalties), -np.inf), np.zeros(len(penalties), bool)
    for _ in range(MOST_ITERATIONS):
        going = np.flatnonzero(~converged)
        if not len(going):
            break
        tried = best[going] + steps[going]
        found = likelihood.surface(tried, used[going])
        height = found.log_likelihood - (penalties[going] * np.abs(tried)).sum(axis=1)
        rose = height >= heights[going] - TOLERANCE
        steps[going[~rose]] /= 4
        moved, aimed = going[rose], tried[rose]
        best[moved], heights[moved] = tried[rose], height[rose]
        _descend(found.information[rose], found.gradient[rose], penalties[moved], aimed)
        steps[moved] = aimed - best[moved]
        gain = np.einsum("mi,mij,mj->m", steps[moved], found.information[rose], steps[moved])
        converged[moved] = gain < TOLERANCE
    return np.asarray((best + steps * converged[:, None]) / likelihood.scales)


def cross_validated_lasso(strata: Strata, penalised: Bools, fold: Ints) -> Lasso:
    whole = Likelihood(strata)
    most = np.abs(whole.at_zero().gradient[0][penalised]).max(initial=0) / len(strata)
    # The slight penalty on every term keeps one that is separated finite.
    per_step = most * PENALTY_SHARES[:, None] * penalised + 0.01 / len(strata)
    path = lasso_path(whole, per_step * len(strata))
    losses = np.zeros(len(path))
    for left_out in (fold == each for each in np.unique(fold)):
        rest, tested = Likelihood(strata.take(~left_out)), Likelihood(strata.take(left_out))
        fitted = lasso_path(rest, per_step * (~left_out).sum() * whole.scales / rest.scales, path)
        losses -= tested.surface(
            fitted * tested.scales, np.tile(tested.varies, (len(path), 1))
        ).log_likelihood
    return Lasso(path[losses.argmin()], float(most * PENALTY_SHARES[losses.argmin()]))


@kernel()
def _descend(information: Floats, gradient: Floats, penalties: Floats, coefficients: Floats) -> None:
    """Coordinate descent on each model's quadratic. It changes `gradient` and `coefficients`."""
    for model in range(len(coefficients)):
        for _ in range(2000):
            largest = 0.0
            for term in range(coefficients.shape[1]):
                curvature = information[model, term, term] + 1e-9
                pull = gradient[model, term] + curvature * coefficients[model, term]
                size = max(abs(pull) - penalties[model, term], 0.0) / curvature
                change = (size if pull > 0 else -size) - coefficients[model, term]
                coefficients[model, term] += change
                for other in range(coefficients.shape[1]):
                    gradient[model, other] -= information[model, other, term] * change
                largest = max(largest, curvature * change**2)
            if largest < 1e-12:
                break
