import json

import numpy as np
import pytest

from herdstream.models import activity_fitting
from herdstream.offline.activity_training import recall_scores, train
from herdstream.records.errors import InputError
from support.collar_signals import as_one_run, nodding

HZ = {"chewing": 1, "walking": 2, "trotting": 3}


def bouts(*plan):
    """Arguments for `train` from bouts of (group, label, windows)."""
    rng = np.random.default_rng(0)
    groups, labels, counts = zip(*plan, strict=True)
    runs = [as_one_run(nodding(rng, count, HZ[label], 1)) for _, label, count in plan]
    features, context = map(np.vstack, zip(*runs, strict=True))
    return features, context, np.repeat(labels, counts), np.repeat(groups, counts)


def every(groups, windows=30):
    return [(group, label, windows) for group in groups for label in ("chewing", "walking")]


def test_scores_worked_out_on_paper():
    scores = recall_scores(
        ("a", "b", "c"), np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, 1, 0, 2, 2])
    )
    assert scores["confusion"] == [[3, 1, 0], [1, 1, 0], [0, 0, 2]]
    assert scores["windows"] == {"a": 4, "b": 2, "c": 2}
    assert scores["recall"] == {"a": 0.75, "b": 0.5, "c": 1}
    assert scores["mean_recall"] == 0.75
    assert scores["mean_balanced_accuracy"] == pytest.approx((0.75 + (3 / 4 + 5 / 6 + 1) / 3) / 2)


def test_two_classes_train_and_the_seed_fixes_the_model():
    data = bouts(*every("ab"))
    (first, scores), (second, _), (other, _) = (train(*data, seed=seed) for seed in (1, 1, 2))
    assert first.classes == ("chewing", "walking")
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores
    assert scores["mean_recall"] > 0.95 and scores["folds"] == 2 and scores["converged"]
    assert np.array_equal(first.weights, second.weights) and not np.array_equal(first.weights, other.weights)


def test_a_class_of_one_group_is_learnt_but_scores_nothing():
    features, context, labels, groups = bouts(*every("ab"), ("b", "trotting", 10))
    classifier, scores = train(features, context, labels, groups, seed=0)
    assert scores["recall"] == pytest.approx({"chewing": 1, "trotting": 0, "walking": 1}, abs=0.05)
    assert scores["classes_in_one_group"] == ["trotting"]
    assert np.array_equal(np.array(classifier.classes)[classifier.predict(features, context)[0]], labels)


def test_one_window_of_each_class_trains():
    _, scores = train(*bouts(("a", "chewing", 1), ("b", "walking", 1)), seed=0)
    assert scores["confusion"] == [[0, 1], [1, 0]]


def test_a_dead_sensor_scores_chance():
    features, context = as_one_run(np.zeros((40, 3, 96), np.float32))
    _, scores = train(features, context, np.resize(["a", "b"], 40), np.arange(40) // 20, seed=0)
    assert scores["mean_recall"] == 0.5


def test_many_groups_and_windows_cap_the_folds_and_the_model():
    classifier, scores = train(*bouts(*every(range(13), windows=500)), seed=0)
    assert (scores["groups"], scores["folds"]) == (13, 10)
    assert scores["windows"] == {"chewing": 6500, "walking": 6500} and scores["mean_recall"] > 0.99
    assert sum(array.nbytes for array in classifier.to_arrays().values()) < 600_000


def test_a_fit_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(activity_fitting, "_MAX_ITERATIONS", 1)
    assert train(*bouts(*every("ab")), seed=0)[1]["converged"] is False


@pytest.mark.parametrize(
    ("labels", "groups", "cause"),
    [
        ([], [], "no labelled windows"),
        (["a", "a"], [0, 1], "every window is labelled 'a'"),
        (["a", "b", None], [0, 1, 1], "1 of the windows have no activity label"),
        (["a", "b"], [0, 0], "second animal or hour"),
        ([f"bout {number}" for number in range(60)], range(60), "60 activities"),
    ],
)
def test_unusable_labels_are_refused_with_the_cause(labels, groups, cause):
    features, context = as_one_run(nodding(np.random.default_rng(0), len(labels), 1, 1))
    with pytest.raises(InputError, match=cause):
        train(features, context, np.array(labels, object), np.array(groups), seed=0)


def test_features_that_are_not_finite_are_refused():
    features, *rest = bouts(*every("ab"))
    features[3, -1] = np.nan
    with pytest.raises(InputError, match="not finite"):
        train(features, *rest, seed=0)
