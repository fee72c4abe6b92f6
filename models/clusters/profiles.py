"""Visitation rates with membership fixed: in the fitted period, in later ones, and where groups meet."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from herdstream.models.clusters.fitting import Clustering
from herdstream.models.clusters.model import (
    Dispersion,
    Numbers,
    draw_log_dirichlet,
    one_hot,
    visit_worth,
)
from herdstream.models.clusters.search import ROUNDS
from herdstream.models.clusters.variational import settle
from herdstream.models.clusters.visits import Counts, Visits
from herdstream.models.kernel import Bools, Floats, Floats32, Ints

RATE_DRAWS, MOST_DRAWN_RATES = 400, 4_000_000
# A site is one group's and not another's if its rate there is this many times higher.
OWNING_RATIO = 4.0
LEAST_INVASION = 0.05


class Profiles(NamedTuple):
    # As [group, site], in independent visits.
    counts: Floats
    epsilon: float
    # As [draw, group, site].
    draws: Floats32
    # For intervals of one site at a time.
    site_draws: Floats32

    @property
    def seen(self) -> Bools:
        return np.asarray(self.counts.sum(axis=1) > 0)

    @property
    def rates(self) -> Floats:
        shape = self.counts + self.epsilon
        return np.asarray(shape / shape.sum(axis=1, keepdims=True))


def summed(counts: Counts, worth: Floats, group: Numbers, groups: int) -> Floats:
    """As [group, site], without the animals whose group is negative."""
    inside = np.flatnonzero(group >= 0)
    weights = sparse.csr_array((worth[inside], (group[inside], inside)), shape=(groups, len(group)))
    # In parts, as the product makes a copy of the counts in floats.
    parts = [slice(first, first + 20_000) for first in range(0, len(group), 20_000)]
    if len(parts) == 1:
        return np.asarray((weights @ counts).toarray())
    return np.asarray(sum((weights[:, part] @ counts[part]).toarray() for part in parts))


def profiles_of(
    counts: Counts,
    fit: Clustering,
    dispersion: Dispersion | None,
    epsilon: float | None,
    rng: np.random.Generator,
) -> Profiles:
    """Each draw of the rates is given one draw of the membership, so that its doubt is carried along.

    With many sites and few visits, any fixed epsilon spreads most of a profile over unused sites. So with none,
    all sites share one prior visit, and a site taken by itself has Jeffreys' prior.
    """
    groups, worth = len(fit.sizes), visit_worth(counts.sum(axis=1), dispersion)
    usual, each_site = summed(counts, worth, fit.group, groups), epsilon or 1 / counts.shape[1]
    wanted = int(np.clip(MOST_DRAWN_RATES // usual.size, 100, max(RATE_DRAWS, len(fit.draws))))
    draws, sums, last = np.empty((wanted, *usual.shape), np.float32), usual, fit.group
    site_draws = draws if epsilon else np.empty_like(draws)
    for place, row in enumerate(source_draws(len(fit.draws), wanted)):
        if (moved := np.flatnonzero(fit.draws[row] != last)).size:
            part, now = counts[moved], fit.draws[row]
            sums = sums + summed(part, worth[moved], now[moved], groups)
            sums, last = np.maximum(sums - summed(part, worth[moved], last[moved], groups), 0), now
        # The rates are those of a group that exists, which in some draws a small one does not.
        own = np.where(sums.sum(axis=1, keepdims=True) > 1e-6, sums, usual)
        draws[place] = np.exp(draw_log_dirichlet(each_site + own, rng))
        if not epsilon:
            site_draws[place] = rng.beta(0.5 + own, 0.5 + own.sum(axis=1, keepdims=True) - own)
    return Profiles(usual, each_site, draws, site_draws)


def source_draws(memberships: int, rates: int) -> Ints:
    """The draw of the membership behind each draw of the rates."""
    return np.arange(rates) * memberships // rates


def later_dispersion(counts: Counts, fit: Clustering) -> Dispersion | None:
    """Members may differ more in a later period, as when only some of them move."""
    seen = np.flatnonzero(counts.sum(axis=1))
    # Animals that are alone in their groups say nothing of it.
    if fit.dispersion is None or len(seen) == len(np.unique(fit.group[seen])):
        return fit.dispersion
    visits = Visits.of(counts[seen])
    return settle(visits, fit.prior, one_hot(fit.group[seen]), fit.dispersion, ROUNDS, fixed=True).dispersion


def interval(draws: Numbers) -> Floats:
    """The low and the high end of 95%, over the first axis."""
    return np.asarray(np.quantile(draws, [0.025, 0.975], axis=0), float)


class Invasion(NamedTuple):
    group: int
    into: int
    # In the share of the group's visits that go to the other's sites.
    gain: float
    low: float
    high: float


def invasions(first: Profiles, later: Profiles, main: Ints) -> list[Invasion]:
    found, rates = [], first.rates
    for group in main[later.seen[main]]:
        change = later.draws[:, group] - first.draws[:, group]
        for into in main[main != group]:
            theirs = (rates[into] > OWNING_RATIO * rates[group]) & (first.counts[into] > 0)
            low, high = interval(change[:, theirs].sum(axis=1))
            if low > LEAST_INVASION:
                gain = (later.rates[group] - rates[group])[theirs].sum()
                found.append(Invasion(int(group), int(into), float(gain), float(low), float(high)))
    return sorted(found, key=lambda each: -each.gain)


def connectivity(profiles: Profiles, main: Ints, least_rate: float) -> tuple[Floats, Floats]:
    """Of each site, the chance that two groups or more use it above a rate, and the second highest rate."""
    main = main[profiles.seen[main]]
    chance = ((profiles.draws[:, main] > least_rate).sum(axis=1) >= 2).mean(axis=0)
    return chance, np.sort(profiles.rates[main], axis=0)[-2] if len(main) > 1 else np.zeros(len(chance))


def overlaps(counts: Counts, group: Ints, rates: Floats) -> Floats:
    """The share of each animal's visits that coincides with its group's rates."""
    found = np.empty(len(group))
    for first in range(0, len(group), 20_000):
        part = counts[first : first + 20_000].tocoo()
        shares = part.data / np.bincount(part.row, part.data)[part.row]
        common = np.minimum(shares, rates[group[first + part.row], part.col])
        found[first : first + 20_000] = np.bincount(part.row, common)
    return found
