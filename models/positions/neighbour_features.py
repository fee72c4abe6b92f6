"""The 11 GPS features of an animal's place among the others. docs/gps-features.md defines them."""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints, kernel

NEIGHBOUR_FEATURE_NAMES: tuple[str, ...] = (
    "neighbour_mean_distance_m",
    "neighbour_median_distance_m",
    "neighbour_least_distance_m",
    "neighbours_within_2_m",
    "neighbours_within_4_m",
    "neighbours_within_8_m",
    "neighbours_within_16_m",
    "group_elongation",
    "group_area_m2",
    "neighbour_resultant_length",
    "periphery",
)

_MEAN, _MEDIAN, _LEAST, _WITHIN_2, _WITHIN_4, _WITHIN_8, _WITHIN_16 = range(7)
_ELONGATION, _AREA, _RESULTANT, _PERIPHERY = range(7, 11)

# A length below this is rounding error.
ZERO_M = 1e-6
SUBSET_ANIMALS = 128
_SUBSET_SEED = 0
_ROWS_IN_CACHE = 128


class PrincipalAxes(NamedTuple):
    """Standard deviations of positions along and across their long axis, and its unit vector."""

    long_sd_m: float
    short_sd_m: float
    long_axis: Floats


def principal_axes(xy: Floats) -> PrincipalAxes:
    """The shape of two or more known positions."""
    centred = xy - xy.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / (len(xy) - 1))
    short_sd_m, long_sd_m = np.sqrt(np.maximum(variances, 0.0))
    return PrincipalAxes(float(long_sd_m), float(short_sd_m), axes[:, 1])


def neighbour_features(xy: Floats) -> Floats:
    """One row of NEIGHBOUR_FEATURE_NAMES an animal. A position with NaN is absent and gets NaN.

    In a herd of over SUBSET_ANIMALS the median distance and the periphery are estimates. The rest are exact.
    """
    features = np.full((len(xy), len(NEIGHBOUR_FEATURE_NAMES)), np.nan)
    present = np.isfinite(xy).all(axis=1)
    if np.count_nonzero(present) >= 2:
        features[present] = _features_of_present(np.asarray(xy[present], np.float64))
    return features


def _features_of_present(xy: Floats) -> Floats:
    features = np.full((len(xy), len(NEIGHBOUR_FEATURE_NAMES)), np.nan)
    x, y = np.ascontiguousarray(xy.T)
    _fill_sums(x, y, features)

    subset = _subset(x, y)
    subset_x, subset_y = x[subset], y[subset]
    for first in range(0, len(xy), _ROWS_IN_CACHE):
        rows = slice(first, first + _ROWS_IN_CACHE)
        dx, dy = subset_x - x[rows, None], subset_y - y[rows, None]
        squared_m2, bearings = dx * dx + dy * dy, np.arctan2(dy, dx)
        # An animal on the same spot lies in no direction.
        bearings[squared_m2 <= ZERO_M**2] = np.inf
        squared_m2.sort()
        bearings.sort()
        _fill_order_statistics(squared_m2, bearings, features[rows])

    if len(xy) >= 3:
        long_sd_m, short_sd_m, _ = principal_axes(xy)
        features[:, _AREA] = 0.0
        if long_sd_m > ZERO_M:
            elongation = 2 * (long_sd_m**2 / (long_sd_m**2 + short_sd_m**2) - 0.5)
            features[:, _ELONGATION] = elongation
            features[:, _AREA] = math.pi * long_sd_m**2 * (1 - elongation)
    return features


def _subset(x: Floats, y: Floats) -> Ints:
    """Rows of a seeded sample that depends on the positions and not on their order.

    Animals are ranked along a line and one is drawn from each run of ranks. The line is oblique so
    that positions rounded to a grid do not tie.
    """
    if len(x) <= SUBSET_ANIMALS:
        return np.arange(len(x))
    edges = np.arange(SUBSET_ANIMALS + 1) * len(x) // SUBSET_ANIMALS
    ranks = np.random.default_rng(_SUBSET_SEED).integers(edges[:-1], edges[1:])
    return np.argsort(x * math.cos(1) + y * math.sin(1))[ranks]


@kernel(fastmath=True)
def _fill_sums(x: Floats, y: Floats, features: Floats) -> None:
    """The features that need no sorting, over all pairs. The inner loop has no branch, so it vectorises."""
    for animal in range(len(x)):
        total_m = towards_x = towards_y = 0.0
        within_2 = within_4 = within_8 = within_16 = apart = 0
        least_nm = 1 << 62  # LLVM vectorises the minimum of integers and not that of floats.
        for other in range(len(x)):
            dx, dy = x[other] - x[animal], y[other] - y[animal]
            distance_m = math.sqrt(dx * dx + dy * dy)
            total_m += distance_m
            distance_nm = int(distance_m * 1e9 + 0.5) if other != animal else 1 << 62
            least_nm = distance_nm if distance_nm < least_nm else least_nm
            within_2 += distance_m <= 2 + ZERO_M
            within_4 += distance_m <= 4 + ZERO_M
            within_8 += distance_m <= 8 + ZERO_M
            within_16 += distance_m <= 16 + ZERO_M
            apart += distance_m > ZERO_M
            per_m = 1 / distance_m if distance_m > ZERO_M else 0.0
            towards_x += dx * per_m
            towards_y += dy * per_m
        row = features[animal]
        row[_MEAN], row[_LEAST] = total_m / (len(x) - 1), least_nm / 1e9
        row[_WITHIN_2], row[_WITHIN_4] = within_2 - 1, within_4 - 1
        row[_WITHIN_8], row[_WITHIN_16] = within_8 - 1, within_16 - 1
        if apart >= 2:
            row[_RESULTANT] = math.sqrt(towards_x * towards_x + towards_y * towards_y) / apart


@kernel()
def _fill_order_statistics(squared_m2: Floats, bearings: Floats, features: Floats) -> None:
    """Median distance and periphery from sorted rows of squared distances and bearings to the subset."""
    columns = squared_m2.shape[1]
    for animal in range(len(features)):
        # Judged by distance, so that two animals on one spot are treated alike whichever was drawn.
        itself = 1 if squared_m2[animal, 0] <= ZERO_M**2 else 0
        twice_middle = itself + columns - 1
        lower, upper = squared_m2[animal, twice_middle // 2], squared_m2[animal, (twice_middle + 1) // 2]
        features[animal, _MEDIAN] = (math.sqrt(lower) + math.sqrt(upper)) / 2

        around = bearings[animal]
        apart = columns
        while apart > 0 and math.isinf(around[apart - 1]):
            apart -= 1
        if apart >= 2:
            widest = around[0] + 2 * math.pi - around[apart - 1]
            for k in range(1, apart):
                gap = around[k] - around[k - 1]
                widest = gap if gap > widest else widest
            features[animal, _PERIPHERY] = widest / (2 * math.pi) - 1 / apart
