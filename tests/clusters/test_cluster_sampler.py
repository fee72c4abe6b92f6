"""The samplers against exact posteriors, and the fits against simulated groups."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, gammaln
from scipy.stats import beta
from sklearn.metrics import adjusted_rand_score

from herdstream.models.clusters import labels
from herdstream.models.clusters.fitting import Plan, fit_by_sampling, fit_variational, split_r_hat
from herdstream.models.clusters.membership import Groups
from herdstream.models.clusters.model import Dispersion, Prior
from herdstream.models.clusters.sampler import Chain
from herdstream.models.clusters.sums import draw_fresh_visits
from herdstream.models.clusters.visits import Visits
from support import shared
from support.space_use import draw_counts, log_normal_members, scenario

DEFAULT = Plan(Prior(100, learns_epsilon=True), chains=2, sweeps=30)


@pytest.fixture
def expected():
    return json.loads(shared("clusters/expected.json").read_text())


def fitted(counts, plan=DEFAULT, fit=fit_by_sampling):
    return fit(Visits.of(counts), plan, lambda _: None)


def together(draws, weights=None):
    return np.average(draws[:, :, None] == draws[:, None, :], axis=0, weights=weights)


def run(chain, step, times):
    return np.array([(step(chain), chain.group.copy())[1] for _ in range(times)])


@pytest.mark.parametrize(
    ("step", "times"), [(Chain.sweep, 3000), (Chain.collapsed_step, 15_000), (Chain.split_merge_step, 6000)]
)
def test_each_move_gives_the_exact_posterior(expected, step, times):
    exact = expected["exact_enumeration"]
    chain = Chain(
        Visits.of(np.array(exact["counts"])), Prior(4), np.zeros(5, int), None, np.random.default_rng(0)
    )
    draws = run(chain, step, times)
    assert together(draws) == pytest.approx(np.array(exact["co_membership"]), abs=0.03)
    occupied = np.bincount([len(set(draw)) for draw in draws], minlength=5)[1:] / times
    assert occupied == pytest.approx(exact["p_occupied_groups_1_to_4"], abs=0.025)


def test_the_dispersed_sampler_gives_the_posterior_by_quadrature():
    counts = np.array([[11, 1], [12, 0], [6, 6], [1, 11]])
    rate = beta.ppf((np.arange(400) + 0.5) / 400, 0.5, 0.5)[:, None]
    concentration = np.exp(np.log(0.5) + np.log(20_000) * (np.arange(100) + 0.5) / 100)
    pulls = rate * concentration, (1 - rate) * concentration
    each = np.exp([betaln(pulls[0] + here, pulls[1] + there) - betaln(*pulls) for here, there in counts])
    partitions, joint = np.array(list(product(range(3), repeat=4))), []
    for group in partitions:
        sizes = np.bincount(group, minlength=3)
        prior = np.exp(betaln(1 + sizes[0], 0.5 + sizes[1:].sum()) + betaln(1 + sizes[1], 0.5 + sizes[2]))
        joint.append(prior * np.prod([each[group == k].prod(axis=0).mean(axis=0) for k in range(3)], axis=0))
    chain = Chain(
        Visits.of(counts),
        Prior(3, 0.5, 0.5),
        np.zeros(4, int),
        Dispersion(2, 0, 12),
        np.random.default_rng(0),
    )
    run(chain, lambda chain: chain.sweep(tuning=True), 50)
    assert together(run(chain, Chain.sweep, 3000)) == pytest.approx(
        together(partitions, np.sum(joint, axis=1)), abs=0.05
    )


@pytest.mark.parametrize("pull", [0.01, 2.0, 500.0])
def test_fresh_visits_are_as_many_as_in_an_urn(pull):
    counts, kinds, rng = np.full(4000, 300, np.int32), np.zeros(4000, np.int32), np.random.default_rng(0)
    fresh = draw_fresh_visits(counts, kinds, np.array([0]), np.array([0, 4000]), np.array([[pull]]), rng)
    chances = pull / (pull + np.arange(300))
    assert fresh.mean() == pytest.approx(chances.sum(), abs=4 * np.sqrt(chances @ (1 - chances) / 4000))


def test_scores_and_live_membership_match_the_exact_ones(expected):
    counts, known = np.array(expected["exact_enumeration"]["counts"]), expected["fixed_partition"]
    member = np.eye(2)[np.array(known["z"]) - 1]
    groups = Groups(member.sum(axis=0), member.T @ counts, Prior(4), None)
    assert groups.prior.log_score(groups.sizes, groups.counts) == pytest.approx(known["log_score"])
    visits = np.array([each["x"] for each in known["live_membership"]], float)
    assert groups.membership(np.tile(np.arange(3), (4, 1)), visits) == pytest.approx(
        np.array([each["p_group1_group2_new"] for each in known["live_membership"]])
    )


def test_the_papers_model_scores_on_the_kites_as_the_best_known_search_does(expected):
    table = pd.read_csv(shared("clusters/kite_month_counts.csv"))
    counts = table.pivot_table("fixes", ["bird", "month"], "site", fill_value=0).to_numpy(int)
    fit = fitted(counts, Plan(Prior(), dispersed=False, chains=2, sweeps=20))
    sums = np.eye(25)[fit.group].T @ counts
    by_hand = (gammaln(0.1 + sums) - gammaln(0.1)).sum() + (
        gammaln(37.8) - gammaln(37.8 + sums.sum(axis=1))
    ).sum()
    assert fit.log_score == pytest.approx(by_hand + Prior().log_sizes(fit.sizes))
    assert fit.log_score > min(expected["kite_month_counts"]["collapsed_200_sweeps_then_merges"])
    assert not fit.converged


CASES = {
    "A": lambda rng: draw_counts(rng, scenario("A"), 250, 20),
    "B": lambda rng: draw_counts(rng, scenario("B"), 250, 20),
    "many fixes": lambda rng: draw_counts(rng, rng.dirichlet(np.ones(50) / 2, 12), 5, 5000),
    "many fixes of unlike members": lambda rng: draw_counts(rng, rng.dirichlet(np.ones(50), 12), 5, 5000, 50),
    "unlike members": lambda rng: draw_counts(rng, scenario("B"), 60, 200, 50),
    "runs": lambda rng: draw_counts(rng, scenario("B"), 15, rng.integers(200, 3000, 60), stay=0.9),
    "one group": lambda rng: draw_counts(rng, scenario("one"), 40, 1000, 50),
    "a continuum": lambda rng: log_normal_members(rng, 200),
    "two groups that differ at two sites": lambda rng: draw_counts(
        rng, np.array([[0.2, 0.02, *[0.78 / 48] * 48], [0.02, 0.2, *[0.78 / 48] * 48]]), 60, 1000, 50
    ),
    "territories": lambda rng: (np.kron(np.eye(30, dtype=int), [20, 30, 10]), np.arange(30)),
    "two animals apart": lambda rng: (30 * np.eye(2, dtype=int), np.arange(2)),
    "one group over many sites": lambda rng: draw_counts(rng, np.full((1, 300), 1 / 300), 20, 30),
    "two sites": lambda rng: (
        np.array([[30, 2], [28, 1], [33, 3], [2, 30], [1, 35], [3, 28]]),
        np.arange(6) // 3,
    ),
    "one small group": lambda rng: draw_counts(rng, scenario("one"), 5, 200, 50),
    "one group in runs": lambda rng: draw_counts(
        rng, scenario("one"), 40, rng.integers(50, 3000, 40), stay=0.95
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_default_finds_the_groups(case):
    counts, truth = CASES[case](np.random.default_rng(7))
    fit = fitted(counts)
    assert len(fit.sizes) == truth.max() + 1
    assert adjusted_rand_score(truth, fit.group) >= 0.95


def test_the_papers_model_splits_unlike_members():
    counts, _ = CASES["unlike members"](np.random.default_rng(7))
    assert len(fitted(counts, Plan(Prior(), dispersed=False, chains=1, sweeps=20)).sizes) > 4


def test_the_variational_fit_finds_a_rare_group_and_the_concentration():
    rng = np.random.default_rng(3)
    counts, truth = draw_counts(rng, rng.dirichlet(np.ones(30) / 4, 3), [7000, 5000, 6], 60, 50)
    fit = fitted(counts, fit=fit_variational)
    assert fit.converged and (fit.group == truth).mean() > 0.999 and fit.sizes[2] == 6
    assert np.exp(fit.dispersion.log_concentration) == pytest.approx(50, rel=0.1)


def test_draws_are_matched_whatever_their_labels():
    draws = np.array([[2, 2, 2, 0, 0], [0, 0, 1, 1, 1], [1, 1, 3, 0, 0]])
    assert labels.matched(draws, np.array([0, 0, 0, 1, 1])).tolist() == [
        [0, 0, 0, 1, 1],
        [0, 0, 1, 1, 1],
        [0, 0, labels.OTHER, 1, 1],
    ]


def test_r_hat_sees_chains_that_are_stuck_apart():
    assert split_r_hat(np.full((2, 50), 4.0)) == 1
    assert split_r_hat(np.repeat([[4.0], [5.0]], 50, axis=1)) > 2
