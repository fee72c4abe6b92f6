"""How many groups: merge from many down to one, keep the best on the way, and then try splits and merges."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from herdstream.models.clusters.continuum import cuts_a_continuum
from herdstream.models.clusters.model import Dispersion, Prior, one_hot
from herdstream.models.clusters.variational import Approximation, memberships, settle
from herdstream.models.clusters.visits import Counts, Visits
from herdstream.models.kernel import Bools, Floats, Ints

FIRST_GROUPS = 25
# Searches run on a sample of this many animals, and fewer if they would have more cells than that.
SAMPLE_ANIMALS, SAMPLE_CELLS = 3000, 150_000
QUICK_ROUNDS, ROUNDS = 3, 30
MERGES_TRIED, MOST_CHANGES = 3, 60
LEAST_GAIN = 0.5
# In nats. A change that looks this much worse at first sight is not tried on the whole table.
HOPELESS = 50.0


def search(visits: Visits, prior: Prior, dispersed: bool, rng: np.random.Generator) -> Approximation:
    """From one random start. Of a large table only a sample is searched, and `improve` should follow."""
    chosen = sample_of(visits, np.arange(len(visits)), rng)
    sample = visits if len(chosen) == len(visits) else visits.take(chosen)
    start = _k_means(sample.root_shares(), min(FIRST_GROUPS, prior.max_groups, len(sample)), rng)
    best = fit = settle(
        sample, prior, one_hot(start), Dispersion.guess(visits, prior) if dispersed else None, 5
    )
    # Not greedy: with many groups the concentration is high, and at a high one every merge looks bad.
    while fit.groups > 1:
        _, one, other = _merges(fit)[0]
        fit = settle(sample, fit.prior, _merged(fit.shares, one, other), fit.dispersion, QUICK_ROUNDS)
        best = max(best, fit, key=lambda each: each.evidence)
    best = improve(sample, settle(sample, best.prior, best.shares, best.dispersion, ROUNDS), rng)
    if sample is visits:
        return best
    shares = memberships(visits, prior, best.shares.sum(axis=0), best.log_rates, best.dispersion)
    return settle(visits, best.prior, shares, best.dispersion, QUICK_ROUNDS)


def improve(visits: Visits, fit: Approximation, rng: np.random.Generator) -> Approximation:
    for _ in range(MOST_CHANGES):
        for shares in _changes(visits, fit, rng):
            changed = settle(visits, fit.prior, shares, fit.dispersion, ROUNDS)
            if changed.evidence > fit.evidence + LEAST_GAIN + 1e-4 * len(visits):
                fit = changed
                break
        else:
            break
    return fit


def _changes(visits: Visits, fit: Approximation, rng: np.random.Generator) -> Iterator[Floats]:
    sizes = fit.shares.sum(axis=0)
    for gain, one, other in _merges(fit)[:MERGES_TRIED]:
        if gain > -HOPELESS - min(sizes[one], sizes[other]):
            yield _merged(fit.shares, one, other)
    if not (room := fit.prior.max_groups - fit.groups):
        return
    group = fit.group
    found = (_best_split(visits, fit, np.flatnonzero(group == each), rng) for each in range(fit.groups))
    splits = [leavers for _, leavers in sorted(filter(None, found), key=lambda each: -each[0])][:room]
    for chosen in [splits] * (len(splits) > 1) + [[each] for each in splits[:MERGES_TRIED]]:
        shares = np.hstack([fit.shares, np.zeros((len(visits), len(chosen)))])
        for column, leavers in enumerate(chosen, fit.groups):
            shares[leavers] = 0
            shares[leavers, column] = 1
        yield shares


def _merges(fit: Approximation) -> list[tuple[float, int, int]]:
    """Pairs of groups with a rough gain from merging them, the best first."""
    counts, prior = fit.effective_counts, fit.prior
    alone = prior.log_counts(counts)
    pairs = [
        (float(gain), one, other)
        for one in range(fit.groups)
        for other, gain in enumerate(prior.log_counts(counts[one] + counts[:one]) - alone[one] - alone[:one])
    ]
    return sorted(pairs, reverse=True)


def _merged(shares: Floats, one: int, other: int) -> Floats:
    merged = shares.copy()
    merged[:, other] += merged[:, one]
    merged[:, one] = 0
    return merged


def _best_split(
    visits: Visits, fit: Approximation, members: Ints, rng: np.random.Generator
) -> tuple[float, Ints] | None:
    """Its gain within the group, and who leaves."""
    if len(members) < 2:
        return None
    chosen = sample_of(visits, members, rng)
    part, prior = visits.take(chosen), replace(fit.prior, learns_epsilon=False)
    whole = settle(part, prior, np.ones((len(part), 1)), fit.dispersion, 2 * QUICK_ROUNDS)
    best = max(
        (
            settle(part, prior, one_hot(leaves.astype(np.int64)), whole.dispersion, 2 * QUICK_ROUNDS)
            for leaves in _halves(part, rng)
        ),
        key=lambda each: (each.groups, each.evidence),
    )
    if best.groups == 1 or best.evidence < whole.evidence or cuts_a_continuum(part, best):
        return None
    shares = best.shares
    if len(chosen) < len(members):
        shares = memberships(visits.take(members), prior, shares.sum(axis=0), best.log_rates, best.dispersion)
    return best.evidence - whole.evidence, members[shares[:, 1] > 0.5]


def _halves(visits: Visits, rng: np.random.Generator) -> Iterator[Bools]:
    """Two parts of like spread, and the oddest animal with those that are nearer to it than to the middle."""
    roots = visits.root_shares()
    yield _k_means(roots, 2, rng) == 1
    middle = roots.mean(axis=0)
    likeness = roots @ (middle / np.linalg.norm(middle))
    # An animal that was seen little is unlike the middle by chance.
    oddest = ((1 - likeness) * np.minimum(visits.totals, np.median(visits.totals))).argmax()
    yield roots @ roots[[oddest]].toarray()[0] > likeness


def _k_means(points: Counts, groups: int, rng: np.random.Generator) -> Ints:
    with warnings.catch_warnings():
        # Animals with the same counts may leave it fewer groups than it was asked for.
        warnings.simplefilter("ignore", ConvergenceWarning)
        means = KMeans(groups, n_init=1, max_iter=10, random_state=rng.integers(2**31))
        return np.asarray(means.fit_predict(points), np.int64)


def sample_of(visits: Visits, animals: Ints, rng: np.random.Generator) -> Ints:
    most = int(np.clip(SAMPLE_CELLS * len(visits) / len(visits.kind), 500, SAMPLE_ANIMALS))
    return animals if len(animals) <= most else np.sort(rng.choice(animals, most, replace=False))
