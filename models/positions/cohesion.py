"""How far an animal is from the others, and how far two parts of a herd are from each other.

Points are [animal, instant, 3], in metres, with NaN where an animal's position is not known.
"""

import numpy as np

from herdstream.models.baselines import median
from herdstream.models.kernel import Bools, Floats, Ints

# Further than any two points on Earth, so that one tree can hold every instant apart.
_BETWEEN_INSTANTS_M = 1e8
MIN_PART_SHARE, MOST_STRAYS = 0.15, 20


def few(animals: Ints) -> Ints:
    """So many away from the rest are strays, and more are a part of the herd."""
    return np.asarray(np.clip(np.ceil(MIN_PART_SHARE * animals) - 1, 1, 5), np.int64)


def distance_to_company_m(points_m: Floats) -> Floats:
    """To the nearest animal beyond the few that may have strayed with this one. It takes three animals."""
    from scipy.spatial import cKDTree

    known = ~np.isnan(points_m[..., 0])
    known &= known.sum(axis=0) >= 3
    found_m = np.full(known.shape, np.nan)
    if known.any():
        instant = np.nonzero(known)[1]
        apart_m = np.column_stack([points_m[known], instant * _BETWEEN_INSTANTS_M])
        rank = few(known.sum(axis=0))[instant]
        distances_m, _ = cKDTree(apart_m, balanced_tree=False).query(apart_m, int(rank.max()) + 1)
        found_m[known] = distances_m[np.arange(len(rank)), rank]
    return found_m


def widest_gap_m(points_m: Floats) -> tuple[Floats, Ints]:
    """At each instant, the widest gap across the herd's long axis that has a real part of it on either side.

    Also gives the number on its smaller side. One animal in 25 may be in the gap.
    """
    offsets_m = (points_m - median(points_m, axis=0)).swapaxes(0, 1)
    count, instant = np.sum(~np.isnan(offsets_m[..., 0]), axis=1), np.arange(len(offsets_m))
    reach_m = np.linalg.norm(offsets_m, axis=2)
    # A far stray would take the axis for itself.
    most_m = np.sort(reach_m, axis=1)[instant, np.maximum(count - few(count) - 1, 0)]
    reined_m = np.nan_to_num(
        offsets_m * np.minimum(most_m[:, None] / np.maximum(reach_m, 1e-9), 1)[..., None]
    )
    axis = np.linalg.eigh(reined_m.swapaxes(1, 2) @ reined_m)[1][..., -1]
    unsorted_m = (offsets_m @ axis[..., None])[..., 0]
    along_m = np.sort(unsorted_m, axis=1)
    low = np.arange(along_m.shape[1])
    high = low + 1 + count[:, None] // 25
    smaller = np.minimum(low + 1, count[:, None] - high)
    gaps_m = np.take_along_axis(along_m, np.minimum(high, low[-1]), axis=1) - along_m
    least = np.clip(np.ceil(MIN_PART_SHARE * count), np.where(count < 8, 2, 3), MOST_STRAYS)[:, None]
    widest = np.where(smaller >= least, gaps_m, -1).argmax(axis=1)
    gap_m, part = gaps_m[instant, widest], smaller[instant, widest]
    # Strays that have each gone their own way are no part of a herd.
    edge_m = along_m[instant, widest][:, None]
    beyond = (unsorted_m > edge_m) ^ (widest + 1 == part)[:, None]
    scatter_m, rest_m = (_scatter_m(offsets_m, side & ~np.isnan(unsorted_m)) for side in (beyond, ~beyond))
    together = scatter_m < np.minimum(gap_m / 4, 2 * rest_m + 50)
    return np.where(part >= least[:, 0], np.where(together, gap_m, 0), np.nan), part


def _scatter_m(offsets_m: Floats, chosen: Bools) -> Floats:
    own_m = np.where(chosen[..., None], offsets_m, np.nan)
    return median(np.linalg.norm(own_m - median(own_m, axis=1)[:, None], axis=2))


def shared_move(moves_m: Floats) -> Floats:
    """The length of the herd's displacement, and the share of the animals' squared ones that it explains.

    That share is the total correlation index of one step. Medians keep a stray from deciding either.
    """
    herd_m = median(moves_m, axis=0, at_least=3)
    herd_m2, own_m2 = np.sum(herd_m**2, axis=-1), median(np.sum((moves_m - herd_m) ** 2, axis=-1), axis=0)
    return np.array([np.sqrt(herd_m2), herd_m2 / np.maximum(herd_m2 + own_m2, 1e-9)])
