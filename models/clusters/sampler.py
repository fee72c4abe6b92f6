"""One Markov chain: the paper's blocked Gibbs sweep, and then the collapsed moves that make it mix.

Given which visits were fresh (see `draw_fresh_visits`), the dispersed model is the paper's on those visits
alone. So both models share the collapsed moves, and both samplers are exact.
"""

import numpy as np
from scipy.special import gammaln, log_expit

from herdstream.models.clusters import moves
from herdstream.models.clusters.model import (
    LEAST_CONCENTRATION,
    Dispersion,
    Prior,
    Tally,
    draw_log_dirichlet,
    log_cells,
    one_hot,
    pulls_of,
)
from herdstream.models.clusters.sums import draw_columns, draw_fresh_visits, sum_by_animal, sum_by_site
from herdstream.models.clusters.visits import Visits
from herdstream.models.kernel import Floats, Ints

# The blocked step moves every animal. The collapsed ones, which open and close groups, visit a sample.
MOST_REASSIGNED = 500
MOST_SPLITS, ANIMALS_IN_SPLITS = 10, 2000
MOST_TABULATED = 1 << 21
# The blocked step passes over labels whose weight is worth less than this many animals.
LEAST_EXPECTED_MEMBERS = 1e-3


class Chain:
    def __init__(
        self,
        visits: Visits,
        prior: Prior,
        group: Ints,
        dispersion: Dispersion | None,
        rng: np.random.Generator,
        log_rates: Floats | None = None,
    ) -> None:
        """`log_rates`, of the groups at the start, save the dispersed model some sweeps of warming up."""
        self.visits, self.prior, self.dispersion, self.rng = visits, prior, dispersion, rng
        most = int(np.bincount(visits.counts.indices, visits.counts.data).max())
        self._log_gamma = gammaln(prior.epsilon + np.arange(min(most + 1, MOST_TABULATED)))
        self._step_sizes, self._log_likelihood = np.array([0.3, 1.5]), 0.0
        self._set(group.astype(np.int64), log_rates)

    @property
    def group(self) -> Ints:
        return self._state.group

    @property
    def sizes(self) -> Ints:
        return self._state.sizes

    def log_score(self) -> float:
        """Of the partition. In the dispersed model, it is given the rates drawn in this sweep."""
        if self.dispersion is None:
            return self.prior.log_score(self.sizes, self._state.sums[: len(self.sizes)])
        return self._log_likelihood

    def sweep(self, *, tuning: bool = False) -> None:
        self.blocked_step(tuning=tuning)
        self.collapsed_step()
        self.split_merge_step()

    def blocked_step(self, *, tuning: bool = False) -> None:
        visits, prior, rng = self.visits, self.prior, self.rng
        old = moves.swap_labels(self.sizes, prior.alpha, 1 - rng.random(prior.max_groups))
        group, sizes, sums = np.argsort(old)[self.group], self.sizes[old], self._state.sums[old]
        later = len(visits) - sizes.cumsum()
        sticks = draw_log_dirichlet(np.column_stack([1.0 + sizes, prior.alpha + later])[:-1], rng)
        log_weights = np.append(sticks[:, 0], 0) + np.append(0, sticks[:, 1].cumsum())
        # Chosen by the weights alone, and left by no animal, so that the step is still exact.
        is_open = log_weights > np.log(LEAST_EXPECTED_MEMBERS / len(visits))
        log_rates = np.zeros(sums.shape)
        used = is_open | (sizes > 0)
        log_rates[used] = draw_log_dirichlet(prior.epsilon + sums[used], rng)
        if self.dispersion is not None:
            self._move_dispersion(Tally.of(visits, one_hot(group)), log_rates[sizes > 0], tuning)
            self._log_likelihood += prior.log_sizes(np.sort(sizes)[::-1])
        cells = log_cells(visits, log_rates[is_open], self.dispersion)
        scores = sum_by_animal(visits.offsets, visits.kind, cells)
        scores += log_weights[is_open]
        drawn = np.flatnonzero(is_open)[draw_columns(scores, rng.random(len(visits)))]
        self._set(np.where(is_open[group], drawn, group), log_rates)

    def collapsed_step(self) -> None:
        animals = self.rng.choice(len(self.visits), min(len(self.visits), MOST_REASSIGNED), replace=False)
        moves.reassign(self._state, animals, self.rng.random(len(animals)))

    def split_merge_step(self) -> None:
        animals, rng = len(self.visits), self.rng
        for _ in range(min(max(ANIMALS_IN_SPLITS // animals, 1), MOST_SPLITS, animals - 1)):
            order = rng.permutation(animals)
            moves.split_or_merge(self._state, order[0], order[1], order, 1 - rng.random(animals))

    def _set(self, group: Ints, log_rates: Floats | None) -> None:
        visits, prior = self.visits, self.prior
        site, fresh = visits.counts.indices, visits.counts.data
        if self.dispersion is not None and log_rates is not None:
            occupied, row = np.unique(group, return_inverse=True)
            pulls = np.ascontiguousarray(pulls_of(visits, log_rates[occupied], self.dispersion).T)
            fresh = draw_fresh_visits(fresh, visits.kind, row, visits.offsets, pulls, self.rng)
        sums = sum_by_site(
            visits.offsets, site, fresh, group, prior.max_groups + moves.SPARE_ROWS, visits.sites
        )
        sizes = np.bincount(group, minlength=prior.max_groups)
        self._state = moves.Partition(
            *(visits.offsets, site, fresh, group, sizes, sums, sums.sum(axis=1)),
            *(float(prior.alpha), float(prior.epsilon), self._log_gamma),
        )

    def _move_dispersion(self, tally: Tally, log_rates: Floats, tuning: bool) -> None:
        """Random walks. The concentration's prior is log-uniform, and that of the runs' share uniform."""
        assert self.dispersion is not None
        # A start may lie on a limit, give or take rounding.
        least, most = LEAST_CONCENTRATION * 0.999, self.prior.most_concentration * 1.001

        def log_likelihood(dispersion: Dispersion) -> float:
            if not least <= np.exp(dispersion.log_concentration) <= most:
                return -np.inf
            return float(
                tally.log_likelihood(log_rates, dispersion.concentration(self.visits.band_total)).sum()
            )

        def log_prior(dispersion: Dispersion) -> float:
            return float(log_expit(dispersion.logit_runs) + log_expit(-dispersion.logit_runs))

        current = log_likelihood(self.dispersion)
        for which in (0, 1, 0) if len(self.visits.band_total) > 1 else (0, 0):
            values = list(self.dispersion)
            values[which] += self._step_sizes[which] * self.rng.standard_normal()
            proposed = Dispersion(*values)
            found = log_likelihood(proposed)
            gain = found + log_prior(proposed) - current - log_prior(self.dispersion)
            if accepted := gain > -self.rng.standard_exponential():
                self.dispersion, current = proposed, found
            if tuning:
                self._step_sizes[which] = min(self._step_sizes[which] * np.exp(0.4 * (accepted - 0.4)), 3)
        self._log_likelihood = current
