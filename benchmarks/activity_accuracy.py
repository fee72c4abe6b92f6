"""Activity accuracy on cows, storks and simulated rumination: python benchmarks/activity_accuracy.py [--search]"""

import argparse
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import resample_poly
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import herdstream
from herdstream.models.acceleration.resampling import WINDOW_US
from herdstream.models.activity.inputs import GRAVITY, MOTION, window_inputs
from herdstream.models.activity.stages import LEARNERS
from herdstream.models.activity_features import FEATURE_NAMES, LONGEST_SPAN, Context
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.labelled import labelled_windows
from herdstream.offline.activity.search import SPANS, described
from herdstream.offline.activity.training import train
from herdstream.offline.simulator import Scenario, write_simulation
from support import SHARED_DATA
from support.held_out_cows import (
    AXES,
    FOUR_CLASSES,
    THREE_CLASSES,
    HeldOut,
    label_free_scores,
    rotated,
    widened,
)

ROTATIONS = 20
STORK_RATE_HZ = 10.54


def spliced(windows, classes):
    """Each cow's clips, cut to two minutes at most, shuffled and joined: a stream that keeps changing."""
    cow = np.unique(windows.animals, return_inverse=True)[1]
    rows = np.flatnonzero(np.isin(windows.labels, classes))
    clips = np.split(rows, np.flatnonzero(np.diff(windows.time_us[rows]) != WINDOW_US) + 1)
    pieces = [clip[first : first + 40] for clip in clips for first in range(0, len(clip), 40)]
    rows = np.concatenate([pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))])
    rows = rows[np.argsort(cow[rows], kind="stable")]
    joined = windows.at(rows)
    features = widened(joined, FEATURE_NAMES)
    inputs = window_inputs(features, Context().extend(cow[rows], np.ones(len(rows), bool), features))
    return joined._replace(inputs=np.hstack([inputs[:, MOTION], joined.inputs[:, GRAVITY]]))


def resampled(clips, rate_hz):
    """As another collar would have sampled the 10 Hz clips, had they held nothing above 5 Hz."""
    parts = []
    for _, clip in clips.groupby("bout_id"):
        fine = resample_poly(clip[AXES].to_numpy(float), 12, 1, padtype="mean")[:: 120 // rate_hz]
        first, since = clip.iloc[0], pd.to_timedelta(np.arange(len(fine)) * 10**6 // rate_hz, unit="us")
        own = {"animal_id": first["animal_id"], "time": first["time"] + since, "activity": first["activity"]}
        parts.append(pd.DataFrame(own | dict(zip(AXES, fine.T, strict=True))))
    return pd.concat(parts)


def report(case, scores):
    recalls = ", ".join(f"{name} {recall:.3f}" for name, recall in scores["recall"].items())
    print(
        f"  {case}: mean recall {scores['mean_recall']:.3f} ({recalls}), Eq. 2 "
        f"{scores['mean_balanced_accuracy']:.3f}, kappa {scores['kappa']:.3f}, MCC {scores['mcc']:.3f}, "
        f"F1 {scores['mean_f1']:.3f}"
    )


def report_held_out(title, held_out, turned):
    found = held_out.trained.scores["calibration"]
    print(title)
    report("as worn", held_out.trained.scores)
    recalls = [held_out.scores(each)["mean_recall"] for each in turned]
    print(f"  {len(turned)} rotations: mean recall {np.mean(recalls):.3f}, at worst {min(recalls):.3f}")
    print("  confidence: " + ", ".join(f"{name} {value:.3f}" for name, value in found.items()))


def cows(searching):
    clips = pd.read_parquet(SHARED_DATA / "activity/wasp_cows.parquet")
    frame = clips.drop(columns="bout_id")

    @cache
    def windows(span, rotation=None):
        return labelled_windows(frame if rotation is None else rotated(frame, rotation), span=span)

    if searching:
        started_s = time.process_time()
        held_out = HeldOut({span: windows(span) for span in SPANS}, FOUR_CLASSES, 0, list(LEARNERS), True)
        spent_s, spans = time.process_time() - started_s, {each.span for each in held_out.by_cow.values()}
        turned = [{span: windows(span, seed) for span in spans} for seed in range(ROTATIONS)]
        report_held_out(f"Cows, four classes, nested search ({spent_s:.0f} s)", held_out, turned)
        for name, search in zip(["all", *held_out.by_cow], held_out.trained.searches, strict=True):
            print(f"  {name}: {described(search.chosen)}")
        return
    worn = {LONGEST_SPAN: windows(LONGEST_SPAN)}
    turned = [{LONGEST_SPAN: windows(LONGEST_SPAN, seed)} for seed in range(ROTATIONS)]
    for classes, learner in [(THREE_CLASSES, "logistic"), *((FOUR_CLASSES, each) for each in LEARNERS)]:
        started_s = time.process_time()
        held_out = HeldOut(worn, classes, 0, [learner])
        spent_s = time.process_time() - started_s
        report_held_out(f"Cows, {len(classes)} classes, {learner} ({spent_s:.1f} s)", held_out, turned)
        report("spliced", held_out.scores({LONGEST_SPAN: spliced(worn[LONGEST_SPAN], classes)}))
        if (classes, learner) == (FOUR_CLASSES, "logistic"):
            for rate_hz in (5, 6, 8, 20):
                windows_at_rate = labelled_windows(resampled(clips, rate_hz))
                report(f"resampled to {rate_hz} Hz", held_out.scores({LONGEST_SPAN: windows_at_rate}))
    print("Cows, without labels")
    report("as worn", label_free_scores(worn[LONGEST_SPAN]))
    report("spliced", label_free_scores(spliced(worn[LONGEST_SPAN], THREE_CLASSES)))


def storks():
    """The file names neither birds nor times, so each burst is given a minute of its own, and is its own group."""
    frame = pd.read_parquet(SHARED_DATA / "activity/white_stork_bursts.parquet")
    signals = frame.groupby("burst_id")[["x", "y", "z"]].apply(lambda burst: burst.to_numpy().tobytes())
    frame = frame[frame["burst_id"].isin(signals.drop_duplicates().index)]
    seconds = 1_700_000_040 + 60 * frame["burst_id"].factorize()[0] + frame["sample"] / STORK_RATE_HZ
    names = {"x": "acc_x", "y": "acc_y", "z": "acc_z", "behaviour": "activity"}
    windows = labelled_windows(
        frame[list(names)].rename(columns=names).assign(animal_id="stork", time=seconds)
    )
    print(f"Storks, {len(windows.labels):,} distinct bursts, split by burst")
    for learner in LEARNERS:
        cases = Cases.of({1: windows.inputs}, windows.labels, windows.time_us)
        report(learner, train(cases, 0, [learner]).scores)


def rumination():
    print("Simulated cows, each left out in turn")
    with tempfile.TemporaryDirectory() as folder:
        files = write_simulation(Scenario(animals=4, hours=2, seed=11), Path(folder))
        fitted = herdstream.fit_activity(files, Path(folder, "data"))
    report("main activity", fitted["main_activity"])
    report("rumination", fitted["rumination"])
    print(
        f"  all classes: {fitted['mean_recall']:.3f}, without GPS {fitted['gps']['mean_recall_without']:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", action="store_true", help="run the nested search on the cows instead")
    with threadpool_limits(1):
        if parser.parse_args().search:
            cows(searching=True)
        else:
            cows(searching=False)
            storks()
            rumination()
