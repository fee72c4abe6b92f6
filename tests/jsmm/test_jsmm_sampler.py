"""The hierarchy and its sampler, against the prior, dense algebra and a known truth."""

import numpy as np
import pytest
from scipy import stats

from herdstream.models.jsmm.chain import Chain
from herdstream.models.jsmm.hierarchy import Community, Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.sampler import sample
from herdstream.models.jsmm.sketches import Sketches
from support import species


def test_sweeps_between_fresh_data_leave_the_prior_as_it_is():
    """Geweke's test of the joint distribution. benchmarks/jsmm.py has the slower test by ranks."""
    rng, count = np.random.default_rng(0), 4
    traits = np.column_stack([np.ones(count), np.linspace(-1, 1, count)])
    hierarchy = Hierarchy(traits, species.pairs(count), effect_variance=0.3, extra_freedom=3)
    seen = np.zeros((count, 2))
    likelihood = Likelihood(
        range(count),
        "ab",
        lambda theta, shared: -np.abs(seen - theta - shared).sum(axis=1),
        shared={"offset": (1.0, 0.5)},
        leaps=["b"],
    )

    def quantities(theta, effects, covariance, rho, offset):
        variances = np.linalg.eigvalsh(covariance)
        sisters = np.abs(theta[0] - theta[1]).sum() / np.abs(theta[0] - theta[2]).sum()
        return *np.log(variances), *np.abs(effects[:, 0]), abs(theta[0, 1]), np.log(sisters), rho, offset

    chain, visited = Chain.start(likelihood, hierarchy, rng), []
    for _ in range(6000):
        seen[:] = chain.theta + chain.shared + rng.laplace(size=seen.shape)
        chain.values = likelihood.at(chain.theta, chain.shared)
        chain.sweep(likelihood, hierarchy, rng)
        visited.append(quantities(chain.theta, *chain.community, chain.shared[0]))
    prior = np.array(
        [quantities(*species.from_prior(hierarchy, 2, rng), rng.normal(1, 0.5)) for _ in range(2000)]
    )
    batches = np.reshape(visited, (30, 200, -1)).mean(axis=1)
    error = np.hypot(stats.sem(batches), stats.sem(prior))
    assert np.abs((batches.mean(axis=0) - prior.mean(axis=0)) / error).max() < 3.5


def test_the_joint_moves_alone_leave_the_posterior_as_it_is(monkeypatch):
    """Gibbs steps would hide their faults. The truth is a draw from the posterior, so nothing may drift from it."""
    monkeypatch.setattr(Hierarchy, "draw_community", lambda self, theta, now, rng: now)
    rng, changes = np.random.default_rng(0), []
    hierarchy = Hierarchy(np.ones((2, 1)), species.pairs(2), effect_variance=0.3, extra_freedom=3)
    seen = np.zeros((2, 2))
    likelihood = Likelihood("ab", "xy", lambda theta: -np.abs(seen - theta).sum(axis=1))

    def quantities(chain):
        return np.r_[
            np.log(np.linalg.eigvalsh(chain.covariance)), np.abs(chain.effects[0]), chain.values.sum()
        ]

    for _ in range(400):
        chain = Chain.start(likelihood, hierarchy, rng)
        chain.theta, chain.effects, chain.covariance, chain.rho = species.from_prior(hierarchy, 2, rng)
        seen[:] = chain.theta + rng.laplace(size=seen.shape)
        chain.values, chain.spread_steps, chain.effects_step = (
            likelihood.at(chain.theta, ()),
            np.full(2, -1.0),
            -0.2,
        )
        chain.sketches = Sketches(rng.normal(size=(2, 2)), np.array([[[2.0, 1], [1, 1]]] * 2))
        before = quantities(chain)
        for _ in range(7):
            chain.sweep(likelihood, hierarchy, rng)
        changes.append(quantities(chain) - before)
    assert np.abs(stats.ttest_1samp(changes, 0).statistic).max() < 3.5


def test_a_new_species_is_the_conditional_normal():
    rng = np.random.default_rng(1)
    correlation = np.array([[1, 0.2, 0.2, 0.8], [0.2, 1, 0.5, 0.2], [0.2, 0.5, 1, 0.2], [0.8, 0.2, 0.2, 1]])
    traits, theta = rng.normal(size=(4, 2)), rng.normal(size=(3, 2))
    now = Community(rng.normal(size=(2, 2)), np.array([[2, -0.6], [-0.6, 0.5]]), 0.9)
    joint = np.kron(now.rho * correlation + (1 - now.rho) * np.eye(4), now.covariance)
    weights, expected = joint[6:, :6] @ np.linalg.inv(joint[:6, :6]), (traits @ now.effects).ravel()
    many = [np.tile(each, (40_000, 1)) for each in (traits[3], correlation[3, :3])]
    drawn = Hierarchy(traits[:3], correlation[:3, :3]).draw_new_species(theta, now, *many, rng)
    assert drawn.mean(axis=0) == pytest.approx(
        expected[6:] + weights @ (theta.ravel() - expected[:6]), abs=0.02
    )
    assert np.cov(drawn.T) == pytest.approx(joint[6:, 6:] - weights @ joint[:6, 6:], abs=0.02)


def test_a_sketch_of_a_quadratic_is_that_quadratic():
    theta = np.random.default_rng(2).normal(50, 0.01, (60, 1, 2))
    true = Sketches(np.array([[5e5, 1e5]]), np.array([[[1e4, 200], [200, 2e3]]]))
    learnt = Sketches.flat(1, 2)
    learnt.learn(theta, np.array([true.at(each) for each in theta]), np.ones((60, 1)))
    assert learnt.curvature == pytest.approx(true.curvature, rel=0.01)
    assert learnt.slope == pytest.approx(true.slope, rel=0.01)


def test_with_ten_positions_a_species_the_joint_fit_beats_separate_ones():
    rng, cells, count = np.random.default_rng(3), species.as_cells(species.patches(30, 30)), 30
    traits, truth = species.community(count, rng)
    steps = species.likelihood_of(cells, [species.walk(cells, each, 10, rng) for each in truth])
    likelihood = Likelihood(range(count), "abc", steps, steps.start())
    joint = sample(likelihood, Hierarchy(traits, species.pairs(count)), 800, chains=1).pooled().theta
    # Each alone, by importance sampling from a prior that is generous to it: the true mean, and sd 3.
    tried = rng.normal(truth.mean(axis=0), 3, (4000, 3))
    values = np.array([steps(np.tile(each, (count, 1))) for each in tried])
    weights = np.exp(values - values.max(axis=0))
    alone = weights.T @ tried / weights.sum(axis=0)[:, None]
    assert ((joint.mean(axis=0) - truth) ** 2).mean() < 0.7 * ((alone - truth) ** 2).mean()
    low, high = np.quantile(joint, [0.025, 0.975], axis=0)
    assert ((low < truth) & (truth < high)).mean() > 0.85


def test_threads_change_nothing():
    runs = [
        sample(
            Likelihood("xy", "a", lambda theta: -(theta[:, 0] ** 2), threaded=each),
            Hierarchy(np.ones((2, 1))),
            50,
        )
        for each in (False, True)
    ]
    assert np.array_equal(runs[0].flat(), runs[1].flat())
