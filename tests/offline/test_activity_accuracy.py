"""The accuracy that docs/activity.md claims, on real cows and through the engine's own windows."""

import pandas as pd
import pytest

from herdstream.models.activity_features import LONGEST_SPAN
from support import shared
from support.held_out_cows import (
    FOUR_CLASSES,
    THREE_CLASSES,
    HeldOut,
    label_free_scores,
    labelled_windows,
    rotated,
)


@pytest.fixture(scope="module")
def frame():
    return pd.read_parquet(shared("activity/wasp_cows.parquet")).drop(columns="bout_id")


@pytest.fixture(scope="module")
def windows(frame):
    return labelled_windows(frame)


@pytest.fixture(scope="module")
def turned(frame):
    return [{LONGEST_SPAN: labelled_windows(rotated(frame, seed))} for seed in range(3)]


@pytest.mark.parametrize(
    ("classes", "as_worn", "when_turned"), [(THREE_CLASSES, 0.9, 0.89), (FOUR_CLASSES, 0.82, 0.8)]
)
def test_an_unseen_cow_is_classified_well_however_its_collar_sits(
    windows, turned, classes, as_worn, when_turned
):
    held_out = HeldOut({LONGEST_SPAN: windows}, classes, seed=0)
    scores = held_out.trained.scores
    assert scores["converged"] and scores["folds"] == 7 and sum(scores["windows"].values()) > 3900
    assert scores["mean_recall"] >= as_worn
    assert sum(held_out.scores(each)["mean_recall"] for each in turned) / len(turned) >= when_turned
    assert scores["calibration"]["expected_error"] < 0.06


def test_rest_is_told_from_grazing_and_walking_without_labels(windows):
    assert label_free_scores(windows)["mean_recall"] >= 0.95
