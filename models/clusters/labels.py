"""Labels mean nothing by themselves, so they are matched: among a fit's draws, and from one fit to the next."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from herdstream.models.clusters.model import Numbers
from herdstream.models.kernel import Floats, Ints

OTHER = -1
LEAST_LIKENESS = 0.5


def contingency(one: Numbers, other: Numbers, shape: tuple[int, int]) -> Ints:
    return np.bincount(one.astype(np.int64) * shape[1] + other, minlength=shape[0] * shape[1]).reshape(shape)


def by_size(group: Numbers) -> Ints:
    """The same partition with labels from 0, the largest group first, and of equals the one that comes first."""
    _, first, place, sizes = np.unique(group, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort([first, -sizes]))[place]


def matched(draws: Numbers, pivot: Ints) -> Numbers:
    """Draws [draw, animal] in the pivot's labels. A group that stands for none of the pivot's is OTHER."""
    found = np.empty(draws.shape, np.int16)
    for row, draw in enumerate(draws):
        shared = contingency(draw, pivot, (int(draw.max()) + 1, int(pivot.max()) + 1))
        own, theirs = linear_sum_assignment(shared, maximize=True)
        label = np.full(len(shared), OTHER)
        label[own] = np.where(shared[own, theirs] > 0, theirs, OTHER)
        found[row] = label[draw]
    return found


def membership_shares(draws: Numbers, groups: int) -> Floats:
    """As [animal, group], from matched draws."""
    return np.column_stack([(draws == group).mean(axis=0) for group in range(groups)])


def carried_numbers(likeness: Floats, earlier: Ints, first_unused: int) -> Ints:
    """Groups keep the numbers of the earlier ones [column] that they are like. The others get new ones."""
    own, theirs = linear_sum_assignment(likeness, maximize=True)
    alike = likeness[own, theirs] >= LEAST_LIKENESS
    numbers = np.zeros(len(likeness), np.int64)
    numbers[own[alike]] = earlier[theirs[alike]]
    numbers[numbers == 0] = first_unused + np.arange(len(likeness) - alike.sum())
    return numbers
