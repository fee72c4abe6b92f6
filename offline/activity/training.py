"""Fit an activity classifier to all groups, and score and calibrate it on groups that were left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from herdstream.models.activity.calibration import calibrated, fit_curve, reliability
from herdstream.models.activity.classifier import Classifier
from herdstream.models.activity.confusion import confusion_matrix, confusion_scores, mean_recall
from herdstream.models.activity.examples import group_folds
from herdstream.models.activity.fitting import DEFAULTS, Fit, Settings
from herdstream.models.activity.names import pair_by_posture
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.offline.activity.cases import Cases, Predictions
from herdstream.offline.activity.search import Search, described, search
from herdstream.streams.progress import OnProgress, no_progress


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    scores: dict[str, Any]  # Ready for JSON.
    # Each window's class, from a fit (and a search) that never saw its group.
    predicted: Ints
    # With the final settings and the window's group left out: whether it was right, and how sure it was.
    right: Bools
    raw_confidence: Floats32
    confidence: Floats32
    # By fold, the model that classified it.
    fold_fits: list[tuple[Ints, Fit | None]]
    # The final search, and then each fold's own.
    searches: list[Search]


def train(
    cases: Cases,
    seed: int,
    learners: Sequence[str] = ("logistic",),
    spans: Sequence[int] = (),
    *,
    searching: bool = False,
    on_progress: OnProgress = no_progress,
) -> Trained:
    """The scores pool every window, doubtful labels too. There must be two groups, or three for a search.

    A class that only one group shows cannot be learnt while that group is left out: its recall is 0, and
    `classes_in_one_group` names it.
    """
    spans, folds, every = spans or list(cases.inputs), group_folds(cases.groups), np.arange(len(cases.codes))
    stage = "Searching and training" if searching else "Training"
    searches = []

    def choose(rows: Ints) -> Settings:
        if not searching:
            return replace(DEFAULTS[learners[0]], span=max(spans))
        searches.append(search(cases, rows, learners, spans, seed))
        return searches[-1].chosen

    on_progress(stage, 0.0)
    settings = choose(every)
    final = cases.fit(every, settings, seed)
    assert final is not None
    nested, served, plain = (Predictions.empty(len(every)) for _ in range(3))
    converged, fold_fits = final.converged, []
    for done, (fit_rows, rows) in enumerate(folds, 1):
        on_progress(stage, done / (len(folds) + 1))
        # Calibration belongs to the final settings. The scores must not, since this fold helped to choose them.
        fit = cases.fit(fit_rows, settings, seed)
        own_fit = fit if (own := choose(fit_rows)) == settings else cases.fit(fit_rows, own, seed)
        served.put(rows, found := cases.predict(fit, fit_rows, rows))
        plain.put(rows, cases.predict(fit, fit_rows, rows, gps=False) if found.read_gps.any() else found)
        nested.put(rows, found if own_fit is fit else cases.predict(own_fit, fit_rows, rows))
        converged &= own_fit is None or own_fit.converged
        fold_fits.append((rows, own_fit))
    on_progress(stage, 1.0)

    confidence = np.empty_like(served.confidence)
    for fit_rows, rows in folds:
        curves = _curves(cases, plain, served, fit_rows)
        with_gps, without = (calibrated(served.confidence[rows], curve) for curve in reversed(curves))
        confidence[rows] = np.where(served.read_gps[rows], with_gps, without)
    plain_curve, gps_curve = _curves(cases, plain, served, every)
    classifier = replace(
        final.classifier,
        plain=replace(final.classifier.plain, curve=plain_curve),
        with_gps=final.classifier.with_gps and replace(final.classifier.with_gps, curve=gps_curve),
    )
    right = served.codes == cases.codes
    scores = (
        described(settings)
        | _scores(cases, nested.codes)
        | {
            "gps": _gps_scores(cases, classifier, plain, served),
            "calibration": _calibration_scores(served.confidence, confidence, right, cases.weights),
            "groups": len(cases.group_names),
            "folds": len(folds),
            "classes_in_one_group": [
                name
                for code, name in enumerate(cases.classes)
                if np.ptp(cases.groups[cases.codes == code]) == 0
            ],
            "doubtful_label_share": final.doubtful_share,
            "converged": converged,
        }
    )
    return Trained(
        classifier, scores, nested.codes, right, served.confidence, confidence, fold_fits, searches
    )


def _curves(cases: Cases, plain: Predictions, served: Predictions, rows: Ints) -> list[Floats]:
    """Of calibration, without GPS and with it."""
    return [
        fit_curve(found.confidence[own], found.codes[own] == cases.codes[own], cases.weights[own])
        for found, own in ((plain, rows), (served, rows[served.read_gps[rows]]))
    ]


def _scores(cases: Cases, predicted: Ints) -> dict[str, Any]:
    confusion = confusion_matrix(cases.codes, predicted, len(cases.classes), cases.weights)
    scores = confusion_scores(cases.classes, confusion) | {"scored_windows": len(predicted)}
    pairs = pair_by_posture(cases.classes)
    idle, ruminating = pairs[pairs[:, 0] != pairs[:, 1]].T
    if not len(ruminating):
        return scores | {"main_activity": None, "rumination": None}
    in_posture = (np.arange(len(confusion))[:, None, None] == pairs).any(axis=2).astype(float)
    called = np.isin(np.arange(len(confusion)), ruminating)
    # Only windows of those postures count, as it is no feat to tell rumination from grazing.
    binary = np.array(
        [[confusion[true][:, side].sum() for side in (~called, called)] for true in (idle, ruminating)]
    )
    postures = tuple(cases.classes[code] for code in pairs[:, 0])
    return scores | {
        "main_activity": confusion_scores(postures, in_posture.T @ confusion @ in_posture),
        "rumination": confusion_scores(("not ruminating", "ruminating"), binary),
    }


def _gps_scores(
    cases: Cases, classifier: Classifier, plain: Predictions, served: Predictions
) -> dict[str, Any] | None:
    if classifier.with_gps is None:
        return None
    without = confusion_matrix(cases.codes, plain.codes, len(cases.classes))
    return {
        "fix_intervals_s": [round(each, 1) for each in classifier.fix_intervals_s],
        "share_of_windows": float(np.average(served.read_gps, weights=cases.weights)),
        "mean_recall_without": mean_recall(without),
    }


def _calibration_scores(
    raw: Floats32, confidence: Floats32, right: Bools, weights: Floats
) -> dict[str, float]:
    return {
        "mean_confidence": float(np.average(confidence, weights=weights)),
        "share_right": float(np.average(right, weights=weights)),
        "expected_error": reliability(confidence, right, weights).expected_error,
        "expected_error_before": reliability(raw, right, weights).expected_error,
        "brier": float(np.average((confidence - right) ** 2, weights=weights)),
        "brier_before": float(np.average((raw - right) ** 2, weights=weights)),
    }
