"""The conditional logit against R, against closed forms, and on data that have no finite answer."""

import json

import numpy as np
import pandas as pd
import pytest

from herdstream.models.steps.clogit import Trouble, fit_clogit
from herdstream.models.steps.likelihood import ABSENT, Strata
from support import shared
from support.choices import choices


def test_the_fit_is_that_of_clogit_in_r():
    expected = json.loads(shared("ssf_golden/expected.json").read_text())
    table = pd.read_parquet(shared("ssf_golden/strata.parquet")).sample(frac=1, random_state=0)
    fit = fit_clogit(
        Strata.of_rows(
            table["stratum"].to_numpy(),
            table["chosen"].to_numpy() == 1,
            table[expected["features"]].to_numpy(),
        )
    )
    assert fit.estimates == pytest.approx(expected["coef"], abs=1e-9)
    assert fit.standard_errors == pytest.approx(expected["se"], abs=1e-9)
    assert [fit.log_likelihood, fit.null_log_likelihood, fit.aic] == pytest.approx(
        [expected["loglik"], expected["loglik_null"], expected["aic"]], abs=1e-7
    )


def test_matched_pairs_give_the_log_ratio_of_discordant_pairs():
    pairs = np.array([[1, 0]] * 30 + [[0, 1]] * 10 + [[1, 1]] * 25, float)
    fit = fit_clogit(Strata.of_options(pairs[:, :, None]))
    assert fit.estimates[0] == pytest.approx(np.log(3))
    assert fit.standard_errors[0] == pytest.approx(np.sqrt(1 / 30 + 1 / 10))


def test_units_and_offsets_change_nothing_else():
    values, units = choices([0.8, -0.5]), np.array([1e6, 1e-6])
    plain, rescaled = (fit_clogit(Strata.of_options(each)) for each in (values, (values + 1000) * units))
    assert rescaled.estimates * units == pytest.approx(plain.estimates)
    assert rescaled.standard_errors * units == pytest.approx(plain.standard_errors)


def test_inflation_is_that_of_a_regression_within_strata():
    values = choices([0.5, 0.0])
    values[:, :, 1] += 2 * values[:, :, 0]
    centred = (values - values.mean(axis=1, keepdims=True)).reshape(-1, 2)
    expected = 1 / (1 - np.corrcoef(centred.T)[0, 1] ** 2)
    assert fit_clogit(Strata.of_options(values)).inflation == pytest.approx([expected] * 2)


def test_constant_and_collinear_terms_are_named_and_leave_the_rest_alone():
    values = choices([0.8, -0.5])
    extended = np.dstack(
        [values, values.sum(axis=2).astype(np.float32), np.repeat(values[:, :1, 0], 6, axis=1)]
    )
    fit = fit_clogit(Strata.of_options(extended))
    assert (fit.troubles, fit.twins) == ({2: Trouble.COLLINEAR, 3: Trouble.CONSTANT}, {2: [0, 1]})
    assert fit.estimates[:2] == pytest.approx(fit_clogit(Strata.of_options(values)).estimates)


def test_a_habitat_never_entered_has_no_estimate_and_the_rest_get_their_limit():
    values = choices([0.8])
    lake = np.random.default_rng(1).random((400, 6)) < [0, 0.1, 0.1, 0.1, 0.1, 0.1]
    fit = fit_clogit(Strata.of_options(np.dstack([values, lake])))
    dry = Strata.of_options(values)
    dry.rows[lake] = ABSENT
    assert fit.troubles == {1: Trouble.ALWAYS_LOW}
    assert fit.estimates == pytest.approx([fit_clogit(dry).estimates[0], np.nan], nan_ok=True)


@pytest.mark.parametrize("seed", range(5))
def test_separation_by_a_combination_of_terms_is_found(seed):
    fit = fit_clogit(Strata.of_options(choices([1e9, -1e9], strata=60, seed=seed)))
    assert fit.troubles == {0: Trouble.SEPARATED, 1: Trouble.SEPARATED}


@pytest.mark.parametrize("seed", range(30))
def test_tiny_samples_give_a_sound_estimate_or_none(seed):
    values = (choices([1.0, -1.0, 0.5], strata=2 + seed % 9, seed=seed) > 0.5).astype(float)
    fit = fit_clogit(Strata.of_options(values))
    assert fit.converged
    assert set(np.flatnonzero(np.isnan(fit.estimates))) == set(fit.troubles)
    assert not (np.abs(fit.estimates) > 6).any() and not (fit.standard_errors > 6).any()
