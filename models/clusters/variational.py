"""The variational fit from one start. Its estimate of the log evidence compares fits with any number of groups."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, entr, expit, softmax

from herdstream.models.clusters.model import (
    LEAST_CONCENTRATION,
    LEAST_LOG_RATE,
    MOST_CONCENTRATION,
    Dispersion,
    Prior,
    Tally,
    log_cells,
)
from herdstream.models.clusters.sums import sum_by_animal
from herdstream.models.clusters.visits import Visits
from herdstream.models.kernel import Floats, Ints

LEAST_SHARE, LEAST_MEMBERS = 1e-6, 0.05
RATE_ROUNDS = 3
# In nats, and in nats an animal.
TOLERANCE, TOLERANCE_EACH = 0.05, 1e-4
# Below the first, a site that a group lacks is shut to it. Above Jeffreys' half, trifles pass for groups.
LEAST_EPSILON, MOST_EPSILON = 0.1, 0.5
_EPSILON_STEPS = np.exp([0, -0.6, -0.1, 0.1, 0.6])
_PROBE = 0.3
_STEPS = np.linspace(-1, 1, 41) ** 3


@dataclass(frozen=True)
class Approximation:
    # As [animal, group], the largest group first.
    shares: Floats
    log_rates: Floats
    effective_counts: Floats
    prior: Prior
    dispersion: Dispersion | None
    evidence: float
    settled: bool

    @property
    def group(self) -> Ints:
        return np.asarray(self.shares.argmax(axis=1))

    @property
    def groups(self) -> int:
        return int(self.shares.shape[1])


def settle(
    visits: Visits,
    prior: Prior,
    shares: Floats,
    dispersion: Dispersion | None,
    rounds: int,
    *,
    fixed: bool = False,
) -> Approximation:
    """Climb from these memberships, or with them `fixed`, until the evidence stops rising."""
    log_rates, evidence = None, -np.inf
    for turn in range(rounds):
        sizes = shares.sum(axis=0)
        order = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes >= LEAST_MEMBERS), 1)]
        shares, sizes = shares[:, order], sizes[order]
        tally = Tally.of(visits, shares)
        start = None if log_rates is None else log_rates[order]
        prior, log_rates, dispersion, log_data = _fit_groups(tally, prior, start, dispersion)
        earlier, evidence = evidence, log_data + prior.log_sizes(sizes) + float(entr(shares).sum())
        settled = abs(evidence - earlier) < TOLERANCE + TOLERANCE_EACH * len(visits)
        if settled or turn == rounds - 1:
            break
        if not fixed:
            shares = memberships(visits, prior, sizes, log_rates, dispersion)
    assert log_rates is not None
    counts = tally.effective_counts(dispersion)
    return Approximation(shares, log_rates, counts, prior, dispersion, evidence, settled)


def memberships(
    visits: Visits, prior: Prior, sizes: Floats, log_rates: Floats, dispersion: Dispersion | None
) -> Floats:
    stop, go_on = 1 + sizes, prior.alpha + np.maximum(sizes.sum() - sizes.cumsum(), 0)
    log_stop, log_go_on = digamma([stop, go_on]) - digamma(stop + go_on)
    log_stop[prior.max_groups - 1 :] = 0
    scores = sum_by_animal(visits.offsets, visits.kind, log_cells(visits, log_rates, dispersion))
    scores += log_stop + log_go_on.cumsum() - log_go_on
    shares: Floats = softmax(scores, axis=1)
    shares[shares < LEAST_SHARE] = 0
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _expected_log_rates(counts: Floats, prior: Prior) -> Floats:
    shape = prior.epsilon + counts
    return np.asarray(np.maximum(digamma(shape) - digamma(shape.sum(axis=1, keepdims=True)), LEAST_LOG_RATE))


def _fit_groups(
    tally: Tally, prior: Prior, log_rates: Floats | None, dispersion: Dispersion | None
) -> tuple[Prior, Floats, Dispersion | None, float]:
    """The last is the data's part of the evidence, which is exact in the paper's model."""
    if dispersion is None:
        counts = tally.effective_counts(None)
        return prior, _expected_log_rates(counts, prior), None, float(prior.log_counts(counts).sum())

    def fresh_visits(log_rates: Floats, concentration: Floats) -> Floats:
        pull = tally.pull(log_rates, concentration)
        return tally.by_site(1 + pull * (digamma(pull + tally.count_) - digamma(pull + 1)))

    if log_rates is None:
        shape = prior.epsilon + tally.effective_counts(dispersion)
        log_rates = np.log(shape / shape.sum(axis=1, keepdims=True))
    concentration = dispersion.concentration(tally.visits.band_total)
    for _ in range(RATE_ROUNDS):
        log_rates = _expected_log_rates(fresh_visits(log_rates, concentration), prior)
    dispersion, log_likelihood = _better_dispersion(tally, prior, log_rates, dispersion)
    concentration = dispersion.concentration(tally.visits.band_total)
    counts = fresh_visits(log_rates, concentration)
    prior = prior.fitted_to(counts, np.clip(prior.epsilon * _EPSILON_STEPS, LEAST_EPSILON, MOST_EPSILON))
    bound = log_likelihood + prior.log_counts(counts).sum() - (counts * log_rates).sum()
    # The bound takes the fresh visits as known, and so charges too much for each group. Laplace's method
    # gives that back from their variance, which is the slope of their mean in the log of the pull.
    variance = (counts - fresh_visits(log_rates, concentration * np.exp(-0.01))) / 0.01
    slack = -np.log1p(-variance / (prior.epsilon + counts)).sum() / 2
    slack += np.log1p(-variance.sum(axis=1) / (prior.epsilon + counts).sum(axis=1)).sum() / 2
    return prior, log_rates, dispersion, bound + slack


def _better_dispersion(
    tally: Tally, prior: Prior, log_rates: Floats, now: Dispersion
) -> tuple[Dispersion, float]:
    """A step to the best of a grid nearby, by a parabola for each band. Returns the log-likelihood too."""
    totals = tally.visits.band_total
    concentration = now.concentration(totals)
    below, here, above = (
        tally.log_likelihood(log_rates, concentration * np.exp(step)) for step in (-_PROBE, 0, _PROBE)
    )
    slope, bend = (above - below) / (2 * _PROBE), (above - 2 * here + below) / _PROBE**2
    levels = np.clip(
        now.log_concentration + 1.5 * _STEPS, *np.log([LEAST_CONCENTRATION, prior.most_concentration])
    )
    logits = np.clip(now.logit_runs + _STEPS, -6, 6) if len(totals) > 1 else np.array([now.logit_runs])
    runs = expit(logits)[:, None]
    steps = np.minimum(
        levels[:, None, None] - np.log(1 - runs + runs * now.usual_total / totals), np.log(MOST_CONCENTRATION)
    )
    steps -= np.log(concentration)
    gains = (slope * steps + bend * steps**2 / 2).sum(axis=-1)
    level, logit = np.unravel_index(gains.argmax(), gains.shape)
    better = Dispersion(float(levels[level]), float(logits[logit]), now.usual_total)
    found = float(tally.log_likelihood(log_rates, better.concentration(totals)).sum())
    return (better, found) if found > here.sum() else (now, float(here.sum()))
