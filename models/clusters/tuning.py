"""The settings of the dispersed model's prior that are taken from the data: epsilon and a ceiling."""

from dataclasses import replace

import numpy as np

from herdstream.models.clusters.continuum import cuts_a_continuum
from herdstream.models.clusters.model import LEAST_CONCENTRATION, Dispersion, Prior, one_hot
from herdstream.models.clusters.search import ROUNDS, sample_of, search
from herdstream.models.clusters.variational import Approximation, settle
from herdstream.models.clusters.visits import Visits
from herdstream.models.kernel import Bools, Ints

SEVERAL, EVEN_EPSILONS, CLEAR_NATS = 3, (3.0, 30.0), 6.0
OWN_SHARE, ENOUGH_VISITS, MOST_LONERS = 0.8, 10, 0.2
LOWERINGS, LOWERING = 5, 2.5


def tuned(visits: Visits, prior: Prior, rng: np.random.Generator) -> Prior:
    sample = visits.take(sample_of(visits, np.arange(len(visits)), rng))
    fit = search(sample, replace(prior, learns_epsilon=False), True, rng)
    if cuts_a_continuum(sample, fit):
        return _with_looser_groups(sample, fit, rng)
    if not prior.learns_epsilon:
        return fit.prior
    if (is_loner := _loners(sample)).mean() > MOST_LONERS:
        if not (is_loner & (np.bincount(fit.group)[fit.group] > 1)).any():
            return fit.prior
        # With many sites, epsilon adds up to so many prior visits that no small range is worth a group.
        own_sites = float(np.median(np.diff(sample.offsets)))
        return replace(fit.prior, epsilon=prior.epsilon * own_sites / sample.sites)
    learnt = search(sample, prior, True, rng)
    is_simpler = learnt.groups < fit.groups and learnt.evidence > fit.evidence + CLEAR_NATS
    if is_simpler or (_has_more_real_groups(learnt, fit) and not cuts_a_continuum(sample, learnt)):
        return replace(learnt.prior, learns_epsilon=False)
    return fit.prior


def even_prior(visits: Visits, prior: Prior, group: Ints, dispersion: Dispersion | None) -> Prior | None:
    """One under which a single group beats these groups, if there is one.

    A few visits to each of many sites are too even for a small epsilon, until they are cut into groups.
    """
    if not group.any() or _loners(visits).mean() > MOST_LONERS:
        return None
    found = settle(visits, replace(prior, learns_epsilon=True), one_hot(group), dispersion, ROUNDS)
    together = np.ones((len(visits), 1))
    fits = [
        settle(visits, replace(prior, epsilon=each), together, dispersion, ROUNDS) for each in EVEN_EPSILONS
    ]
    best = max(fits, key=lambda each: each.evidence)
    return best.prior if best.evidence > found.evidence + CLEAR_NATS else None


def _with_looser_groups(sample: Visits, fit: Approximation, rng: np.random.Generator) -> Prior:
    """A ceiling on the concentration, low enough for one group to hold a whole continuum."""
    for _ in range(LOWERINGS):
        assert fit.dispersion is not None
        ceiling = max(float(np.exp(fit.dispersion.log_concentration)) / LOWERING, 1.1 * LEAST_CONCENTRATION)
        fit = search(sample, replace(fit.prior, most_concentration=ceiling), True, rng)
        if not cuts_a_continuum(sample, fit):
            break
    return fit.prior


def _loners(visits: Visits) -> Bools:
    """The animals that make most of their visits where the others hardly go."""
    cells = visits.counts.tocoo()
    shares = cells.data / visits.totals[cells.row]
    is_own = shares > OWN_SHARE * np.bincount(cells.col, shares)[cells.col]
    return np.asarray(
        (np.bincount(cells.row, shares * is_own) > OWN_SHARE) & (visits.totals >= ENOUGH_VISITS)
    )


def _has_more_real_groups(learnt: Approximation, fixed: Approximation) -> bool:
    """A learnt epsilon also makes it cheap for an odd animal to stand alone, which must not be all that it does."""
    own, usual = np.bincount(learnt.group), np.bincount(fixed.group)
    groups = (own >= SEVERAL).sum()
    strays_allowed = max(usual[usual < SEVERAL].sum(), groups / 4)
    return bool(groups > (usual >= SEVERAL).sum() and own[own < SEVERAL].sum() <= strays_allowed)
