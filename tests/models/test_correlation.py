"""The four models and their indices, against corrMove and against answers known on paper."""

import json

import numpy as np
import pytest

from herdstream.models.correlation.indices import Inflation, compute_indices, correlate, fit_models
from herdstream.models.correlation.sums import StepSums, compute_step_terms
from support import shared
from support.regimes import compute_track_terms, sum_terms

MODELS = ("UU", "CU", "UC", "CC")

REFERENCE_FILES = [
    *(
        f"sim_{name}.csv"
        for name in ("uu", "cu", "uc", "cc", "pair_negative", "irregular", "missing", "regimes")
    ),
    "buffalo_pair.csv",
    "buffalo_trio.csv",
]


def sum_track(positions_m, step_s=60.0):
    return sum_terms(compute_track_terms(step_s * np.arange(len(positions_m)), positions_m))


@pytest.mark.parametrize("name", REFERENCE_FILES)
def test_every_model_on_every_segment_matches_corrmove(name):
    case = json.loads(shared("correlation/expected.json").read_text())["cases"][name]
    table = np.genfromtxt(shared(f"correlation/{name}"), delimiter=",", skip_header=1)
    segments = [segment for partition in case["partitions"] for segment in partition["segments"]]
    for segment in [case["whole"], *segments]:
        rows = table[segment["first_row"] : segment["last_row"] + 1]
        rows = rows[np.isfinite(rows).all(axis=1)]
        positions_m = rows[:, 1:].reshape(len(rows), 2, -1).swapaxes(1, 2)
        sums = sum_terms(compute_track_terms(rows[:, 0], positions_m))
        step_s = np.median(np.diff(rows[:, 0]))
        assert (sums.steps, step_s) == (segment["S"], segment["tau"])
        assert correlate(sums, step_s).model == segment["selected"]
        fits = fit_models(sums)
        for model in MODELS:
            fit, expected = fits[model], segment["models"][model]
            np.testing.assert_allclose(
                [fit.velocity_x_m_s, fit.velocity_y_m_s, fit.sigma_m2_s, fit.rho_m2_s],
                [expected[key] for key in ("vx", "vy", "sigma", "rho")],
                rtol=1e-9,
            )
            assert fit.aicc == pytest.approx(expected["aicc"], rel=0, abs=1e-8)
            total = expected.get("eta_tot_consistent", expected["eta_tot"])
            np.testing.assert_allclose(
                compute_indices(fit, step_s),
                [expected["eta_dft"], expected["eta_dif"], total],
                rtol=0,
                atol=1e-10,
            )


def test_a_lost_fix_costs_only_that_animal():
    step = StepSums(*compute_step_terms(np.array([[3.0, 0.0], [np.nan, 9.0], [1.0, 4.0]]), 2.0))
    assert (step.steps, step.animals, step.velocity_m_s) == (1, 2, (1.0, 1.0))
    assert (step.herd_squares_m2_s, step.relative_squares_m2_s) == (8.0, 5.0)


def test_rates_are_unbiased_and_their_variances_right_when_the_herd_size_varies_widely():
    rng = np.random.default_rng(0)
    herd_sizes, durations_s = [2, 3, 30, 4, 25, 2, 8, 30], [1.0, 2.0, 3.0, 1.0, 0.5, 1.0, 2.0, 1.0]
    fits = []
    for _ in range(3000):
        terms = [
            compute_step_terms(h + np.sqrt(h) * (rng.normal(size=2) + rng.normal(0, 2, (animals, 2))), h)
            for animals, h in zip(3 * herd_sizes, 3 * durations_s, strict=True)
        ]
        fits.append(fit_models(sum_terms(np.array(terms)))["CC"][2:])
    velocity, _, sigma, rho, velocity_variance, sigma_variance, rho_variance, _ = np.transpose(fits)
    assert (velocity.mean(), sigma.mean(), rho.mean()) == pytest.approx((1, 5, 1), abs=0.04)
    assert velocity_variance.mean() == pytest.approx(velocity.var(), rel=0.06)
    assert sigma_variance.mean() == pytest.approx(sigma.var(), rel=0.15)
    assert rho_variance.mean() == pytest.approx(rho.var(), rel=0.15)


def test_inflation_weakens_the_evidence_for_drift_and_widens_its_interval():
    sums = sum_track(np.random.default_rng(1).normal(0.3, 1, (60, 5, 2)).cumsum(axis=0))
    plain, inflated = fit_models(sums), fit_models(sums, Inflation(drift=4.0))
    assert inflated["CU"].velocity_variance == pytest.approx(4 * plain["CU"].velocity_variance, rel=0.02)
    assert 0 < inflated["UU"].aicc - inflated["CU"].aicc < (plain["UU"].aicc - plain["CU"].aicc) / 3


WALK_M = np.random.default_rng(2).normal(size=(30, 1, 2)).cumsum(axis=0)


@pytest.mark.parametrize(
    ("positions_m", "reason"),
    [
        (np.ones((30, 3, 2)), "no movement"),
        (WALK_M + np.array([[0.0, 0.0], [1e5, 0.1], [7.3, 3e6]]), "identical tracks"),
        (WALK_M, "too few steps"),
        (np.ones((1, 3, 2)), "too few steps"),
        (np.full((30, 3, 2), np.nan), "too few steps"),
    ],
)
def test_degenerate_tracks_are_named_and_rule_nothing_out(positions_m, reason):
    assert correlate(sum_track(positions_m), 60) == ("UU", ((0, -1, 1),) * 3, reason)


def test_a_herd_mean_that_never_moves_is_perfectly_anticorrelated():
    result = correlate(sum_track(np.concatenate([WALK_M, -WALK_M], axis=1)), 60)
    assert result.indices.diffusion == pytest.approx((-1, -1, -1))


@pytest.mark.parametrize(
    ("steps", "animals", "models"), [(1, 2, ["UU"]), (1, 3, ["UU", "CU"]), (2, 2, MODELS[:3]), (3, 2, MODELS)]
)
def test_only_models_with_enough_steps_are_fitted(steps, animals, models):
    sums = sum_track(np.random.default_rng(3).normal(size=(steps + 1, animals, 2)))
    assert list(fit_models(sums)) == list(models)
