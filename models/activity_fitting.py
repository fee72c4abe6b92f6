"""Fit one activity classifier, at a cost and of a size that do not grow with the training set."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.covariance import empirical_covariance, shrunk_covariance
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from herdstream.models.activity import Classifier
from herdstream.models.activity_inputs import (
    IS_AMPLITUDE,
    MOTION_NAMES,
    gravity_direction,
    log_amplitudes,
    motion,
    similarities,
)
from herdstream.models.kernel import Bools, Floats, Floats32, Ints

MAX_FOLDS = 10
_POOL_WINDOWS = 12_000  # Real windows that a fit looks at.
_EXAMPLES = 8_000  # Varied copies of those, with classes balanced, that it learns from.
_FULL_SHARE_WINDOWS = 20  # A class with fewer gets that much less of the examples.
_LANDMARKS = 512
_MAX_ITERATIONS = 500
_KERNEL_VARIANCE = 0.5  # Total variance of the points, in squared kernel widths.
_INVERSE_PENALTY = 1.3
_SHRINKAGE = 0.75

_DOUBTFUL_LOG_PROBABILITY = -12.0
_DOUBTFUL_SHARE = 1 / 3  # Where more of a class looks wrong, the fault is unlikely to be its labels'.
_GAIN_SD = 0.15
_CHANGED_SHARE = 0.25

_TILTS = 256
_TILT_CONCENTRATION = 50.0  # Of a von Mises–Fisher kernel: about 8° wide.
_TILT_FLOOR = 8.0  # Densities well under this many times the uniform one say nothing.

_ALONG = IS_AMPLITUDE & np.char.startswith(MOTION_NAMES, "along")
_ACROSS = IS_AMPLITUDE & np.char.startswith(MOTION_NAMES, "across")
_LONG_MEANS = np.array([name.endswith(("last_18s", "last_60s")) for name in MOTION_NAMES])


@dataclass(frozen=True)
class Fit:
    classifier: Classifier
    converged: bool
    doubtful_share: float  # Of the windows looked at, those left out because their label seems wrong.


def group_folds(groups: Ints) -> list[tuple[Ints, Ints]]:
    """Rows to fit and rows to test: each group left out in turn, or several at a time beyond `MAX_FOLDS`."""
    folds = min(len(np.unique(groups)), MAX_FOLDS)
    return list(GroupKFold(folds).split(groups, groups=groups)) if folds > 1 else []


def fit_classifier(
    features: Floats32,
    context: Floats32,
    classes: tuple[str, ...],
    codes: Ints,
    groups: Ints,
    rows: Ints,
    seed: int,
) -> Fit:
    """Fit to `rows` alone, which must hold two classes or more. The model knows only the classes in them."""
    rng = np.random.default_rng(seed)
    rows = rows[_pool(codes[rows], rng)]
    present, codes = np.unique(codes[rows], return_inverse=True)
    features, groups = features[rows], groups[rows]
    values = motion(features, context[rows])

    trusted = ~_doubtful(log_amplitudes(values), codes, groups)
    features, values, codes, groups = features[trusted], values[trusted], codes[trusted], groups[trusted]
    shares = _shares(codes, groups)
    centre, projection = _whitening(log_amplitudes(values), codes, shares)

    chosen = _spread(shares, _EXAMPLES)
    points = (log_amplitudes(_varied(values, groups, chosen, rng)) - centre) @ projection
    landmarks = points[rng.choice(_EXAMPLES, _LANDMARKS, replace=False)]
    weights, intercepts, converged = _kernel_logistic(points, codes[chosen], landmarks)
    tilts, tilt_weights = _tilt_densities(gravity_direction(features), codes, shares)
    classifier = Classifier(
        classes=tuple(classes[code] for code in present),
        centre=centre,
        projection=projection,
        landmarks=landmarks,
        weights=weights,
        intercepts=intercepts,
        tilt_scale=np.array(np.sqrt(_TILT_CONCENTRATION / 2), np.float32),
        tilts=tilts,
        tilt_weights=tilt_weights,
    )
    return Fit(classifier, converged, float(1 - trusted.mean()))


def _pool(codes: Ints, rng: np.random.Generator) -> Ints:
    """Rows in order, at most an equal part of `_POOL_WINDOWS` from each class."""
    present = np.flatnonzero(np.bincount(codes))
    each = _POOL_WINDOWS // len(present)
    return np.sort(
        np.concatenate([rng.permutation(np.flatnonzero(codes == code))[:each] for code in present])
    )


def _shares(codes: Ints, groups: Ints) -> Floats:
    """Each window's weight. Classes count equally, and within one a group counts by the root of its size."""
    _, cell, cell_windows = np.unique(groups * len(codes) + codes, return_inverse=True, return_counts=True)
    weight = 1 / np.sqrt(cell_windows[cell])
    weight *= (np.minimum(np.bincount(codes), _FULL_SHARE_WINDOWS))[codes] / np.bincount(codes, weight)[codes]
    shares: Floats = weight / weight.sum()
    return shares


def _spread(shares: Floats, count: int) -> Ints:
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


def _doubtful(inputs: Floats32, codes: Ints, groups: Ints) -> Bools:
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
                inputs[fit], codes[fit], _shares(codes[fit], groups[fit]), 0.5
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


def _whitening(inputs: Floats32, codes: Ints, shares: Floats) -> tuple[Floats32, Floats32]:
    """A centre and principal axes, scaled to play down the directions that vary most within a class."""
    centre, scale = _standardising(inputs)
    standard = (inputs - centre) * scale
    variances, axes = np.linalg.eigh(_within_classes(standard, codes, shares, _SHRINKAGE)[1])
    axes /= np.sqrt(variances)
    axes *= np.sqrt(_KERNEL_VARIANCE / max((standard @ axes).var(axis=0).sum(), 1.0))
    return centre, (scale[:, None] * axes).astype(np.float32)


def _varied(values: Floats32, groups: Ints, chosen: Ints, rng: np.random.Generator) -> Floats32:
    """Copies of the `chosen` rows as they might look on another animal, or soon after another activity.

    Labelled clips seldom hold a change of activity, but a stream is full of them. So in some copies part of
    the longer means is that of another window of the same group.
    """
    by_group = np.argsort(groups, kind="stable")
    first, end = (np.searchsorted(groups[by_group], groups[chosen], side) for side in ("left", "right"))
    other = by_group[rng.integers(first, end)]
    shape = (len(chosen), 1)
    replaced = (rng.random(shape) < _CHANGED_SHARE) * rng.random(shape, np.float32) * _LONG_MEANS
    copies = values[chosen] + replaced * (values[other] - values[chosen])

    vigour, slant = _GAIN_SD * rng.standard_normal((2, *shape), np.float32)
    varied: Floats32 = copies * np.exp(vigour * IS_AMPLITUDE + slant / 2 * _ALONG - slant / 2 * _ACROSS)
    return varied


def _kernel_logistic(points: Floats32, codes: Ints, landmarks: Floats32) -> tuple[Floats32, Floats32, bool]:
    """Weights on the landmarks, intercepts and convergence, by the Nyström method."""
    # scikit-learn's Nystroem keeps eigenvalues down to 1e-12, whose weights float32 could not add up.
    eigenvalues, eigenvectors = np.linalg.eigh(similarities(landmarks, landmarks).astype(np.float64))
    basis = (eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-4))).astype(np.float32)
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=_MAX_ITERATIONS, tol=3e-4)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(similarities(points, landmarks) @ basis, codes)
    slopes, intercepts = regression.coef_, regression.intercept_
    if len(slopes) == 1:  # Two classes come as the log odds of the second.
        slopes, intercepts = np.vstack([0 * slopes, slopes]), np.append(0, intercepts)
    converged = bool(regression.n_iter_.max() < _MAX_ITERATIONS)
    return (basis @ slopes.T).astype(np.float32), intercepts.astype(np.float32), converged


def _tilt_densities(directions: Floats32, codes: Ints, shares: Floats) -> tuple[Floats32, Floats32]:
    """Directions of gravity that stand for each class, and the weights that sum them to its density."""
    classes = int(codes.max()) + 1
    each = _TILTS // classes
    rows = np.concatenate([_spread(shares * (codes == code), each) for code in range(classes)])
    peak = 2 * _TILT_CONCENTRATION  # Of the kernel, over the uniform density.
    return directions[rows], (np.eye(classes)[codes[rows]] * peak / each / _TILT_FLOOR).astype(np.float32)
