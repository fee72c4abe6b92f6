"""Moves of a partition with the rates and weights integrated out. Each leaves the exact posterior unchanged."""

import math
from typing import Any, NamedTuple

import numpy as np

from herdstream.models.clusters.sums import Ints32
from herdstream.models.kernel import Floats, Ints, kernel


class Partition(NamedTuple):
    """The moves change `group`, `sizes`, `sums` and `totals` in place."""

    offsets: Ints
    site: Ints32
    visits: Ints32
    group: Ints
    sizes: Ints
    # As [group, site], and summed over sites. Three spare rows follow the groups', and are empty between moves.
    sums: Ints
    totals: Ints
    alpha: float
    epsilon: float
    # Of epsilon plus 0, 1, 2 and so on.
    log_gamma: Floats


SPARE_ROWS = 3
# Not literals, for each of which numba would compile a kernel anew.
_JOIN: Any = np.int64(1)
_LEAVE: Any = np.int64(-1)


@kernel()
def _log_joining(state: Partition, animal: int, row: int) -> float:
    """The log chance of an animal's visits, given those in a row of the sums."""
    table, sums, gain, total = state.log_gamma, state.sums[row], 0.0, 0
    for cell in range(state.offsets[animal], state.offsets[animal + 1]):
        before = sums[np.uint32(state.site[cell])]
        after = before + state.visits[cell]
        total += state.visits[cell]
        if after < len(table):
            gain += table[np.uint64(after)] - table[np.uint64(before)]
        else:
            gain += math.lgamma(state.epsilon + after) - math.lgamma(state.epsilon + before)
    mass = state.epsilon * len(sums) + state.totals[row]
    return gain + math.lgamma(mass) - math.lgamma(mass + total)


@kernel()
def _add(state: Partition, animal: int, row: int, sign: int) -> None:
    sums, total = state.sums[row], 0
    for cell in range(state.offsets[animal], state.offsets[animal + 1]):
        sums[np.uint32(state.site[cell])] += sign * state.visits[cell]
        total += state.visits[cell]
    state.totals[row] += sign * total


@kernel()
def _log_together(state: Partition, one: int, other: int) -> float:
    """The log of how much likelier two rows' visits are from one group than from two."""
    mass, gain = state.epsilon * state.sums.shape[1], 0.0
    for site in range(state.sums.shape[1]):
        first, second = state.sums[one, site] + state.epsilon, state.sums[other, site] + state.epsilon
        gain += math.lgamma(first + second - state.epsilon) + state.log_gamma[0]
        gain -= math.lgamma(first) + math.lgamma(second)
    first, second = state.totals[one] + mass, state.totals[other] + mass
    return (
        gain
        + math.lgamma(first)
        + math.lgamma(second)
        - math.lgamma(first + second - mass)
        - math.lgamma(mass)
    )


@kernel()
def _log_prior(sizes: Ints, alpha: float) -> float:
    found, later = 0.0, sizes[-1]
    for group in range(len(sizes) - 2, -1, -1):
        size = sizes[group] + later
        if size:
            found += math.lgamma(1.0 + sizes[group]) + math.lgamma(alpha + later)
            found += math.log(alpha) - math.lgamma(1 + alpha + size)
        later = size
    return found


@kernel()
def _fill_weights(sizes: Ints, alpha: float, weights: Floats) -> float:
    """Each label's expected weight. Returns that of the empty ones together."""
    left, stick, empty = 0, 1.0, 0.0
    for size in sizes:
        left += size
    for group in range(len(sizes)):
        stop = (1 + sizes[group]) / (1 + alpha + left) if group < len(sizes) - 1 else 1.0
        weights[group] = stick * stop
        stick *= 1 - stop
        left -= sizes[group]
        empty += weights[group] * (sizes[group] == 0)
    return empty


@kernel()
def _pick(weights: Floats, mark: float) -> int:
    chosen = 0
    for place in range(len(weights)):
        if weights[place] > 0 and mark >= 0:
            chosen, mark = place, mark - weights[place]
    return chosen


@kernel()
def reassign(state: Partition, animals: Ints, uniform: Floats) -> None:
    """Collapsed Gibbs: each of these animals in turn leaves its group and draws one."""
    groups = len(state.sizes)
    weights, logs = np.zeros(groups), np.zeros(groups)
    for turn in range(len(animals)):
        animal = animals[turn]
        _add(state, animal, state.group[animal], _LEAVE)
        state.sizes[state.group[animal]] -= 1
        _fill_weights(state.sizes, state.alpha, weights)
        alone, most, total = _log_joining(state, animal, groups), -np.inf, 0.0
        for group in range(groups):
            logs[group] = _log_joining(state, animal, group) if state.sizes[group] else alone
            most = max(most, logs[group])
        for group in range(groups):
            weights[group] *= math.exp(logs[group] - most)
            total += weights[group]
        state.group[animal] = _pick(weights, uniform[turn] * total)
        _add(state, animal, state.group[animal], _JOIN)
        state.sizes[state.group[animal]] += 1


@kernel()
def split_or_merge(state: Partition, one: int, other: int, order: Ints, uniform: Floats) -> None:
    """Dahl's sequentially allocated move, for the groups of two animals. The other's part takes or leaves a label.

    `uniform` has a draw for each animal, and the two anchors' are spent on the label and on acceptance.
    """
    groups, kept, label = len(state.sizes), state.group[one], state.group[other]
    splitting = kept == label
    merged, weights = state.sizes.copy(), np.zeros(groups)
    if not splitting:
        merged[kept], merged[label] = merged[kept] + merged[label], 0
    empty = _fill_weights(merged, state.alpha, weights)
    if empty == 0:
        return
    if splitting:
        for group in range(groups):
            weights[group] *= merged[group] == 0
        label = _pick(weights, uniform[one] * empty)
    log_proposal, log_uniform = math.log(weights[label] / empty), math.log(uniform[other])
    log_merging = _log_prior(merged, state.alpha)
    if not splitting:
        log_merging += _log_together(state, kept, label) - _log_prior(state.sizes, state.alpha)
        # The chance of allocating the members as they are can only lower the ratio.
        if log_uniform > log_merging + log_proposal:
            return
    staying, leaving = groups + 1, groups + 2
    leaves, split = np.zeros(len(order), np.int64), merged.copy()
    leaves[other], split[kept], split[label] = 1, 1, 1
    _add(state, one, staying, _JOIN)
    _add(state, other, leaving, _JOIN)
    for animal in order:
        if (state.group[animal] == kept or state.group[animal] == label) and one != animal != other:
            odds = math.log(split[label] / split[kept])
            odds += _log_joining(state, animal, leaving) - _log_joining(state, animal, staying)
            log_stay = -max(odds, 0.0) - math.log1p(math.exp(-abs(odds)))
            goes = uniform[animal] >= math.exp(log_stay) if splitting else state.group[animal] == label
            log_proposal += log_stay + odds * goes
            leaves[animal] = goes
            _add(state, animal, staying + goes, _JOIN)
            split[label if goes else kept] += 1
    if splitting:
        log_merging += _log_together(state, staying, leaving) - _log_prior(split, state.alpha)
    if log_uniform < (log_merging + log_proposal) * (-1 if splitting else 1):
        source, target = (kept, label) if splitting else (label, kept)
        for animal in range(len(leaves)):
            if leaves[animal]:
                _add(state, animal, source, _LEAVE)
                _add(state, animal, target, _JOIN)
                state.group[animal] = target
                state.sizes[source] -= 1
                state.sizes[target] += 1
    for row in range(staying, leaving + 1):
        state.totals[row] = 0
        for site in range(state.sums.shape[1]):
            state.sums[row, site] = 0


@kernel()
def swap_labels(sizes: Ints, alpha: float, uniform: Floats) -> Ints:
    """Metropolis swaps of neighbours, as the prior cares for the groups' order. Returns each label's old one."""
    sizes, old = sizes.copy(), np.zeros(len(sizes), np.int64)
    for group in range(len(sizes)):
        old[group] = group
    for group in range(len(sizes) - 1):
        if sizes[group] != sizes[group + 1]:
            before = _log_prior(sizes, alpha)
            sizes[group], sizes[group + 1] = sizes[group + 1], sizes[group]
            if math.log(uniform[group]) < _log_prior(sizes, alpha) - before:
                old[group], old[group + 1] = old[group + 1], old[group]
            else:
                sizes[group], sizes[group + 1] = sizes[group + 1], sizes[group]
    return old
