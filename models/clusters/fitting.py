"""A whole fit: several chains or several variational starts, their agreement, and one partition to report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from herdstream.models.clusters import labels
from herdstream.models.clusters.model import MOST_CONCENTRATION, Dispersion, Numbers, Prior, one_hot
from herdstream.models.clusters.sampler import Chain
from herdstream.models.clusters.search import ROUNDS, improve, search
from herdstream.models.clusters.sums import draw_columns
from herdstream.models.clusters.tuning import even_prior, tuned
from herdstream.models.clusters.variational import Approximation, settle
from herdstream.models.clusters.visits import Visits
from herdstream.models.kernel import Floats, Ints

MOST_R_HAT, LEAST_AGREEMENT = 1.1, 0.8
# A chain keeps a draw for every two sweeps that were asked for, within these bounds.
DRAWS_A_CHAIN, VARIATIONAL_DRAWS = (100, 1000), 20
# Chains that disagree run on, to this many times their length, unless they are stuck far apart.
MOST_LENGTHS, HOPELESS_R_HAT = 8, 3.0
MOST_SAMPLED_ANIMALS, MOST_SAMPLED_CELLS, MOST_SAMPLED_VISITS = 5000, 150_000, 3_000_000


@dataclass(frozen=True)
class Plan:
    prior: Prior
    dispersed: bool = True
    chains: int = 4
    sweeps: int = 200
    # Of the animals. Smaller groups are not main ones.
    least_share: float = 0.01
    seed: int = 0

    def main_groups(self, sizes: Numbers) -> Numbers:
        return np.asarray(sizes >= min(max(self.least_share * sizes.sum(), 1), sizes.max()))


class Trace(NamedTuple):
    """Each as [chain, draw]."""

    log_score: Floats
    occupied_groups: Floats
    main_groups: Floats
    concentration: Floats


@dataclass(frozen=True)
class Clustering:
    # From 0, the largest group first.
    group: Ints
    # The chance of each animal's group.
    probability: Floats
    # As [draw, animal] in the same labels, chain after chain.
    draws: Numbers
    prior: Prior
    dispersion: Dispersion | None
    # Of `group`: exact in the paper's model, and an estimate in the dispersed one.
    log_score: float
    converged: bool
    # The least adjusted Rand index between two chains or starts.
    agreement: float
    trace: Trace | None = None
    r_hat: float = np.nan
    sweeps: int = 0

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.group)


def is_too_large_to_sample(visits: Visits) -> bool:
    drawn = np.minimum(visits.totals, 3 * MOST_CONCENTRATION).sum()
    return bool(
        len(visits) > MOST_SAMPLED_ANIMALS
        or len(visits.kind) > MOST_SAMPLED_CELLS
        or drawn > MOST_SAMPLED_VISITS
    )


def fit_variational(visits: Visits, plan: Plan, on_progress: Callable[[float], None]) -> Clustering:
    rng = np.random.default_rng(plan.seed)
    prior = tuned(visits, plan.prior, rng) if plan.dispersed else plan.prior
    best, partitions = None, []
    for start in range(plan.chains):
        fit = search(visits, prior, plan.dispersed, rng)
        partitions.append(fit.group)
        best = fit if best is None or fit.evidence > best.evidence else best
        on_progress((start + 1) / (plan.chains + 2))
    assert best is not None
    best = improve(visits, settle(visits, best.prior, best.shares, best.dispersion, ROUNDS), rng)
    if not best.settled:
        best = settle(visits, best.prior, best.shares, best.dispersion, 10 * ROUNDS)
    group = labels.by_size(best.group)
    label = np.full(best.groups, labels.OTHER, np.int16)
    label[best.group] = group
    with np.errstate(divide="ignore"):
        draws = [
            label[draw_columns(np.log(best.shares), rng.random(len(visits)))]
            for _ in range(VARIATIONAL_DRAWS)
        ]
    agreement = _agreement([group, *partitions])
    return Clustering(
        group,
        best.shares.max(axis=1),
        np.array(draws),
        best.prior,
        best.dispersion,
        _log_score(visits, best.prior, group, best.dispersion),
        best.settled and agreement >= LEAST_AGREEMENT,
        agreement,
    )


def fit_by_sampling(visits: Visits, plan: Plan, on_progress: Callable[[float], None]) -> Clustering:
    prior = tuned(visits, plan.prior, np.random.default_rng(plan.seed)) if plan.dispersed else plan.prior
    fit = _sampled(visits, replace(plan, prior=prior), on_progress)
    if plan.prior.learns_epsilon and (even := even_prior(visits, prior, fit.group, fit.dispersion)):
        again = _sampled(visits, replace(plan, prior=even), on_progress)
        return min(again, fit, key=lambda each: plan.main_groups(each.sizes).sum())
    return fit


def _sampled(visits: Visits, plan: Plan, on_progress: Callable[[float], None]) -> Clustering:
    rngs, runs = np.random.default_rng(plan.seed).spawn(plan.chains), []
    starts = [search(visits, plan.prior, plan.dispersed, rng) for rng in rngs]
    for start, rng in zip(starts, rngs, strict=True):
        runs.append(_Run(visits, plan, start, rng))
        runs[-1].extend(plan.sweeps)
        on_progress(len(runs) / (plan.chains + 1))
    while (r_hat := _r_hat(runs)) > MOST_R_HAT and len(runs[0].rows) < MOST_LENGTHS * plan.sweeps:
        if r_hat > HOPELESS_R_HAT and len(runs[0].rows) > plan.sweeps:
            break
        for run in runs:
            run.extend(len(run.rows))
    sweeps, converged = len(runs[0].rows), r_hat <= MOST_R_HAT
    kept = np.unique(np.linspace(0, sweeps - 1, np.clip(plan.sweeps // 2, *DRAWS_A_CHAIN)).astype(int))
    draws = np.array([[run.draws[at] for at in kept] for run in runs])
    usual = [_usual(own, run.best) for own, run in zip(draws, runs, strict=True)]
    candidates = [*zip(usual, runs, strict=True), *((run.best, run) for run in runs)]
    group, best_run = max(
        candidates, key=lambda each: _log_score(visits, plan.prior, each[0], each[1].dispersion)
    )
    pooled = draws.reshape(-1, len(visits))
    # A vote among chains that disagree would give a partition that none of them holds.
    group = _usual(pooled, group) if converged else group
    pooled = labels.matched(pooled, group)
    return Clustering(
        group,
        (pooled == group).mean(axis=0),
        pooled,
        plan.prior,
        best_run.dispersion,
        _log_score(visits, plan.prior, group, best_run.dispersion),
        converged,
        _agreement(usual),
        Trace(*np.array([run.rows for run in runs])[:, kept].transpose(2, 0, 1)),
        r_hat,
        sweeps,
    )


class _Run:
    """A chain from a search of its own, warmed up, with what it has drawn since."""

    def __init__(self, visits: Visits, plan: Plan, start: Approximation, rng: np.random.Generator) -> None:
        self._plan = plan
        self._chain = Chain(visits, plan.prior, start.group, start.dispersion, rng, start.log_rates)
        for _ in range(plan.sweeps // 3):
            self._chain.sweep(tuning=True)
        self.rows: list[tuple[Any, ...]] = []
        self.draws: list[Numbers] = []
        self._dispersions: list[Dispersion] = []

    def extend(self, sweeps: int) -> None:
        chain = self._chain
        for _ in range(sweeps):
            chain.sweep()
            if chain.dispersion is not None:
                self._dispersions.append(chain.dispersion)
            concentration = np.exp(chain.dispersion.log_concentration) if chain.dispersion else np.nan
            groups = np.count_nonzero(chain.sizes), self._plan.main_groups(chain.sizes).sum()
            self.rows.append((chain.log_score(), *groups, concentration))
            self.draws.append(chain.group.astype(np.uint8))

    @property
    def best(self) -> Ints:
        return labels.by_size(self.draws[int(np.argmax([row[0] for row in self.rows]))])

    @property
    def dispersion(self) -> Dispersion | None:
        return Dispersion(*np.median(self._dispersions, axis=0).tolist()) if self._dispersions else None


def _usual(draws: Numbers, pivot: Ints) -> Ints:
    """Each animal's most frequent group."""
    shares = labels.membership_shares(labels.matched(draws, pivot), int(pivot.max()) + 1)
    return labels.by_size(shares.argmax(axis=1))


def _log_score(visits: Visits, prior: Prior, group: Ints, dispersion: Dispersion | None) -> float:
    return settle(visits, prior, one_hot(group), dispersion, ROUNDS, fixed=True).evidence


def _agreement(partitions: list[Ints]) -> float:
    return float(min((adjusted_rand_score(*pair) for pair in combinations(partitions, 2)), default=1))


def _r_hat(runs: list[_Run]) -> float:
    """The worse of the score's and the number of main groups'."""
    rows = np.array([run.rows for run in runs])
    return max(split_r_hat(rows[..., 0]), split_r_hat(rows[..., 2]))


def split_r_hat(values: Floats) -> float:
    """Of [chain, draw]. The floor under the variance lets chains that never move agree, or not."""
    half = values.shape[1] // 2
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    within = max(halves.var(axis=1, ddof=1).mean(), 0.05)
    return float(np.sqrt(max((half - 1) / half + halves.mean(axis=1).var(ddof=1) / within, 1)))
