"""Activity."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import resample_poly

import herdstream
from benchmarks.harness import SEED, SMOKE, note, row, sized, table
from herdstream.models.acceleration.resampling import WINDOW_US
from herdstream.models.activity.inputs import GRAVITY, MOTION, window_inputs
from herdstream.models.activity.stages import LEARNERS
from herdstream.models.activity_features import FEATURE_NAMES, LONGEST_SPAN, Context
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.search import SPANS, described
from herdstream.offline.activity.training import train
from support import SHARED_DATA
from support.held_out_cows import (
    AXES,
    FOUR_CLASSES,
    THREE_CLASSES,
    HeldOut,
    label_free_scores,
    labelled_windows,
    rotated,
    widened,
)

ROTATIONS = sized(20, smoke=1)
SCORES = {
    "mean_recall": "Mean recall",
    "mean_balanced_accuracy": "Eq. 2",
    "kappa": "Kappa",
    "mcc": "MCC",
    "mean_f1": "F1",
}
COW_COLUMNS = "Model", *SCORES.values(), "Rotated: mean, worst", "Spliced", "Recall by class", "Calibration"
MODELS = sized(list(LEARNERS), smoke=["logistic"])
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


@cache
def cow_clips():
    return pd.read_parquet(SHARED_DATA / "activity/wasp_cows.parquet")


@cache
def cow_windows(span, rotation=None):
    frame = cow_clips().drop(columns="bout_id")
    return labelled_windows(frame if rotation is None else rotated(frame, rotation), span=span)


def main_scores(scores):
    return [scores[key] for key in SCORES]


def listed(values):
    return ", ".join(f"{name} {value:.3f}" for name, value in values.items())


def show_held_out(name, held_out, spliced_recall=None):
    scores, spans = held_out.trained.scores, {each.span for each in held_out.by_cow.values()}
    turned = [{span: cow_windows(span, seed) for span in spans} for seed in range(ROTATIONS)]
    recalls = [held_out.scores(each)["mean_recall"] for each in turned]
    rotations = f"{np.mean(recalls):.3f}, {min(recalls):.3f}"
    row(
        name,
        *main_scores(scores),
        rotations,
        spliced_recall,
        listed(scores["recall"]),
        listed(scores["calibration"]),
    )


def cows(folder):
    """Seven real cows at 10 Hz, each left out in turn."""
    worn, fitted = cow_windows(LONGEST_SPAN), {}
    table(*COW_COLUMNS)
    for classes, learner in [*((FOUR_CLASSES, each) for each in MODELS), (THREE_CLASSES, "logistic")]:
        name = f"`{learner}`" + ", without `other`" * (classes == THREE_CLASSES)
        fitted[name] = held_out = HeldOut({LONGEST_SPAN: worn}, classes, SEED, [learner])
        show_held_out(name, held_out, held_out.scores({LONGEST_SPAN: spliced(worn, classes)})["mean_recall"])
    joined = label_free_scores(spliced(worn, THREE_CLASSES))["mean_recall"]
    row("No labels: resting or not", *main_scores(label_free_scores(worn)), None, joined, None, None)
    table("The default model, on the signal resampled to", "Mean recall")
    for rate_hz in sized((5, 6, 8, 20), smoke=(8,)):
        windows = labelled_windows(resampled(cow_clips(), rate_hz))
        row(f"{rate_hz} Hz", fitted["`logistic`"].scores({LONGEST_SPAN: windows})["mean_recall"])


def nested_search(folder):
    """The same cows, with `--search` inside each fold."""
    held_out = HeldOut({span: cow_windows(span) for span in SPANS}, FOUR_CLASSES, SEED, MODELS, not SMOKE)
    table(*COW_COLUMNS)
    show_held_out("Nested search", held_out)
    table("Left out", "Chosen")
    for name, search in zip(["No cow", *held_out.by_cow], held_out.trained.searches, strict=not SMOKE):
        row(name, described(search.chosen))


def storks(folder):
    """Real white storks. The file names neither birds nor times, so each burst is its own group."""
    frame = pd.read_parquet(SHARED_DATA / "activity/white_stork_bursts.parquet")
    signals = frame.groupby("burst_id")[["x", "y", "z"]].apply(lambda burst: burst.to_numpy().tobytes())
    frame = frame[frame["burst_id"].isin(signals.drop_duplicates().index)]
    seconds = 1_700_000_040 + 60 * frame["burst_id"].factorize()[0] + frame["sample"] / STORK_RATE_HZ
    names = {"x": "acc_x", "y": "acc_y", "z": "acc_z", "behaviour": "activity"}
    windows = labelled_windows(
        frame[list(names)].rename(columns=names).assign(animal_id="stork", time=seconds)
    )
    table(f"{len(windows.labels):,} distinct bursts", *SCORES.values())
    for learner in MODELS:
        cases = Cases.of({1: windows.inputs}, windows.labels, windows.time_us)
        row(f"`{learner}`", *main_scores(train(cases, SEED, [learner]).scores))


def rumination(folder):
    """Four simulated cows, each left out in turn."""
    files = herdstream.simulate(folder / "farm", animals=4, hours=2, seed=11 + SEED)
    fit = herdstream.fit_activity(files, folder / "data")
    table("Stage", *SCORES.values())
    row("Main activity", *main_scores(fit["main_activity"]))
    row("Rumination", *main_scores(fit["rumination"]))
    note(
        f"Over all classes, mean recall is {fit['mean_recall']:.3f}, "
        f"or {fit['gps']['mean_recall_without']:.3f} without GPS."
    )


PARTS = (cows, nested_search, storks, rumination)
