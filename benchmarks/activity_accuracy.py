"""Activity accuracy on the WASP cows, leaving one cow out: python benchmarks/activity_accuracy.py [FILE]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from herdstream.models.activity_features import Context
from herdstream.models.resampling import WINDOW_US
from herdstream.offline.labelled import labelled_windows
from support import SHARED_DATA
from support.held_out_cows import THREE_CLASSES, HeldOut, label_free_scores, rotated

ROTATIONS = 20
SEEDS = 5


def spliced(windows, classes):
    """Each cow's clips, cut to two minutes at most, shuffled and joined: a stream that keeps changing."""
    cow = np.unique(windows.animals, return_inverse=True)[1]
    rows = np.lexsort([windows.time_us, cow])
    rows = rows[np.isin(windows.labels[rows], classes)]
    clips = np.split(rows, np.flatnonzero(np.diff(windows.time_us[rows]) != WINDOW_US) + 1)
    pieces = [clip[first : first + 40] for clip in clips for first in range(0, len(clip), 40)]
    rows = np.concatenate([pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))])
    rows = rows[np.argsort(cow[rows], kind="stable")]
    joined = windows._make(column[rows] for column in windows)
    return joined._replace(context=Context().extend(cow[rows], np.ones(len(rows), bool), joined.features))


def report(case, scores):
    recalls = ", ".join(f"{name} {recall:.3f}" for name, recall in scores["recall"].items())
    print(f"  {case}: mean recall {scores['mean_recall']:.3f} ({recalls})", end="")
    print(f", Eq. 2 {scores['mean_balanced_accuracy']:.3f}")


def report_spread(case, all_scores):
    recalls = [scores["mean_recall"] for scores in all_scores]
    print(f"  {case}: mean recall {np.mean(recalls):.3f}, from {min(recalls):.3f} to {max(recalls):.3f}")


def main(path):
    frame = pd.read_parquet(path).drop(columns="bout_id")
    windows = labelled_windows(frame)
    turned = [labelled_windows(rotated(frame, seed)) for seed in range(ROTATIONS)]
    for classes in (THREE_CLASSES, (*THREE_CLASSES, "other")):
        models = [HeldOut(windows, tuple(sorted(classes)), seed) for seed in range(SEEDS)]
        scores = models[0].scores(windows)
        print(f"Windows {scores['windows']}, confusion {scores['confusion']}")
        report("as worn", scores)
        print(f"  right in {scores['accuracy']:.3f}, with mean confidence {scores['mean_confidence']:.3f}")
        report_spread(f"{SEEDS} seeds", [model.scores(windows) for model in models])
        report_spread(f"{ROTATIONS} rotations", map(models[0].scores, turned))
        report("spliced", models[0].scores(spliced(windows, classes)))
    print("Without labels")
    report("as worn", label_free_scores(windows))
    report("spliced", label_free_scores(spliced(windows, THREE_CLASSES)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1] if len(sys.argv) > 1 else SHARED_DATA / "activity" / "wasp_cows.parquet")
