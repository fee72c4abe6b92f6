"""Activity scores on the WASP cows, each classified by a model that never saw it."""

import numpy as np
from scipy.spatial.transform import Rotation

from herdstream.models.activity import STATES, label_free_states
from herdstream.models.activity_fitting import fit_classifier, group_folds
from herdstream.offline.activity_training import recall_scores

AXES = ["acc_x", "acc_y", "acc_z"]
THREE_CLASSES = ("grazing", "resting", "walking")


def rotated(frame, seed):
    """The samples as they would be with each cow's collar turned its own random way."""
    cow, names = frame["animal_id"].factorize(sort=True)
    turns = Rotation.random(len(names), seed)[cow]
    return frame.assign(**dict(zip(AXES, turns.apply(frame[AXES].to_numpy(float, copy=True)).T, strict=True)))


class HeldOut:
    """For each cow, a classifier fitted to the other cows' windows of `classes`."""

    def __init__(self, windows, classes, seed):
        self.classes, self.by_cow = classes, {}
        kept, codes = self._coded(windows)
        cows, groups = np.unique(windows.animals[kept], return_inverse=True)
        for fit_rows, test_rows in group_folds(groups):
            fit = fit_classifier(
                windows.features[kept], windows.context[kept], classes, codes, groups, fit_rows, seed
            )
            assert fit.classifier.classes == classes
            self.by_cow[cows[groups[test_rows[0]]]] = fit.classifier
        assert len(self.by_cow) == len(cows)

    def _coded(self, windows):
        kept = np.isin(windows.labels, self.classes)
        return kept, np.array([self.classes.index(label) for label in windows.labels[kept]])

    def scores(self, windows):
        kept, codes = self._coded(windows)
        predicted, confidence = np.empty(len(kept), np.int64), np.empty(len(kept))
        for cow, classifier in self.by_cow.items():
            own = windows.animals == cow
            predicted[own], confidence[own] = classifier.predict(windows.features[own], windows.context[own])
        return recall_scores(self.classes, codes, predicted[kept]) | {
            "accuracy": (codes == predicted[kept]).mean(),
            "mean_confidence": confidence[kept].mean(),
        }


def label_free_scores(windows):
    """`resting` against grazing and walking, with no GPS."""
    kept = np.isin(windows.labels, THREE_CLASSES)
    states, _ = label_free_states(windows.features[kept], windows.context[kept], np.full(kept.sum(), np.nan))
    truth, found = windows.labels[kept] == "resting", states == STATES.index("resting")
    return recall_scores(("moving", "resting"), truth.astype(int), found.astype(int))
