"""Turning a classifier's confidence into the chance that its class is right, and measuring how well that went."""

from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Floats, Floats32

UNCHANGED = np.array([1.0, 0.0])
BINS = 10
# Beyond odds of 100,000 to 1, float32 probabilities carry no order.
_LEAST = 1e-5
# The pull towards `UNCHANGED`, in cases. It decides where a sample holds few mistakes or none.
_PRIOR_CASES = 10.0
_LEAST_SLOPE = 0.05


def _log_odds(confidence: Floats32) -> Floats:
    held = np.clip(confidence.astype(np.float64), _LEAST, 1 - _LEAST)
    return np.log(held / (1 - held))


def calibrated(confidence: Floats32, curve: Floats) -> Floats32:
    """Platt's map: `curve` is a slope and an intercept on the log odds. It keeps the order of confidences."""
    chance: Floats = 0.5 + 0.5 * np.tanh((curve[0] * _log_odds(confidence) + curve[1]) / 2)
    return chance.astype(np.float32)


def fit_curve(confidence: Floats32, right: Bools, weights: Floats) -> Floats:
    """From predictions for cases that the classifier did not train on."""
    from scipy.optimize import minimize
    from scipy.special import expit

    if not len(right):
        return UNCHANGED
    design = np.column_stack([_log_odds(confidence), np.ones(len(right))])
    shares, pull = weights / weights.sum(), _PRIOR_CASES / len(right)

    def loss(curve: Floats) -> tuple[float, Floats]:
        odds, moved = design @ curve, curve - UNCHANGED
        value = shares @ (np.logaddexp(0, odds) - right * odds) + pull * moved @ moved / 2
        return value, (shares * (expit(odds) - right)) @ design + pull * moved

    found: Floats = minimize(loss, UNCHANGED, jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)]).x
    return found


class Reliability(NamedTuple):
    """For each tenth of the range of confidence that holds any case."""

    low: Floats
    weight: Floats
    confidence: Floats
    right: Floats

    @property
    def expected_error(self) -> float:
        """The mean distance between a bin's confidence and its share of right answers."""
        return float(np.average(np.abs(self.confidence - self.right), weights=self.weight))


def reliability(confidence: Floats32, right: Bools, weights: Floats) -> Reliability:
    bins = np.minimum((confidence * BINS).astype(np.int64), BINS - 1)
    weight = np.bincount(bins, weights, BINS).astype(np.float64)
    used = np.flatnonzero(weight)
    means = (np.bincount(bins, weights * each, BINS)[used] / weight[used] for each in (confidence, right))
    return Reliability(used / BINS, weight[used], *means)
