"""The mixture's prior and likelihood. Multinomial coefficients are dropped throughout."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, expit, gammaln

from herdstream.models.clusters.sums import sum_by_kind
from herdstream.models.clusters.visits import Visits
from herdstream.models.kernel import Floats, Ints

# At the usual total. Below this, members would need to have nothing in common.
LEAST_CONCENTRATION, MOST_CONCENTRATION = 0.5, 10_000.0
LEAST_LOG_RATE = -600.0
Numbers = NDArray[Any]


@dataclass(frozen=True)
class Prior:
    max_groups: int = 25
    alpha: float = 0.1
    epsilon: float = 0.1
    # The paper's 0.1 expects a group to keep to few sites, and so fuses groups that all use many.
    learns_epsilon: bool = False
    most_concentration: float = MOST_CONCENTRATION

    def fitted_to(self, counts: Numbers, epsilons: Numbers) -> Self:
        """With the likeliest of some epsilons for the groups' summed counts, if it is to be learnt."""
        choices = [replace(self, epsilon=float(each)) for each in epsilons] if self.learns_epsilon else [self]
        return max(choices, key=lambda each: each.log_counts(counts).sum())

    def log_sizes(self, sizes: Numbers) -> float:
        """Of a labelling with groups of these sizes, in the order of the sticks."""
        later = sizes[::-1].cumsum()[::-1] - sizes
        terms = betaln(1 + sizes, self.alpha + later) + np.log(self.alpha)
        return float(terms[: self.max_groups - 1].sum())

    def log_counts(self, counts: Numbers) -> Floats:
        """The chance of a group's summed counts [..., site], with its visitation rates integrated out."""
        mass = self.epsilon * counts.shape[-1]
        each = (gammaln(self.epsilon + counts) - gammaln(self.epsilon)).sum(axis=-1)
        return np.asarray(each + gammaln(mass) - gammaln(mass + counts.sum(axis=-1)))

    def log_score(self, sizes: Numbers, counts: Numbers) -> float:
        """Of a partition under the paper's model, with its groups sorted by size."""
        return self.log_sizes(np.sort(sizes)[::-1]) + float(self.log_counts(counts[sizes > 0]).sum())

    def expected_weights(self, sizes: Numbers) -> Floats:
        """Of the groups, and last of all the empty ones together."""
        from_here = sizes[::-1].cumsum()[::-1]
        stops = (1 + sizes) / (1 + self.alpha + from_here)
        stops[self.max_groups - 1 :] = 1
        weights: Floats = np.append(stops, 1) * np.append(1, np.cumprod(1 - stops))
        return weights


class Dispersion(NamedTuple):
    """An animal's own rates are Dirichlet(concentration × its group's).

    Lasting differences give all animals one concentration. Runs of fixes at one site average out, so they give
    one that grows with an animal's total. The two are mixed by the share that runs have at the usual total.
    """

    log_concentration: float
    logit_runs: float
    usual_total: float

    @classmethod
    def guess(cls, visits: Visits, prior: Prior) -> Self:
        return cls(
            np.log(min(100, prior.most_concentration)), 0.0, float(np.exp(np.log(visits.totals).mean()))
        )

    def concentration(self, totals: Numbers) -> Floats:
        runs = expit(self.logit_runs)
        found = np.exp(self.log_concentration) / (1 - runs + runs * self.usual_total / totals)
        return np.asarray(np.minimum(found, MOST_CONCENTRATION))


def visit_worth(totals: Numbers, dispersion: Dispersion | None) -> Floats:
    """What one of an animal's counts is worth in independent visits. With no dispersion it is the paper's model."""
    if dispersion is None:
        return np.ones(len(totals))
    concentration = dispersion.concentration(np.maximum(totals, 1))
    return np.asarray((concentration + 1) / (concentration + np.maximum(totals, 1)))


def log_rising(start: Floats, steps: Numbers) -> Floats:
    return np.asarray(gammaln(start + steps) - gammaln(start))


def log_cells(visits: Visits, log_rates: Floats, dispersion: Dispersion | None) -> Floats:
    """As [kind of cell, group], the part of an animal's log-likelihood that depends on its group."""
    if dispersion is None:
        return np.ascontiguousarray(log_rates.T[visits.kind_site] * visits.kind_count[:, None])
    return np.ascontiguousarray(
        log_rising(pulls_of(visits, log_rates, dispersion), visits.kind_count[:, None])
    )


def pulls_of(visits: Visits, log_rates: Floats, dispersion: Dispersion) -> Floats:
    """As [kind of cell, group], the Dirichlet shape of a member's own rate."""
    concentration = dispersion.concentration(visits.band_total)[visits.kind_band, None]
    return np.asarray(np.exp(log_rates.T)[visits.kind_site] * concentration)


class Tally(NamedTuple):
    """How many animals of each group have each kind of cell, where any has."""

    visits: Visits
    groups: int
    # In a flat [group, site].
    place: Ints
    band: Ints
    count_: Floats
    animals: Floats

    @classmethod
    def of(cls, visits: Visits, shares: Floats) -> Self:
        sums = sum_by_kind(visits.offsets, visits.kind, len(visits.kind_site), np.ascontiguousarray(shares))
        group, kind = np.nonzero(sums)
        place = group * visits.sites + visits.kind_site[kind]
        return cls(
            visits, len(sums), place, visits.kind_band[kind], visits.kind_count[kind], sums[group, kind]
        )

    def by_site(self, values: Floats) -> Floats:
        sums = np.bincount(self.place, self.animals * values, self.groups * self.visits.sites)
        return sums.reshape(self.groups, -1).astype(float, copy=False)

    def effective_counts(self, dispersion: Dispersion | None) -> Floats:
        return self.by_site(self.count_ * visit_worth(self.visits.band_total, dispersion)[self.band])

    def pull(self, log_rates: Floats, concentration: Floats) -> Floats:
        return np.asarray(np.exp(log_rates).ravel()[self.place] * concentration[self.band])

    def log_likelihood(self, log_rates: Floats, concentration: Floats) -> Floats:
        """Of each band, given its concentration."""
        totals, band, animals = self.visits.distinct_totals
        cells = self.animals * log_rising(self.pull(log_rates, concentration), self.count_)
        whole = np.bincount(band, animals * log_rising(concentration[band], totals))
        return np.asarray(np.bincount(self.band, cells, len(concentration)) - whole, float)


def one_hot(group: Ints) -> Floats:
    """A column for each group that has a member, in their order."""
    place = (np.bincount(group) > 0).cumsum() - 1
    return np.asarray(np.eye(place[-1] + 1)[place[group]])


def draw_log_dirichlet(shape: Floats, rng: np.random.Generator) -> Floats:
    """Along the last axis. Draws of small shapes would round to zero outside logs."""
    logs = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
    logs -= logs.max(axis=-1, keepdims=True)
    return np.asarray(np.maximum(logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True)), LEAST_LOG_RATE))
