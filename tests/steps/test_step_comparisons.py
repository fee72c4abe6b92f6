"""Akaike weights, the L1 path and the population's mean, against their definitions."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest

from herdstream.models.steps.clogit import fit_clogit
from herdstream.models.steps.importance import ALWAYS, feature_evidence, feature_sets
from herdstream.models.steps.lasso import cross_validated_lasso, lasso_path
from herdstream.models.steps.likelihood import Likelihood, Strata
from herdstream.models.steps.population import population_mean
from herdstream.offline.steps.pairwise import clopper_pearson
from support.choices import choices


def test_weights_are_those_of_fitting_every_model_by_itself():
    values, of_term = choices([0.5, 0.1, -0.1, 0.0, 0.15], strata=300), np.array([ALWAYS, 0, 0, 1, 2])
    values[:, :, 4] += values[:, :, 0]
    sets = feature_sets(3)
    aic = np.array(
        [fit_clogit(Strata.of_options(values[:, :, np.r_[each, True][of_term]])).aic for each in sets]
    )
    found = feature_evidence(Strata.of_options(values), of_term, 1, np.random.default_rng(0))
    assert expit(found) == pytest.approx(softmax(-aic / 2) @ sets, abs=1e-3)


def test_a_feature_that_never_varies_has_no_weight():
    values = choices([3.0, 0.0]) * [1, 0]
    found = feature_evidence(Strata.of_options(values), np.array([0, 1]), 3, np.random.default_rng(0))
    assert found[0] > 50 and np.isnan(found[1])


def test_the_l1_path_meets_the_conditions_for_an_optimum():
    values = choices([1.0, -0.4, 0.0, 0.05]) * [1, 100, 1, 0.01]
    likelihood, penalties = Likelihood(Strata.of_options(values)), np.array([100.0, 20.0, 3.0])
    path = lasso_path(likelihood, np.tile(penalties[:, None], 4))
    for penalty, estimates in zip(penalties, path, strict=True):
        expected = np.einsum("so,sot->st", softmax(values @ estimates, axis=1), values)
        slopes = (values[:, 0] - expected).sum(axis=0) / likelihood.scales
        assert slopes[estimates != 0] == pytest.approx(penalty * np.sign(estimates[estimates != 0]), abs=0.01)
        assert (np.abs(slopes[estimates == 0]) <= penalty).all()
    assert (path != 0).sum(axis=1)[0] == 1


def test_cross_validation_keeps_a_real_effect_and_drops_most_noise():
    strata = Strata.of_options(choices([1.0] + [0.0] * 19, strata=200))
    estimates = cross_validated_lasso(strata, np.ones(20, bool), np.arange(200) % 5).estimates
    assert 0.6 < estimates[0] < 1.1 and np.count_nonzero(estimates[1:]) < 10


@pytest.mark.parametrize("between_sd", [0.0, 0.5])
def test_population_intervals_cover_the_mean(between_sd):
    rng, errors = np.random.default_rng(0), np.linspace(0.1, 0.4, 8)
    found = [population_mean(rng.normal(1, np.hypot(errors, between_sd)), errors) for _ in range(400)]
    assert 0.92 < np.mean([each.low < 1 < each.high for each in found]) < 0.98


def test_clopper_pearson_intervals():
    found = np.transpose(clopper_pearson(np.array([0, 3, 10]), np.full(3, 10)))
    assert found == pytest.approx(np.array([binomtest(hits, 10).proportion_ci() for hits in (0, 3, 10)]))
