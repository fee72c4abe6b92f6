import numpy as np
import pytest
from scipy import stats

from herdstream.models.jsmm.chain import Chain
from herdstream.models.jsmm.hierarchy import Community, Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood


def test_leaps_give_two_far_modes_their_true_weights(monkeypatch):
    """b is near -1 or 2, and a is near 1. With the community fixed, each mode weighs its prior density."""
    count, covariance = 600, np.array([[1, 0.6], [0.6, 2]])
    fixed = Community(np.zeros((1, 2)), covariance, 0.0)
    monkeypatch.setattr(Hierarchy, "draw_community", lambda *_: fixed)
    for move in ("_move_effects", "_move_spread"):
        monkeypatch.setattr(Chain, move, lambda *_: None)

    def log_likelihood(theta):
        a, b = theta.T
        return -((a - 1) ** 2 + np.minimum((b + 1) ** 2, (b - 2) ** 2)) / (2 * 0.1**2)

    likelihood = Likelihood(range(count), "ab", log_likelihood, start=[1, -2], leaps=["b"])
    hierarchy, rng = Hierarchy(np.ones((count, 1))), np.random.default_rng(0)
    chain, shares = Chain.start(likelihood, hierarchy, rng), []
    monkeypatch.setattr(Chain, "_learn_when_due", lambda _: None)
    for _ in range(200):
        chain.sweep(likelihood, hierarchy, rng)
        shares.append(np.mean(chain.theta[:, 1] > 0.5))
    low, high = stats.multivariate_normal(cov=covariance + 0.01 * np.eye(2)).pdf([[1, -1], [1, 2]])
    assert np.mean(shares[80:]) == pytest.approx(high / (low + high), abs=0.03)
