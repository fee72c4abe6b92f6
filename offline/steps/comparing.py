"""Comparing models: Akaike weights, L1 fits and their held-out log loss, and scales."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.steps import importance
from herdstream.models.steps.features import Scales
from herdstream.models.steps.lasso import FOLDS, cross_validated_lasso
from herdstream.models.steps.likelihood import Likelihood
from herdstream.models.steps.terms import EVER_USED, MOVEMENT, Factor, Term, features_in, is_social
from herdstream.offline.steps.study import Member, Study, Workers

# The scale of each feature that has one, and the multiples of its starting value that are tried.
SCALE_OF = {"environment_density": "environment_m", "social_density": "social_m", "recently_used": "recent_s"}
RADIUS_FACTORS = 2.0 ** np.arange(-2.5, 2.6, 0.5)
WINDOW_FACTORS = np.array([1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 2 / 3, 1, 1.5, 2, 4, 8, 27])
# Each scale means measuring anew, so they are tried on a sample: this many options, shared among the animals.
OPTIONS_FOR_SCALES, LEAST_STEPS_FOR_SCALES = 400_000, 200


def feature_evidence(member: Member, terms: Sequence[Term], subsets: int, seed: int) -> tuple[Floats, int]:
    features, strata = features_in(terms), member.strata(terms)
    of_term = [
        importance.ALWAYS if term.feature == MOVEMENT else features.index(term.feature) for term in terms
    ]
    subsets = importance.subsets_for(strata, subsets)
    return importance.feature_evidence(
        strata, np.array(of_term), subsets, np.random.default_rng(seed)
    ), subsets


def ranked(features: Sequence[str], evidence: Floats) -> pd.DataFrame:
    """From [animal, feature] log odds."""
    middle = importance.median_of_known(evidence)
    table = pd.DataFrame({"feature": features, "rank": importance.ranks(middle), "weight": expit(middle)})
    return table.assign(
        share=table["weight"] / table["weight"].sum(),
        log_odds=middle,
        median_rank=importance.median_of_known(importance.ranks(evidence)),
    )


def importance_tables(
    study: Study, members: Sequence[Member], subsets: int, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the population, and for each animal."""
    features = features_in(study.terms)
    found = workers.map(
        "Weighing features",
        lambda each: feature_evidence(each, study.terms, subsets, study.drawing.seed),
        members,
    )
    by_animal = [
        ranked(features, evidence[None])
        .drop(columns="median_rank")
        .assign(animal_id=member.animal_id, subsets=used)
        for member, (evidence, used) in zip(members, found, strict=True)
    ]
    overall = ranked(features, np.array([evidence for evidence, _ in found]))
    return overall.sort_values("rank", ignore_index=True), pd.concat(by_animal, ignore_index=True)


def _model_terms(terms: Sequence[Term]) -> dict[str, Bools]:
    """Those of the four models that differ from each other."""
    moves = np.array([term.feature == MOVEMENT for term in terms])
    social = np.array([is_social(term) for term in terms])
    shared = moves | np.array([term.feature == EVER_USED for term in terms])
    models = {"null": moves}
    if (~social & ~shared).any():
        models["habitat"] = ~social
    if social.any() or (shared & ~moves).any():
        models["social"] = social | shared
    return models | ({"both": np.ones(len(terms), bool)} if len(models) == 3 else {})


def _folds(member: Member) -> Ints:
    """Of the steps that are not held out. Whole blocks take turns."""
    return np.asarray((member.block - member.block // 10)[~member.held_out] % FOLDS)


def prediction_tables(
    study: Study, members: Sequence[Member], workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The held-out log loss of each model, and each animal's L1 fit of the fullest."""
    models = _model_terms(study.terms)

    def predict(member: Member) -> tuple[pd.DataFrame, pd.DataFrame]:
        strata, trained = member.strata(study.terms), ~member.held_out
        fold = _folds(member)
        losses = pd.DataFrame({"chance": strata.take(~trained).losses(np.zeros(len(study.terms)))})
        estimates, penalty = np.zeros(len(study.terms)), np.nan
        for name, used in models.items():
            if used.any():
                estimates[:] = 0
                estimates[used], penalty = cross_validated_lasso(
                    strata.only(used).take(trained), ~models["null"][used], fold
                )
            losses[name] = strata.take(~trained).losses(estimates)
        fit = {
            "animal_id": member.animal_id,
            "term": [term.name for term in study.terms],
            "estimate": estimates,
        }
        return losses.assign(block=member.block[~trained]), pd.DataFrame(fit | {"penalty": penalty})

    members = [member for member in members if len(np.unique(_folds(member))) > 1]
    if not any(member.held_out.any() for member in members):
        return None
    losses, fits = zip(*workers.map("Cross-validating", predict, members), strict=True)
    steps = pd.concat(losses, keys=range(len(losses)), names=["animal", "step"])
    gains = steps[list(models)].rsub(steps["null"], axis=0)
    by_run = (gains - gains.mean()).groupby([steps.index.get_level_values("animal"), steps["block"]]).sum()
    table = pd.DataFrame(
        {
            "log_loss": steps[["chance", *models]].sum(),
            "per_step": steps[["chance", *models]].mean(),
            "gain_per_step": gains.mean(),
            "gain_se": by_run.std() * np.sqrt(len(by_run)) / len(steps),
        },
        index=["chance", *models],
    )
    return table.rename_axis("model").reset_index().assign(steps=len(steps)), pd.concat(
        fits, ignore_index=True
    )


def scale_curves(study: Study, members: Sequence[Member], workers: Workers) -> pd.DataFrame | None:
    """Each animal's log likelihood against each scale, with the other features at their starting scales."""
    surveyor, rule = study.surveyor, study.rule
    tried = [
        (feature, float(value))
        for feature, scale in SCALE_OF.items()
        if feature in study.built_in
        for value in getattr(surveyor.scales, scale)
        * (WINDOW_FACTORS if scale == "recent_s" else RADIUS_FACTORS)
        if scale != "recent_s" or value * 1e6 >= max(rule.every_us, study.interval_us)
    ]
    if not tried:
        return None

    def curves(member: Member) -> pd.DataFrame:
        share = OPTIONS_FOR_SCALES // len(members) // member.choices.turn.shape[1]
        member = member.thinned(max(share, LEAST_STEPS_FOR_SCALES))
        strata, heights = member.strata(study.terms), []
        for feature, value in tried:
            rescaled = replace(surveyor, scales=replace(surveyor.scales, **{SCALE_OF[feature]: value}))
            variables = rescaled.measure([feature], member.choices, study.companies[member.herd])
            own = [index for index, term in enumerate(study.terms) if Factor(feature) in term.factors]
            changed = replace(member, variables=member.variables | variables).strata(
                [study.terms[index] for index in own]
            )
            strata.values[:, own], before = changed.values, strata.values[:, own]
            likelihood = Likelihood(strata)
            heights.append(
                likelihood.maximise(
                    likelihood.varies[None], tolerance=1e-3, ridge=importance.RIDGE
                ).log_likelihood[0]
            )
            strata.values[:, own] = before
        table = pd.DataFrame(tried, columns=["feature", "scale"]).assign(log_likelihood=heights)
        return table.assign(animal_id=member.animal_id, herd=member.herd)

    return pd.concat(workers.map("Trying scales", curves, members), ignore_index=True)


def best_scales(curves: pd.DataFrame, scales: Scales) -> Scales:
    """The median over animals of each one's best. An animal with a flat curve has no say."""
    by_animal = curves.groupby(["feature", "herd", "animal_id"])["log_likelihood"]
    peaks = curves.loc[by_animal.idxmax()[by_animal.max() - by_animal.min() > 0.01]]
    medians = peaks.groupby("feature")["scale"].median()
    return replace(scales, **{SCALE_OF[str(feature)]: float(value) for feature, value in medians.items()})
