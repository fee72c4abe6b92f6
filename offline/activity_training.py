"""Fit an activity classifier to labelled windows, and score it on groups that it has not seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GroupKFold

from herdstream.models.activity import Classifier, motion_inputs, similarities
from herdstream.models.kernel import Floats32, Ints
from herdstream.records.errors import InputError


def train(
    features: Floats32, context: Floats32, labels: NDArray[Any], groups: NDArray[Any], seed: int
) -> tuple[Classifier, dict[str, Any]]:
    names, codes = np.unique(np.asarray(labels, str), return_inverse=True)
    classes = tuple(names.tolist())
    if len(classes) < 2 or len(set(groups)) < 2:
        raise InputError("training needs at least two activities, from at least two animals or hours")
    predicted = np.empty_like(codes)
    for fit, test in GroupKFold(min(len(set(groups)), 10)).split(codes, groups=groups):
        model = _fit(features[fit], context[fit], codes[fit], classes, seed)
        predicted[test] = model.predict(features[test], context[test])[0]
    confusion = confusion_matrix(codes, predicted)
    windows = confusion.sum(axis=1)
    recall = confusion.diagonal() / windows
    specificity = 1 - (confusion.sum(axis=0) - confusion.diagonal()) / (len(codes) - windows)
    return _fit(features, context, codes, classes, seed), {
        "mean_recall": float(recall.mean()),
        "mean_balanced_accuracy": float((recall + specificity).mean() / 2),
        "classes": list(classes),
        "recall": dict(zip(classes, recall.tolist(), strict=True)),
        "windows": dict(zip(classes, windows.tolist(), strict=True)),
        "confusion": confusion.tolist(),
        "converged": True,
    }


def _fit(
    features: Floats32, context: Floats32, codes: Ints, classes: tuple[str, ...], seed: int
) -> Classifier:
    inputs = motion_inputs(features, context)
    centre, scale = inputs.mean(axis=0), 1 / (inputs.std(axis=0) + 1e-3) / inputs.shape[1] ** 0.5
    points = (inputs - centre) * scale
    landmarks = np.random.default_rng(seed).permutation(points)[:400]
    fitted = LogisticRegression(class_weight="balanced", max_iter=500).fit(
        similarities(points, landmarks), codes
    )
    weights = np.zeros((len(landmarks), len(classes)), np.float32)
    intercepts = np.full(len(classes), -50, np.float32)
    intercepts[fitted.classes_] = 0
    scored = fitted.classes_[-len(fitted.coef_) :]
    weights[:, scored], intercepts[scored] = fitted.coef_.T, fitted.intercept_
    return Classifier(classes, centre, scale, landmarks, weights, intercepts)
