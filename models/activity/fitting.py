"""Fit one activity classifier, at a cost and of a size that do not grow with the training set."""

import warnings
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from herdstream.models.activity import inputs as columns
from herdstream.models.activity.calibration import UNCHANGED
from herdstream.models.activity.classifier import Classifier
from herdstream.models.activity.examples import (
    doubtful_labels,
    pool,
    spread,
    varied,
    whitening,
    window_shares,
)
from herdstream.models.activity.names import pair_by_posture
from herdstream.models.activity.stages import Cascade, Learner, Stage, VotingForest, posture_columns
from herdstream.models.activity_features import LONGEST_SPAN
from herdstream.models.forest import Forest
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.rbf import KernelLogistic, Svm, prepared, similarities

_EXAMPLES = 8_000
_LANDMARKS = 512
_MOST_SPREAD = 2.0
_MAX_ITERATIONS = 500
_MAX_SVM_ITERATIONS = 1_000_000
# The log odds that an SVM's margin may stand for.
_MARGIN_LOG_ODDS = np.geomspace(0.05, 5, 25)
_EXAMPLES_PER_TREE = 60
_TREE_SAMPLE_SHARE = 0.3
# GPS is learnt from if every class has it in half of its windows, or in this many.
_ENOUGH_GPS_WINDOWS = 100

_TILTS = 256
_TILT_CONCENTRATION = 50.0  # Of a von Mises–Fisher kernel: about 8° wide.
_TILT_FLOOR = 8.0  # Densities well under this many times the uniform one say nothing.


@dataclass(frozen=True)
class Settings:
    learner: str = "logistic"
    span: int = LONGEST_SPAN
    components: int | None = None
    # Of the kernel methods: the inverse of the penalty, and the points' total variance in squared kernel widths.
    cost: float = 1.3
    gamma: float = 0.5
    # Of the forest: the fewest examples in a leaf, and the share of the components tried at a split.
    leaf: int = 3
    tried_share: float = 0.2
    # Varied copies of the windows, with classes balanced, that a stage learns from.
    examples: int = _EXAMPLES


DEFAULTS = {
    "logistic": Settings(),
    "svm": Settings("svm", components=64, cost=1.0),
    "forest": Settings("forest", components=32),
}


@dataclass(frozen=True)
class Fit:
    classifier: Classifier
    converged: bool
    doubtful_share: float  # Of the windows looked at, those left out because their label seems wrong.


class _Windows(NamedTuple):
    inputs: Floats32
    codes: Ints
    groups: Ints

    def at(self, rows: Ints) -> "_Windows":
        return _Windows._make(column[rows] for column in self)


def fit_classifier(
    inputs: Floats32,
    classes: tuple[str, ...],
    codes: Ints,
    groups: Ints,
    rows: Ints,
    seed: int,
    settings: Settings = DEFAULTS["logistic"],
) -> Fit:
    """Fit to `rows` alone, which must hold two classes or more. The model knows only the classes in them.

    `inputs` are from `window_inputs`, over `settings.span`. The confidence is not yet calibrated.
    """
    present = np.unique(codes[rows])
    known = tuple(classes[code] for code in present)
    windows = _Windows(inputs, np.searchsorted(present, codes), groups)
    fitter = _Fitter(settings, pair_by_posture(known), np.random.default_rng(seed))
    plain, doubtful_share = fitter.cascade(windows, rows, gps=False)
    with_gps, intervals_s = None, [0.0, 0.0]
    if inputs.shape[1] > columns.FIX_INTERVAL:
        located = rows[~np.isnan(inputs[rows, columns.FIX_INTERVAL])]
        having, every = (np.bincount(windows.codes[each], minlength=len(known)) for each in (located, rows))
        if (having >= np.minimum(every / 2, _ENOUGH_GPS_WINDOWS)).all():
            with_gps, _ = fitter.cascade(windows, located, gps=True)
            intervals_s = np.quantile(inputs[located, columns.FIX_INTERVAL], [0.05, 0.95]).tolist()
    classifier = Classifier(
        known, settings.learner, settings.span, plain, with_gps, (intervals_s[0], intervals_s[1])
    )
    return Fit(classifier, fitter.converged, doubtful_share)


@dataclass
class _Fitter:
    settings: Settings
    pairs: Ints
    rng: np.random.Generator
    converged: bool = True

    def cascade(self, everything: _Windows, rows: Ints, *, gps: bool) -> tuple[Cascade, float]:
        """Also returns the share of windows whose labels were doubted."""
        windows = everything.at(rows[pool(everything.codes[rows], self.rng)])
        usual_gps, extra = None, windows.inputs[:, :0]
        if gps:
            usual_gps = _usual(windows.inputs[:, columns.GPS])
            extra = columns.within_range(windows.inputs[:, columns.GPS], usual_gps)
        values = np.hstack([columns.log_amplitudes(windows.inputs[:, columns.MOTION]), extra])
        doubted = doubtful_labels(values, windows.codes, windows.groups)
        windows, extra = windows.at(np.flatnonzero(~doubted)), extra[~doubted]

        pairs = self.pairs
        posture = (windows.codes[:, None, None] == pairs).any(axis=2).argmax(axis=1)
        first, second = self._stage(windows, extra, posture), None
        if len(rows := np.flatnonzero(pairs[posture, 0] != pairs[posture, 1])):
            given = np.hstack([extra[rows], posture_columns(pairs, posture[rows])])
            ruminating = windows.codes[rows] == pairs[posture[rows], 1]
            second = self._stage(windows.at(rows), given, ruminating.astype(np.int64))
        return Cascade(pairs, first, second, usual_gps, UNCHANGED), float(doubted.mean())

    def _stage(self, windows: _Windows, extra: Floats32, targets: Ints) -> Stage:
        """Learn `targets`, with the windows' own classes counting equally."""
        settings, motion = self.settings, windows.inputs[:, columns.MOTION]
        shares = window_shares(windows.codes, windows.groups)
        values = np.hstack([columns.log_amplitudes(motion), extra])
        centre, projection = whitening(values, windows.codes, shares, settings.components, settings.gamma)
        chosen = spread(shares, settings.examples)
        copies = columns.log_amplitudes(varied(motion, windows.groups, chosen, settings.span, self.rng))
        points = (np.hstack([copies, extra[chosen]]) - centre) @ projection
        # From a few very even bouts the copies spread far wider than the windows, and beyond the kernel's reach.
        if (excess := float(points.var(axis=0).sum()) / (_MOST_SPREAD * settings.gamma)) > 1:
            points, projection = points / excess**0.5, projection / excess**0.5
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            learner = self._learn(points, targets[chosen])
        tilt_scale = np.array(np.sqrt(_TILT_CONCENTRATION / 2), np.float32)
        tilts = _tilt_densities(columns.gravity_direction(windows.inputs), targets, shares)
        return Stage(centre, projection, learner, tilt_scale, *tilts)

    def _learn(self, points: Floats32, targets: Ints) -> Learner:
        settings = self.settings
        # Fewer examples stand for the same windows, so each must count for more.
        weight = _EXAMPLES / len(points)
        if settings.learner == "svm":
            svc = SVC(C=settings.cost * weight, gamma=1.0, max_iter=_MAX_SVM_ITERATIONS).fit(points, targets)
            self.converged &= svc.fit_status_ == 0
            svm, scales = Svm.from_sklearn(svc), _log_odds_scales(svc, points, targets)
            return replace(svm, coefficients=svm.coefficients * scales, intercepts=svm.intercepts * scales)
        if settings.learner == "forest":
            forest = RandomForestClassifier(
                len(points) // _EXAMPLES_PER_TREE,
                min_samples_leaf=settings.leaf,
                max_features=settings.tried_share,
                max_samples=min(_TREE_SAMPLE_SHARE * weight, 1.0),
                random_state=int(self.rng.integers(2**32)),
            )
            return VotingForest(Forest.from_sklearn(forest.fit(points, targets)))
        landmarks = points[self.rng.choice(len(points), int(_LANDMARKS / np.sqrt(weight)), replace=False)]
        return self._kernel_logistic(points, targets, landmarks, settings.cost * weight)

    def _kernel_logistic(
        self, points: Floats32, targets: Ints, landmarks: Floats32, cost: float
    ) -> KernelLogistic:
        """By the Nyström method."""
        # scikit-learn's Nystroem keeps eigenvalues down to 1e-12, whose weights float32 could not add up.
        eigenvalues, eigenvectors = np.linalg.eigh(
            similarities(landmarks, prepared(landmarks)).astype(np.float64)
        )
        basis = (eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-4))).astype(np.float32)
        regression = LogisticRegression(C=cost, max_iter=_MAX_ITERATIONS, tol=3e-4)
        regression.fit(similarities(points, prepared(landmarks)) @ basis, targets)
        slopes, intercepts = regression.coef_, regression.intercept_
        if len(slopes) == 1:  # Two classes come as the log odds of the second.
            slopes, intercepts = np.vstack([0 * slopes, slopes]), np.append(0, intercepts)
        self.converged &= bool(regression.n_iter_.max() < _MAX_ITERATIONS)
        return KernelLogistic(landmarks, (basis @ slopes.T).astype(np.float32), intercepts.astype(np.float32))


def _log_odds_scales(svc: SVC, points: Floats32, targets: Ints) -> Floats:
    """For each pair of classes, the factor that best turns a decision into log odds. It changes no vote.

    An SVM takes a firm side even between classes that move alike, and tilt could not then overrule it. So a
    trial SVM learns from the first half of each class, which is of other animals or hours than the second.
    """
    halves = [np.array_split(np.flatnonzero(targets == code), 2) for code in range(targets.max() + 1)]
    learnt = np.concatenate([first[::2] for first, _ in halves])
    trial = Svm.from_sklearn(clone(svc).set_params(C=4 * svc.C).fit(points[learnt], targets[learnt]))
    decisions = [trial.decisions(points[second]) for _, second in halves]
    scales = []
    for pair, (first, second) in enumerate(combinations(range(trial.classes), 2)):
        towards_truth = np.append(decisions[first][:, pair], -decisions[second][:, pair])
        loss = np.logaddexp(0, -np.outer(_MARGIN_LOG_ODDS, towards_truth)).sum(axis=1)
        scales.append(_MARGIN_LOG_ODDS[loss.argmin()])
    return np.array(scales)


def _usual(values: Floats32) -> Floats32:
    """[(least, middle, greatest), column], outliers apart. A column that is always missing is held at 0."""
    values = np.where(np.isnan(values).all(axis=0), 0, values)
    usual: Floats32 = np.nanquantile(values, [0.002, 0.5, 0.998], axis=0).astype(np.float32)
    return usual


def _tilt_densities(directions: Floats32, codes: Ints, shares: Floats) -> tuple[Floats32, Floats32]:
    """Directions of gravity that stand for each class, and the weights that sum them to its density."""
    classes = int(codes.max()) + 1
    each = _TILTS // classes
    rows = np.concatenate([spread(shares * (codes == code), each) for code in range(classes)])
    peak = 2 * _TILT_CONCENTRATION  # Of the kernel, over the uniform density.
    return directions[rows], (np.eye(classes)[codes[rows]] * peak / each / _TILT_FLOOR).astype(np.float32)
