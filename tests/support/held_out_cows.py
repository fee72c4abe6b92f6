"""Activity scores on the WASP cows, each classified by a model that never saw it."""

import numpy as np
from scipy.spatial.transform import Rotation

from herdstream.models.activity.classifier import STATES, label_free_states
from herdstream.models.activity.confusion import confusion_matrix, confusion_scores
from herdstream.models.activity.inputs import MOTION_NAMES
from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES, LONGEST_SPAN
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.labelled import labelled_spans, sample_windows
from herdstream.offline.activity.timeline import Timeline
from herdstream.offline.activity.training import train
from herdstream.records.reading.options import ReadOptions
from herdstream.streams.history.importing import staged
from herdstream.streams.progress import no_progress

AXES = ["acc_x", "acc_y", "acc_z"]
THREE_CLASSES = ("grazing", "resting", "walking")
FOUR_CLASSES = ("grazing", "other", "resting", "walking")


def labelled_windows(*frames, span=LONGEST_SPAN):
    with staged(frames, ReadOptions(), no_progress) as (snapshot, _):
        spans = labelled_spans(snapshot, Timeline())
        return sample_windows(snapshot, spans, Timeline(), span, gps=len(frames) > 1).windows()


def rotated(frame, seed):
    """The samples as they would be with each cow's collar turned its own random way."""
    cow, names = frame["animal_id"].factorize(sort=True)
    turns = Rotation.random(len(names), seed)[cow]
    return frame.assign(**dict(zip(AXES, turns.apply(frame[AXES].to_numpy(float, copy=True)).T, strict=True)))


class HeldOut:
    """What `fit activity` makes of windows by span, with the model that each cow was left out of."""

    def __init__(self, by_span, classes, seed, learners=("logistic",), searching=False):
        windows = next(iter(by_span.values()))
        kept = np.isin(windows.labels, classes)
        inputs = {span: each.inputs[kept] for span, each in by_span.items()}
        self.classes, animals = classes, windows.animals[kept]
        self.trained = train(
            Cases.of(inputs, windows.labels[kept], animals), seed, learners, searching=searching
        )
        self.by_cow = {animals[rows[0]]: fit.classifier for rows, fit in self.trained.fold_fits}
        assert len(self.by_cow) == len(set(animals))

    def scores(self, by_span):
        """On other windows of the same cows."""
        confusion = 0
        for cow, classifier in self.by_cow.items():
            assert classifier.classes == self.classes
            windows = by_span[classifier.span]
            own = windows.at((windows.animals == cow) & np.isin(windows.labels, self.classes))
            codes = np.array([self.classes.index(label) for label in own.labels])
            confusion += confusion_matrix(codes, classifier.predict_inputs(own.inputs)[0], len(self.classes))
        return confusion_scores(self.classes, confusion)


def widened(windows, names):
    """The windows' inputs under `names`, with 0 for any that the classifier does not read."""
    columns = [windows.inputs[:, MOTION_NAMES.index(name)] if name in MOTION_NAMES else 0 for name in names]
    return np.column_stack(np.broadcast_arrays(*columns)).astype(np.float32)


def label_free_scores(windows):
    """`resting` against grazing and walking, with no GPS."""
    windows = windows.at(np.isin(windows.labels, THREE_CLASSES))
    no_speed = np.full(len(windows.labels), np.nan)
    states, _ = label_free_states(widened(windows, FEATURE_NAMES), widened(windows, CONTEXT_NAMES), no_speed)
    truth, found = windows.labels == "resting", states == STATES.index("resting")
    return confusion_scores(("moving", "resting"), confusion_matrix(truth.astype(int), found.astype(int), 2))
