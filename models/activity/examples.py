"""From labelled windows to what an activity model learns from: weights, trusted labels, varied copies, axes."""

import numpy as np
from scipy.special import log_softmax
from sklearn.covariance import empirical_covariance, shrunk_covariance
from sklearn.model_selection import GroupKFold

from herdstream.models.activity.inputs import IS_AMPLITUDE, MOTION_NAMES
from herdstream.models.kernel import Bools, Floats, Floats32, Ints

MAX_FOLDS = 10
_POOL_WINDOWS = 12_000  # Real windows that a fit looks at.
_FULL_SHARE_WINDOWS = 20  # A class with fewer gets that much less of the examples.
_SHRINKAGE = 0.75

_DOUBTFUL_LOG_PROBABILITY = -12.0
_DOUBTFUL_SHARE = 1 / 3  # Where more of a class looks wrong, the fault is unlikely to be its labels'.
_GAIN_SD = 0.15
_CHANGED_SHARE = 0.25
_SHORT_SPAN = 3  # Up to so many windows, the longer means are the shorter ones.

_ALONG = IS_AMPLITUDE & np.char.startswith(MOTION_NAMES, "along")
_ACROSS = IS_AMPLITUDE & np.char.startswith(MOTION_NAMES, "across")
_LONG_MEANS = np.array([name.endswith(("last_18s", "last_60s")) for name in MOTION_NAMES])


def group_folds(groups: Ints, most: int = MAX_FOLDS) -> list[tuple[Ints, Ints]]:
    """Rows to fit and rows to test: each group left out in turn, or several at a time beyond `most`."""
    folds = min(len(np.unique(groups)), most)
    return list(GroupKFold(folds).split(groups, groups=groups)) if folds > 1 else []


def pool(codes: Ints, rng: np.random.Generator) -> Ints:
    """Rows in order, at most an equal part of `_POOL_WINDOWS` from each class."""
    present = np.flatnonzero(np.bincount(codes))
    each = _POOL_WINDOWS // len(present)
    return np.sort(
        np.concatenate([rng.permutation(np.flatnonzero(codes == code))[:each] for code in present])
    )


def window_shares(codes: Ints, groups: Ints) -> Floats:
    """Each window's weight. Classes count equally, and within one a group counts by the root of its size."""
    _, cell, cell_windows = np.unique(groups * len(codes) + codes, return_inverse=True, return_counts=True)
    weight = 1 / np.sqrt(cell_windows[cell])
    weight *= (np.minimum(np.bincount(codes), _FULL_SHARE_WINDOWS))[codes] / np.bincount(codes, weight)[codes]
    shares: Floats = weight / weight.sum()
    return shares


def spread(shares: Floats, count: int) -> Ints:
    """`count` rows, each as often as its share says: systematic sampling, which adds no noise of its own."""
    edges = np.cumsum(shares)
    rows: Ints = np.searchsorted(edges, (np.arange(count) + 0.5) / count * edges[-1])
    return rows


def _within_classes(inputs: Floats32, codes: Ints, shares: Floats, shrinkage: float) -> tuple[Floats, Floats]:
    """The mean of each class present, and the shrunk covariance around those means."""
    present, codes = np.unique(codes, return_inverse=True)
    members = (codes == np.arange(len(present))[:, None]) * shares
    means = (members / members.sum(axis=1, keepdims=True)).astype(np.float32) @ inputs
    residuals = (inputs - means[codes]) * np.sqrt(shares / shares.mean()).astype(np.float32)[:, None]
    covariance = shrunk_covariance(empirical_covariance(residuals, assume_centered=True), shrinkage)
    return means.astype(np.float64), covariance + 1e-3 * np.eye(len(covariance))


def _standardising(inputs: Floats32) -> tuple[Floats32, Floats32]:
    return inputs.mean(axis=0), 1 / (inputs.std(axis=0) + np.float32(1e-3))


def doubtful_labels(inputs: Floats32, codes: Ints, groups: Ints) -> Bools:
    """Windows whose label a linear discriminant, fitted to the other groups, all but rules out.

    Labels are given to whole bouts, so "walking" takes in minutes of standing still. A flexible model would
    learn those as they are.
    """
    centre, scale = _standardising(inputs)
    inputs = (inputs - centre) * scale
    log_probability = np.zeros(len(codes))
    for fit, test in group_folds(groups):
        known = np.unique(codes[fit])
        test = test[np.isin(codes[test], known)]
        if len(test):
            means, covariance = _within_classes(
                inputs[fit], codes[fit], window_shares(codes[fit], groups[fit]), 0.5
            )
            slopes = np.linalg.solve(covariance, means.T)
            scores = log_softmax(inputs[test] @ slopes - (means * slopes.T).sum(axis=1) / 2, axis=1)
            log_probability[test] = scores[np.arange(len(test)), np.searchsorted(known, codes[test])]
    doubtful = np.zeros(len(codes), np.bool_)
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        worst = rows[np.argsort(log_probability[rows])[: int(len(rows) * _DOUBTFUL_SHARE)]]
        doubtful[worst] = log_probability[worst] < _DOUBTFUL_LOG_PROBABILITY
    return doubtful


def whitening(
    inputs: Floats32, codes: Ints, shares: Floats, components: int | None, variance: float
) -> tuple[Floats32, Floats32]:
    """A centre and principal axes, scaled to play down the directions that vary most within a class.

    Of those the leading `components` are kept, or all. The points then have a total of `variance`.
    """
    centre, scale = _standardising(inputs)
    standard = (inputs - centre) * scale
    variances, axes = np.linalg.eigh(_within_classes(standard, codes, shares, _SHRINKAGE)[1])
    axes /= np.sqrt(variances)
    if components:
        points = standard @ axes
        points = (points - shares @ points / shares.sum()) * np.sqrt(shares)[:, None]
        axes = axes @ np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :components]
    axes *= np.sqrt(variance / max((standard @ axes).var(axis=0).sum(), 1.0))
    return centre, (scale[:, None] * axes).astype(np.float32)


def varied(values: Floats32, groups: Ints, chosen: Ints, span: int, rng: np.random.Generator) -> Floats32:
    """Copies of the `chosen` rows as they might look on another animal, or soon after another activity.

    Labelled clips seldom hold a change of activity, but a stream is full of them. So in some copies part of
    the longer means is that of another window of the same group.
    """
    by_group = np.argsort(groups, kind="stable")
    first, end = (np.searchsorted(groups[by_group], groups[chosen], side) for side in ("left", "right"))
    other = by_group[rng.integers(first, end)]
    shape = (len(chosen), 1)
    replaced = (rng.random(shape) < _CHANGED_SHARE) * rng.random(shape, np.float32) * _LONG_MEANS
    replaced *= span > _SHORT_SPAN
    copies = values[chosen] + replaced * (values[other] - values[chosen])

    vigour, slant = _GAIN_SD * rng.standard_normal((2, *shape), np.float32)
    scaled: Floats32 = copies * np.exp(vigour * IS_AMPLITUDE + slant / 2 * _ALONG - slant / 2 * _ACROSS)
    return scaled
