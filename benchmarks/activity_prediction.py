"""Processor time of SVM and forest prediction beside scikit-learn's, on the same fitted models and one core."""

import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from herdstream.models.activity.examples import spread, varied, whitening, window_shares
from herdstream.models.activity.fitting import DEFAULTS
from herdstream.models.activity.inputs import MOTION, log_amplitudes
from herdstream.models.forest import Forest
from herdstream.models.rbf import Svm
from herdstream.offline.activity.labelled import labelled_windows
from support import SHARED_DATA


def cost_us(predict, points):
    repeats = max(1, 200 // len(points))
    best_s = min(timeit.repeat(partial(predict, points), timer=time.process_time, number=repeats, repeat=3))
    return best_s / repeats / len(points) * 1e6


def compare(title, ours, theirs, points):
    same = np.count_nonzero(ours(points) == theirs(points))
    print(f"{title}: the same class for {same:,} of {len(points):,} windows")
    print("  windows a call  scikit-learn µs  herdstream µs  ratio")
    for count in (1, 30, 1000, len(points)):
        slow_us, quick_us = (cost_us(predict, points[:count]) for predict in (theirs, ours))
        print(f"  {count:>14,}  {slow_us:>15.1f}  {quick_us:>13.1f}  {slow_us / quick_us:>5.1f}")


def main():
    """The models learn from varied copies of the cows' windows, as in `fit activity`, and classify the windows."""
    windows = labelled_windows(
        pd.read_parquet(SHARED_DATA / "activity/wasp_cows.parquet").drop(columns="bout_id")
    )
    codes, groups = (pd.factorize(each, sort=True)[0] for each in (windows.labels, windows.animals))
    motion, shares, rng = windows.inputs[:, MOTION], window_shares(codes, groups), np.random.default_rng(0)

    def prepared(settings):
        centre, projection = whitening(
            log_amplitudes(motion), codes, shares, settings.components, settings.gamma
        )
        chosen = spread(shares, settings.examples)
        copies = varied(motion, groups, chosen, settings.span, rng)
        examples, points = ((log_amplitudes(each) - centre) @ projection for each in (copies, motion))
        return examples, codes[chosen], rng.permutation(points)

    examples, targets, points = prepared(DEFAULTS["svm"])
    svc = SVC(C=DEFAULTS["svm"].cost, gamma=1.0).fit(examples, targets)
    title = f"SVM, {len(svc.support_):,} support vectors of {points.shape[1]} components"
    compare(title, Svm.from_sklearn(svc).predict, svc.predict, points)

    examples, targets, points = prepared(DEFAULTS["forest"])
    trees = RandomForestClassifier(133, min_samples_leaf=3, max_features=0.2, max_samples=0.3, random_state=0)
    forest = Forest.from_sklearn(trees.fit(examples, targets))
    compare(
        "Random forest, 133 trees", lambda rows: forest.predict(rows).argmax(axis=1), trees.predict, points
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
