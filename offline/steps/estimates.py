"""Coefficients for each animal and for the population, with the reason where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.clogit import SEPARATIONS, Fit, Trouble, fit_clogit
from herdstream.models.steps.likelihood import Strata, log_probabilities
from herdstream.models.steps.population import Summary, population_mean, summary_of
from herdstream.models.steps.terms import MOVEMENT, Term
from herdstream.offline.steps.drawing import LEAST_STEPS
from herdstream.offline.steps.study import BLOCKS, Member, Workers, listed, pooled

STEPS_PER_TERM = 5
NO_SUMMARY = Summary(*[np.nan] * 6)
EXPLANATIONS = {
    Trouble.CONSTANT: "it never differs between a step and its alternatives",
    Trouble.COLLINEAR: "it cannot be told apart from {twins}",
    Trouble.ALWAYS_HIGH: "steps always went to the highest value on offer, so the preference has no finite size",
    Trouble.ALWAYS_LOW: "steps always went to the lowest value on offer, so the avoidance has no finite size",
    Trouble.SEPARATED: "with other terms it predicts some steps perfectly, so it has no finite size",
}


@dataclass(frozen=True)
class Estimates:
    population: pd.DataFrame
    # The animals that had enough steps, or else all as one; and their fits.
    fitted: list[Member]
    fits: list[Fit]


def least_steps(terms: Sequence[Term]) -> int:
    return max(LEAST_STEPS, STEPS_PER_TERM * len(terms))


def explanation(fit: Fit, term: int, terms: Sequence[Term]) -> str:
    if term not in fit.troubles:
        return ""
    return EXPLANATIONS[fit.troubles[term]].format(
        twins=listed(terms[twin].name for twin in fit.twins.get(term, []))
    )


def _fit(strata: Strata, terms: Sequence[Term]) -> Fit:
    """Collinear classes have lost their reference, so none of them means what it does for other animals."""
    fit = fit_clogit(strata)
    adrift = {
        twin: [term]
        for term, twins in fit.twins.items()
        for twin in twins
        if terms[twin].feature == terms[term].feature != MOVEMENT and terms[twin].factors[0].level is not None
    }
    lost = np.where(np.isin(np.arange(len(terms)), list(adrift)), np.nan, 1.0)
    return replace(
        fit,
        estimates=fit.estimates * lost,
        covariance=fit.covariance * lost,
        troubles=fit.troubles | dict.fromkeys(adrift, Trouble.COLLINEAR),
        twins=fit.twins | adrift,
    )


def estimate(
    members: Sequence[Member], terms: Sequence[Term], workers: Workers, stage: str = "Fitting"
) -> Estimates:
    fitted = [member for member in members if len(member) >= least_steps(terms)]

    def fit_one(member: Member) -> tuple[Fit, Floats]:
        fit = _fit(strata := member.strata(terms), terms)
        return fit, _pulls(strata, fit, member.block, BLOCKS)

    found = workers.map(stage, fit_one, fitted)
    fits, pulls = [fit for fit, _ in found], [each for _, each in found]
    # A mean of those with an estimate would lack the very animals with the strongest preference.
    by_pooling = [
        len(members) > 1 and (not fits or any(fit.troubles.get(term) in SEPARATIONS for fit in fits))
        for term in range(len(terms))
    ]
    whole_fit = None
    if any(by_pooling) or not fits:
        whole, owner = pooled(members)
        strata = whole.strata(terms)
        whole_fit = _fit(strata, terms)
        by_animal, by_run = (_clustered_errors(strata, whole_fit, each) for each in (owner, whole.block))
        errors = np.fmax(whole_fit.standard_errors, np.fmax(by_animal, by_run))
        if not fits:
            fitted, fits = [whole if len(members) > 1 else members[0]], [whole_fit]
    rows = []
    for index, term in enumerate(terms):
        known = [fit for fit in fits if index not in fit.troubles]
        values = np.array([[fit.estimates[index], fit.standard_errors[index]] for fit in known]).reshape(
            -1, 2
        )
        summary, method, note, animals = NO_SUMMARY, "", "", len(known)
        if whole_fit is not None and by_pooling[index]:
            note, animals = explanation(whole_fit, index, terms), len(members)
            if not note:
                summary, method = summary_of(whole_fit.estimates[index], errors[index], animals - 1), "pooled"
        elif known:
            summary, method = summary_of(*values[0]), "one animal"
            if len(known) > 1:
                own = [
                    each[:, index] for fit, each in zip(fits, pulls, strict=True) if index not in fit.troubles
                ]
                summary, method = (
                    population_mean(values[:, 0], values[:, 1], np.array(own)),
                    "mean of animals",
                )
        else:
            note = explanation(
                max(fits, key=lambda fit: fit.troubles[index] != Trouble.CONSTANT), index, terms
            )
        counts = {"animals": animals * (not note), "positive": int((values[:, 0] > 0).sum())}
        rows.append({"term": term.name} | summary._asdict() | counts | {"method": method, "note": note})
    return Estimates(pd.DataFrame(rows), fitted, fits)


def _pulls(strata: Strata, fit: Fit, cluster: Ints, clusters: int) -> Floats:
    """[cluster, term]: how far each cluster of steps moves the estimates."""
    shares = np.exp(log_probabilities(strata.utilities(np.nan_to_num(fit.estimates))))
    scores = np.zeros((clusters, len(fit.estimates)))
    for term, column in enumerate(strata.values.T):
        values = np.nan_to_num(column[strata.rows])
        by_step = values[:, 0] - (shares * values).sum(axis=1)
        scores[:, term] = np.bincount(cluster, by_step - by_step.mean(), clusters)
    return scores @ np.nan_to_num(fit.covariance)


def _clustered_errors(strata: Strata, fit: Fit, cluster: Ints) -> Floats:
    """Sandwich errors, which allow for steps of one cluster that are alike."""
    found, cluster = np.unique(cluster, return_inverse=True)
    squares = (_pulls(strata, fit, cluster, len(found)) ** 2).sum(axis=0)
    return np.asarray(np.sqrt(squares * len(found) / max(len(found) - 1, 1)))


def animal_table(found: Estimates, terms: Sequence[Term]) -> pd.DataFrame:
    return pd.concat(
        [
            pd.DataFrame(
                {
                    "animal_id": member.animal_id,
                    "term": [term.name for term in terms],
                    "estimate": fit.estimates,
                    "se": fit.standard_errors,
                    "vif": fit.inflation,
                    "steps": len(member),
                    "log_likelihood": fit.log_likelihood,
                    "aic": fit.aic,
                    "note": [explanation(fit, term, terms) for term in range(len(terms))],
                }
            )
            for member, fit in zip(found.fitted, found.fits, strict=True)
        ],
        ignore_index=True,
    )
