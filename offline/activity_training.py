"""Fit an activity classifier to labelled windows, and score it on groups that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix

from herdstream.models.activity import Classifier
from herdstream.models.activity_fitting import fit_classifier, group_folds
from herdstream.models.kernel import Floats32, Ints
from herdstream.records.errors import InputError

MAX_CLASSES = 50
_COPIED_WINDOWS = 20_000


def train(
    features: Floats32, context: Floats32, labels: NDArray[Any], groups: NDArray[Any], seed: int
) -> tuple[Classifier, dict[str, Any]]:
    """A classifier fitted to all groups (animals, or hours), and JSON-ready scores from leaving groups out.

    The scores pool every window, doubtful labels too. A class that only one group shows cannot be learnt
    while that group is left out: its recall is 0, and `classes_in_one_group` names it.
    """
    if not len(features) == len(context) == len(labels) == len(groups):
        raise ValueError("features, context, labels and groups must have one row for each window")
    codes, names = pd.factorize(labels, sort=True)
    group_codes, group_names = pd.factorize(groups, sort=True, use_na_sentinel=False)
    classes = tuple(str(name) for name in names)
    _check(features, context, classes, codes, len(group_names))

    final = fit_classifier(features, context, classes, codes, group_codes, np.arange(len(codes)), seed)
    converged = final.converged
    predicted = np.empty_like(codes)
    folds = group_folds(group_codes)
    for fit_rows, test_rows in folds:
        if np.ptp(codes[fit_rows]) == 0:
            predicted[test_rows] = codes[fit_rows[0]]
            continue
        fit = fit_classifier(features, context, classes, codes, group_codes, fit_rows, seed)
        converged &= fit.converged
        known = np.array([classes.index(name) for name in fit.classifier.classes])
        for rows in np.array_split(test_rows, len(test_rows) // _COPIED_WINDOWS + 1):
            predicted[rows] = known[fit.classifier.predict(features[rows], context[rows])[0]]

    return final.classifier, recall_scores(classes, codes, predicted) | {
        "groups": len(group_names),
        "folds": len(folds),
        "classes_in_one_group": [
            name for code, name in enumerate(classes) if np.ptp(group_codes[codes == code]) == 0
        ],
        "doubtful_label_share": final.doubtful_share,
        "converged": converged,
    }


def recall_scores(classes: tuple[str, ...], codes: Ints, predicted: Ints) -> dict[str, Any]:
    """Scores for windows that show every class. `confusion` has a row for each true class.

    `mean_balanced_accuracy` is Eq. 2 of Eikelboom et al. (2020), the mean over classes of
    (sensitivity + specificity)/2.
    """
    confusion = confusion_matrix(codes, predicted, labels=np.arange(len(classes)))
    windows, hits = confusion.sum(axis=1), confusion.diagonal()
    recall = hits / windows
    specificity = 1 - (confusion.sum(axis=0) - hits) / (len(codes) - windows)
    return {
        "mean_recall": float(recall.mean()),
        "mean_balanced_accuracy": float((recall + specificity).mean() / 2),
        "classes": list(classes),
        "recall": dict(zip(classes, recall.tolist(), strict=True)),
        "windows": dict(zip(classes, windows.tolist(), strict=True)),
        "confusion": confusion.tolist(),
    }


def _check(features: Floats32, context: Floats32, classes: tuple[str, ...], codes: Ints, groups: int) -> None:
    if not len(codes):
        raise InputError("there are no labelled windows: each needs 3 s of unbroken, labelled acceleration")
    if codes.min() < 0:
        raise InputError(f"{(codes < 0).sum()} of the windows have no activity label")
    if len(classes) < 2:
        raise InputError(f"every window is labelled {classes[0]!r}: training needs two activities or more")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the labels name {len(classes)} activities ({', '.join(classes[:3])}, ...): "
            f"training takes at most {MAX_CLASSES}"
        )
    if groups < 2:
        raise InputError(
            "all labelled windows come from one animal in one hour, so none can be held out to score the "
            "model: label a second animal or hour"
        )
    if not (np.isfinite(features).all() and np.isfinite(context).all()):
        raise InputError("some labelled windows have features that are not finite")
