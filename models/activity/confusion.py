"""The scores of a classification, all from its confusion matrix."""

from typing import Any

import numpy as np

from herdstream.models.kernel import Floats, Ints


def confusion_matrix(truth: Ints, predicted: Ints, classes: int, weights: Floats | None = None) -> Floats:
    """A row for each true class."""
    cells = np.bincount(truth * classes + predicted, weights, classes * classes)
    return cells.reshape(classes, classes).astype(np.float64)


def mean_recall(confusion: Floats) -> float:
    """Over the classes that occur."""
    cases = confusion.sum(axis=1)
    return float(np.mean(confusion.diagonal()[cases > 0] / cases[cases > 0]))


def confusion_scores(classes: tuple[str, ...], confusion: Floats) -> dict[str, Any]:
    """JSON-ready scores, for two classes or more that all occur. A ratio of nothing to nothing is 0.

    `mean_balanced_accuracy` is Eq. 2 of Eikelboom et al. (2020), the mean over classes of
    (sensitivity + specificity)/2. `mcc` is Gorodkin's form for several classes.
    """
    shares = confusion / confusion.sum()
    true, called, hits = shares.sum(axis=1), shares.sum(axis=0), shares.diagonal()
    recall, specificity = hits / true, 1 - (called - hits) / (1 - true)
    f1 = 2 * hits / (true + called)
    beyond_chance = hits.sum() - true @ called
    spread = np.sqrt(max(1 - called @ called, 0) * (1 - true @ true))

    def by_class(values: Any) -> dict[str, Any]:
        return dict(zip(classes, values.tolist(), strict=True))

    return {
        "mean_recall": float(recall.mean()),
        "mean_balanced_accuracy": float((recall + specificity).mean() / 2),
        "accuracy": float(hits.sum()),
        "kappa": float(beyond_chance / (1 - true @ called)),
        "mcc": float(beyond_chance / spread) if np.count_nonzero(called) > 1 else 0.0,
        "mean_f1": float(f1.mean()),
        "classes": list(classes),
        "recall": by_class(recall),
        "precision": by_class(hits / np.where(called > 0, called, 1)),
        "specificity": by_class(specificity),
        "f1": by_class(f1),
        "windows": by_class(np.rint(confusion.sum(axis=1)).astype(int)),
        "confusion": np.rint(confusion).astype(int).tolist(),
    }
