"""The passes over a whole table of counts. Rows are animals, and `offsets` says where each one's cells begin."""

import math

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Ints, kernel

Ints32 = NDArray[np.int32]


@kernel(fastmath=True)
def sum_by_animal(offsets: Ints, kind: Ints32, by_kind: Floats) -> Floats:
    """From [kind of cell, group] to [animal, group]."""
    sums = np.zeros((len(offsets) - 1, by_kind.shape[1]))
    for animal in range(len(sums)):
        for cell in range(offsets[animal], offsets[animal + 1]):
            row = np.uint32(kind[cell])
            for group in range(by_kind.shape[1]):
                sums[animal, group] += by_kind[row, group]
    return sums


@kernel()
def sum_by_kind(offsets: Ints, kind: Ints32, kinds: int, shares: Floats) -> Floats:
    """From [animal, group] to [group, kind of cell]."""
    sums = np.zeros((shares.shape[1], kinds))
    for animal in range(len(shares)):
        for group in range(shares.shape[1]):
            share = shares[animal, group]
            if share > 0:
                for cell in range(offsets[animal], offsets[animal + 1]):
                    sums[group, kind[cell]] += share
    return sums


@kernel()
def sum_by_site(offsets: Ints, site: Ints32, count: Ints32, group: Ints, groups: int, sites: int) -> Ints:
    sums = np.zeros((groups, sites), np.int64)
    for animal in range(len(group)):
        row = sums[group[animal]]
        for cell in range(offsets[animal], offsets[animal + 1]):
            row[np.uint32(site[cell])] += count[cell]
    return sums


@kernel()
def draw_columns(log_weights: Floats, uniform: Floats) -> Ints:
    """A column of each row. The weights are overwritten."""
    chosen = np.zeros(len(log_weights), np.int64)
    for row in range(len(log_weights)):
        weights, most, total = log_weights[row], -np.inf, 0.0
        for weight in weights:
            most = max(most, weight)
        for column in range(len(weights)):
            if weights[column] > most - 40:
                total += math.exp(weights[column] - most)
            weights[column] = total
        while chosen[row] < len(weights) - 1 and weights[chosen[row]] <= uniform[row] * total:
            chosen[row] += 1
    return chosen


@kernel()
def draw_fresh_visits(
    count: Ints32, kind: Ints32, row: Ints, offsets: Ints, pulls: Floats, rng: np.random.Generator
) -> Ints32:
    """How many of a cell's visits follow the group and not the animal's own habit, as in a Pólya urn.

    After i visits the next is fresh with chance pull / (pull + i). Unlikely ones are skipped in one draw.
    `pulls` are by each animal's `row` and each cell's `kind`.
    """
    fresh = np.empty(len(count), np.int32)
    for animal in range(len(row)):
        own = pulls[row[animal]]
        for cell in range(offsets[animal], offsets[animal + 1]):
            pull, found = own[np.uint32(kind[cell])], 1
            likely = min(count[cell], int(8 * pull) + 16)
            for earlier in range(1, likely):
                found += rng.random() * (pull + earlier) < pull
            visit = float(likely)
            while visit < count[cell]:
                bound = pull / (pull + visit)
                visit += np.floor(math.log1p(-rng.random()) / math.log1p(-bound))
                found += visit < count[cell] and rng.random() * bound * (pull + visit) < pull
                visit += 1
            fresh[cell] = found
    return fresh
