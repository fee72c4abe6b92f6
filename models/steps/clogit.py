"""One conditional logit, which says why a term has no estimate rather than give it a wild one."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from herdstream.models.kernel import Bools, Floats
from herdstream.models.steps.likelihood import ABSENT, Likelihood, Strata

# A term that those before it explain this well adds nothing of its own.
MOST_INFLATION = 1e5
# At a finite optimum Newton's last step is minute. On the way to an infinite one it stays near 1.
RUNAWAY_STEP = 0.01


class Trouble(StrEnum):
    CONSTANT = "constant"
    COLLINEAR = "collinear"
    ALWAYS_HIGH = "always high"
    ALWAYS_LOW = "always low"
    SEPARATED = "separated"


SEPARATIONS = (Trouble.ALWAYS_HIGH, Trouble.ALWAYS_LOW, Trouble.SEPARATED)


@dataclass(frozen=True)
class Fit:
    """A term in `troubles` has NaN for its figures."""

    estimates: Floats
    covariance: Floats
    inflation: Floats  # Variance inflation factors, within strata.
    log_likelihood: float
    null_log_likelihood: float
    converged: bool
    troubles: dict[int, Trouble]
    twins: dict[int, list[int]]  # For a collinear term, the terms that explain it.

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def aic(self) -> float:
        return 2 * int(np.isfinite(self.estimates).sum()) - 2 * self.log_likelihood


def fit_clogit(strata: Strata) -> Fit:
    """Maximum likelihood. Under separation the other terms get their limits, from the options still in play."""
    likelihood = Likelihood(strata)
    start = likelihood.at_zero()
    used, twins = _independent(start.information[0], likelihood.varies)
    troubles = {int(term): Trouble.CONSTANT for term in np.flatnonzero(~likelihood.varies)}
    troubles |= dict.fromkeys(twins, Trouble.COLLINEAR)
    inflation = np.diag(_inverse(start.information[0], used)) * np.diag(start.information[0])

    optimum = likelihood.maximise(used[None])
    original, fitted = strata, used
    for _ in range(likelihood.terms):
        if np.abs(optimum.last_step).max() < RUNAWAY_STEP:
            break
        strata = _without_hopeless(strata, optimum.last_step[0] / likelihood.scales)
        likelihood = Likelihood(strata)
        fitted, tangled = _independent(likelihood.at_zero().information[0], fitted & likelihood.varies)
        # A term that is tangled with a lost one stays in the fit, but its coefficient is no longer its own.
        lost = {
            *np.flatnonzero(used & ~fitted).tolist(),
            *(twin for each in tangled.values() for twin in each),
        }
        troubles |= {term: _kind_of_separation(original, term) for term in lost}
        optimum = likelihood.maximise(fitted[None])

    known = np.array([term not in troubles for term in range(likelihood.terms)], bool)
    scales = np.where(known, likelihood.scales, np.nan)
    information = likelihood.surface(optimum.coefficients, fitted[None]).information[0]
    return Fit(
        optimum.coefficients[0] / scales,
        _inverse(information, fitted) / np.outer(scales, scales),
        inflation,
        float(optimum.log_likelihood[0]),
        float(start.log_likelihood[0]),
        bool(optimum.converged[0]),
        troubles,
        twins,
    )


def _inverse(information: Floats, used: Bools) -> Floats:
    inverse = np.full(information.shape, np.nan)
    inverse[np.ix_(used, used)] = np.linalg.pinv(information[np.ix_(used, used)], hermitian=True)
    return inverse


def _independent(information: Floats, candidates: Bools) -> tuple[Bools, dict[int, list[int]]]:
    """Keep each term that those before it do not explain, and name the explanation of the others."""
    kept, twins = np.zeros(len(candidates), bool), {}
    for term in np.flatnonzero(candidates):
        slopes = np.linalg.solve(information[np.ix_(kept, kept)], information[kept, term])
        if (
            information[term, term] - slopes @ information[kept, term]
            > information[term, term] / MOST_INFLATION
        ):
            kept[term] = True
        else:
            twins[int(term)] = np.flatnonzero(kept)[np.abs(slopes) > 0.01].tolist()
    return kept, twins


def _without_hopeless(strata: Strata, direction: Floats) -> Strata:
    """Drop the alternatives whose probability goes to zero along this direction."""
    utilities = strata.utilities(direction)
    return Strata(strata.values, np.where(utilities < utilities[:, :1] - RUNAWAY_STEP, ABSENT, strata.rows))


def _kind_of_separation(strata: Strata, term: int) -> Trouble:
    values = strata.values[:, term][strata.rows]
    differences = (values - values[:, :1])[strata.rows != ABSENT]
    if (differences <= 0).all():
        return Trouble.ALWAYS_HIGH
    return Trouble.ALWAYS_LOW if (differences >= 0).all() else Trouble.SEPARATED
