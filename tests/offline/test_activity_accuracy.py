"""The accuracy that docs/activity.md claims, on real cows and through the engine's own windows."""

import numpy as np
import pandas as pd
import pytest

from herdstream.offline.activity_training import train
from herdstream.offline.labelled import labelled_windows
from support import shared
from support.held_out_cows import THREE_CLASSES, HeldOut, label_free_scores, rotated


@pytest.fixture(scope="module")
def frame():
    return pd.read_parquet(shared("activity/wasp_cows.parquet")).drop(columns="bout_id")


@pytest.fixture(scope="module")
def windows(frame):
    return labelled_windows(frame)


def test_an_unseen_cow_is_classified_well_however_its_collar_sits(frame, windows):
    held_out = HeldOut(windows, THREE_CLASSES, seed=0)
    as_worn = held_out.scores(windows)
    assert sum(as_worn["windows"].values()) > 3900
    assert as_worn["mean_recall"] >= 0.90
    for seed in range(3):
        turned = held_out.scores(labelled_windows(rotated(frame, seed)))
        assert as_worn["mean_recall"] - turned["mean_recall"] < 0.02


def test_the_file_trains_as_it_is_with_other_as_a_fourth_class(windows):
    _, scores = train(windows.features, windows.context, windows.labels, windows.animals, seed=0)
    assert scores["converged"] and scores["folds"] == 7
    assert scores["mean_recall"] >= 0.82
    assert np.mean([scores["recall"][name] for name in THREE_CLASSES]) >= 0.85


def test_rest_is_told_from_grazing_and_walking_without_labels(windows):
    assert label_free_scores(windows)["mean_recall"] >= 0.95
