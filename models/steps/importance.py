"""How much each feature matters: Akaike weights over every set of features."""

import numpy as np
from scipy import special, stats

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.steps.likelihood import Likelihood, Strata, solve_within

MOST_FEATURES = 12
ALWAYS = -1
STEPS_PER_TERM = 20
# Keeps a subset that is separated finite. It moves a log likelihood by about this times the squared effects.
RIDGE = 1e-4
# Newton's last step is taken on trust, which leaves an error far below this in the log likelihood.
TOLERANCE = 0.01


def feature_sets(features: int) -> Bools:
    """[set, feature], from none to all."""
    return np.asarray(np.arange(2**features)[:, None] >> np.arange(features) & 1, bool)


def evidence_from(aic: Floats, sets: Bools) -> Floats:
    """The log odds of each feature's summed Akaike weight. They still rank features whose weights round to 1."""
    support = -aic[:, None] / 2
    return np.asarray(
        special.logsumexp(support, axis=0, b=sets) - special.logsumexp(support, axis=0, b=~sets)
    )


def aic_of_sets(strata: Strata, feature_of_term: Ints, sets: Bools) -> Floats:
    """A term whose feature is ALWAYS is in every model."""
    likelihood = Likelihood(strata)
    used = np.column_stack([sets, np.ones(len(sets), bool)])[:, feature_of_term] & likelihood.varies
    # Each model starts where the full model's quadratic surface puts its optimum.
    full = likelihood.maximise(likelihood.varies[None], tolerance=TOLERANCE, ridge=RIDGE)
    start = solve_within(full.information, full.information[0] @ full.coefficients[0], used, RIDGE)
    optimum = likelihood.maximise(used, start, tolerance=TOLERANCE, ridge=RIDGE)
    return np.asarray(2 * used.sum(axis=1) - 2 * optimum.log_likelihood)


def subsets_for(strata: Strata, wanted: int) -> int:
    return max(min(wanted, len(strata) // (STEPS_PER_TERM * strata.values.shape[1])), 1)


def feature_evidence(strata: Strata, feature_of_term: Ints, subsets: int, rng: np.random.Generator) -> Floats:
    """The median log odds of each feature over random, equal subsets of the steps. NaN if it never varies."""
    sets = feature_sets(int(feature_of_term.max()) + 1)
    found = np.array(
        [
            evidence_from(aic_of_sets(strata.take(np.sort(subset)), feature_of_term, sets), sets)
            for subset in np.array_split(rng.permutation(len(strata)), subsets)
        ]
    )
    # A feature that does not vary leaves every AIC as it was, which would read as a weight of a half.
    return median_of_known(np.where(np.abs(found) < 1e-7, np.nan, found))


def median_of_known(values: Floats) -> Floats:
    """Along the first axis."""
    known = np.isfinite(values).any(axis=0)
    return np.where(known, np.nanmedian(np.where(known, values, 0.0), axis=0), np.nan)


def ranks(evidence: Floats) -> Floats:
    """1 is the most important, along the last axis."""
    return np.asarray(stats.rankdata(-evidence, axis=-1, nan_policy="omit"))
