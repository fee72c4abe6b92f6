import json
from dataclasses import replace

import numpy as np
import pytest

from herdstream.models.activity import fitting as activity_fitting
from herdstream.models.activity.inputs import window_inputs
from herdstream.offline.activity import sample as sampling
from herdstream.offline.activity import search, training
from herdstream.offline.activity.cases import Cases
from herdstream.offline.activity.sample import LabelledWindows, Sample
from herdstream.offline.activity.timeline import Timeline
from herdstream.offline.activity.training import train
from herdstream.records.errors import InputError
from herdstream.records.sheets.observation_sheet import Bout
from support.collar_signals import as_one_run, nodding

HZ = {"chewing": 1, "walking": 2, "trotting": 3}


@pytest.fixture(autouse=True)
def few_examples(monkeypatch):
    monkeypatch.setitem(activity_fitting.DEFAULTS, "logistic", activity_fitting.Settings(examples=400))
    monkeypatch.setattr(search, "_TRIAL_EXAMPLES", 200)


def bouts(*plan):
    """Cases from bouts of (group, label, windows)."""
    rng = np.random.default_rng(0)
    groups, labels, counts = zip(*plan, strict=True)
    inputs = np.vstack(
        [window_inputs(*as_one_run(nodding(rng, count, HZ[label], 1))) for _, label, count in plan]
    )
    return Cases.of({20: inputs}, np.repeat(labels, counts), np.repeat(groups, counts))


def every(groups, windows=30):
    return [(group, label, windows) for group in groups for label in ("chewing", "walking")]


def test_two_classes_train_and_the_seed_fixes_the_model():
    first, second, other = (train(bouts(*every("ab")), seed) for seed in (1, 1, 2))
    assert first.classifier.classes == ("chewing", "walking")
    assert json.loads(json.dumps(first.scores, allow_nan=False)) == second.scores
    assert first.scores["mean_recall"] > 0.95 and first.scores["folds"] == 2 and first.scores["converged"]
    weights = [each.classifier.to_arrays()["weights"] for each in (first, second, other)]
    assert np.array_equal(*weights[:2]) and not np.array_equal(*weights[1:])


def test_a_class_of_one_group_is_learnt_but_scores_nothing():
    cases = bouts(*every("ab"), ("b", "trotting", 10))
    trained = train(cases, 0)
    assert trained.scores["recall"] == pytest.approx({"chewing": 1, "trotting": 0, "walking": 1}, abs=0.05)
    assert trained.scores["classes_in_one_group"] == ["trotting"]
    assert np.array_equal(trained.classifier.predict_inputs(cases.inputs[20])[0], cases.codes)


@pytest.mark.parametrize("learner", ["logistic", "svm", "forest"])
def test_one_window_of_each_class_trains_and_a_dead_sensor_scores_chance(learner, monkeypatch):
    monkeypatch.setitem(
        activity_fitting.DEFAULTS, learner, replace(activity_fitting.DEFAULTS[learner], examples=400)
    )
    assert train(bouts(("a", "chewing", 1), ("b", "walking", 1)), 0, [learner]).scores["confusion"] == [
        [0, 1],
        [1, 0],
    ]
    dead = window_inputs(*as_one_run(np.zeros((40, 3, 96), np.float32)))
    cases = Cases.of({20: dead}, np.resize(["a", "b"], 40), np.arange(40) // 20)
    assert train(cases, 0, [learner]).scores["mean_recall"] == 0.5


def test_many_groups_cap_the_folds():
    scores = train(bouts(*every(range(13), windows=5)), 0).scores
    assert (scores["groups"], scores["folds"], scores["windows"]) == (13, 10, {"chewing": 65, "walking": 65})


def test_a_fit_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(activity_fitting, "_MAX_ITERATIONS", 1)
    assert train(bouts(*every("ab")), 0).scores["converged"] is False


def test_the_search_finds_the_span_that_tells_and_never_sees_the_group_that_scores_it(monkeypatch):
    cases = bouts(*every("abc"))
    cases = replace(
        cases, inputs={2: cases.inputs[20], 20: np.random.default_rng(0).permutation(cases.inputs[20])}
    )
    touched = []

    def watched(cases, rows, *rest):
        touched.append(set(cases.groups[rows]))
        # Whatever lies outside its rows is made useless.
        hidden = ~np.isin(np.arange(len(cases.codes)), rows)[:, None]
        inputs = {span: np.where(hidden, np.float32("nan"), each) for span, each in cases.inputs.items()}
        return search.search(replace(cases, inputs=inputs), rows, *rest)

    monkeypatch.setattr(training, "search", watched)
    monkeypatch.setitem(search._GRID, "logistic", {"cost": (10.0,)})
    trained = train(cases, 0, searching=True)
    assert (
        trained.classifier.span == 2
        and trained.scores["window_s"] == 6
        and trained.scores["mean_recall"] > 0.95
    )
    left_out = [set(cases.groups[rows]) for rows, _ in trained.fold_fits]
    assert touched == [{0, 1, 2}, *({0, 1, 2} - each for each in left_out)]


def numbered(labels, rows):
    labels = np.array(labels, object)[rows]
    ones = np.ones(len(rows))
    return LabelledWindows(
        rows[:, None], labels, np.full(len(rows), "a", object), rows * 3_000_000, ones, ones
    )


def test_the_sample_is_bounded_and_the_same_in_any_order(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_WINDOWS", 90)
    labels = ["Grazing"] * 500 + ["grazing"] * 400 + ["Rest"] * 95 + ["walk"] * 5
    found = []
    for parts in (
        np.arange(1000).reshape(1, -1),
        np.arange(1000)[::-1].reshape(50, -1),
        np.arange(1000).reshape(20, -1),
    ):
        sample = Sample()
        for rows in parts:
            sample.add("herd", numbered(labels, rows))
            assert sum(len(part.labels) for part in sample._parts) <= 112
        found.append(sample.windows())
    assert all(np.array_equal(each.inputs, found[0].inputs) for each in found)
    for name, kept, labelled in (("grazing", 30, 900), ("Rest", 30, 95), ("walk", 5, 5)):
        weights = found[0].weights[found[0].labels == name]
        assert (len(weights), weights.sum()) == (kept, pytest.approx(labelled))


def test_too_many_or_too_few_classes_are_refused():
    with pytest.raises(InputError, match="60 activities"):
        Sample().add("herd", numbered([f"bout {number}" for number in range(60)], np.arange(60)))
    with pytest.raises(InputError, match="every window is labelled 'walking'"):
        bouts(("a", "walking", 2), ("b", "walking", 2))


def test_labels_lie_over_one_another():
    def bout(start_s, end_s, activity):
        return Bout("007", start_s * 1_000_000, end_s * 1_000_000, activity)

    seen = [
        bout(3, 7, "lying"),
        bout(7, 15, "lying"),
        bout(9, 12, "ruminating"),
        bout(12, 18, "walk"),
        bout(21, 25, "eat"),
    ]
    timeline = Timeline(seen, [bout(15, 18, "drink"), bout(15, 18, "trot")])
    found = timeline.lay_over(np.full(10, "column", object), "7", np.arange(10) * 3_000_000)
    assert found.tolist() == [
        "column",
        "lying",
        "lying",
        "lying ruminating",
        None,
        "trot",
        "column",
        "eat",
        None,
        "column",
    ]
