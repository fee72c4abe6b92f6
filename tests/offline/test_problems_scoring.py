"""Scores worked out by hand, and the baseline rule on tracks whose answer is known."""

import runpy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from herdstream.offline.problems import score
from herdstream.records.errors import InputError
from support import ROOT


def at(hours):
    return pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(hours, unit="h")


TRUTH = pd.DataFrame(
    [
        ("fallen", "cows", "Daisy", at(100), at(120), at(100), at(121), None),
        ("fallen", "cows", "Rose", at(200), at(220), at(200), at(221), None),
        ("near_animal", "bulls", "Max", at(301), at(305), at(300), at(306), "Rex"),
        ("split", "cows", None, at(400), at(404), at(400), at(405), None),
        ("outage", None, None, at(500), at(506), at(500), at(506), None),
    ],
    columns=["problem", "herd_id", "animal_id", "start", "end", "since", "until", "partner_id"],
)


def alerts(*rows):
    """Rows of family, herd, animal, and the hours at which it was opened, raised and closed."""
    frame = pd.DataFrame(rows, columns=["problem", "herd_id", "animal_id", "opened", "raised", "closed"])
    return frame.assign(**{name: at(frame[name].astype(float)) for name in ("opened", "raised", "closed")})


def test_recall_delay_consequences_and_false_incidents():
    result = score(
        alerts(
            ("down", "cows", "Daisy", 99, 105, 110),
            ("down", "cows", "Daisy", 100, 107, 111),  # A second rule, in the same incident.
            ("down", "cows", "Daisy", 118, 119, 121),  # A repeat.
            ("fence", "cows", "Daisy", 101, 103, 121),
            ("apart", "cows", "Rose", 201, 203, 221),  # A consequence does not find the fall.
            ("proximity", "bulls", "Rex", 301, 302, 305),
            ("apart", "cows", "Lily", 401, 402, 404),
            ("split", "cows", None, 400, 400.5, 404),
            ("outage", "cows", None, 500, 501, 506),
            ("outage", "bulls", None, 500, 502, 506),
            ("collar", "cows", "Lily", 520, 523, 526),  # False: the outage is over.
            # The false ones: another animal, no consequence, too early, too late and another herd.
            ("down", "cows", "Lily", 100, 105, 110),
            ("battery", "cows", "Daisy", 106, 106, None),
            ("down", "cows", "Rose", 190, 195, 230),
            ("down", "cows", "Daisy", 130, 135, 140),
            ("split", "bulls", None, 400, 401, 404),
        ),
        TRUTH,
        animal_weeks=200,
    )
    np.testing.assert_array_equal(result.cases.delay_h, [5, np.nan, 1, 0.5, 1])
    assert result.cases.repeats.tolist() == [1, 0, 0, 0, 0]
    assert result.cases.consequences.tolist() == [1, 1, 0, 1, 0]
    assert result.by_problem.recall.to_dict() == {"fallen": 0.5, "near_animal": 1, "outage": 1, "split": 1}
    assert result.false_by_family["false"].to_dict() == {"battery": 1, "collar": 1, "down": 3, "split": 1}
    assert result.false_per_100_animal_weeks == (result + result).false_per_100_animal_weeks == 3
    assert "6 false incidents in 200 animal-weeks" in str(result)


def test_an_alert_written_at_opening_and_closing_counts_once():
    rows = alerts(*[("down", "cows", "Lily", *hours) for hours in ((1, 2, None), (1, 2, 3), (18, 19, None))])
    assert len(score(rows.assign(alert_id=["a", "a", "b"]), TRUTH, 1).false_incidents) == 2


def test_incidents_and_times_as_text_are_scored_too():
    incident = {"problem": "down", "herd_id": "cows", "animal_id": "Daisy", "resolved": None}
    result = score(pd.DataFrame([incident | {"opened": "2026-01-05T06:00:00Z"}]), TRUTH, 1)
    assert result.cases.delay_h[0] == 2


def test_no_alerts_no_truth_and_wrong_columns():
    assert score(pd.DataFrame(), TRUTH, 1).by_problem.found.sum() == 0
    assert str(score(pd.DataFrame(), TRUTH[:0], 1)) == "0 false incidents in 1 animal-weeks: 0.00 per 100"
    assert score(alerts(("down", "cows", "Lily", 1, 2, 3)), TRUTH[:0], 50).false_per_100_animal_weeks == 2
    with pytest.raises(InputError, match="opened, problem"):
        score(pd.DataFrame({"herd_id": ["cows"], "animal_id": ["Lily"]}), TRUTH, 1)


def test_the_baseline_rule_fires_after_four_still_hours_and_not_after_three():
    immobility_alerts = runpy.run_path(str(ROOT / "benchmarks/earthranger.py"))["immobility_alerts"]

    def alerts_for(still_hours):
        hours = np.arange(144) / 6
        north_m = np.resize([30.0, -30.0], 144)
        north_m[(hours >= 10) & (hours <= 10 + still_hours)] = 0
        track = {"time": at(hours), "received_at": at(hours), "lon": 0.0, "lat": north_m / 110_574}
        return immobility_alerts(pa.table(pd.DataFrame(track).assign(herd_id="cows", animal_id="Daisy")))

    assert alerts_for(3.5).empty
    assert (alerts_for(4.2).raised - at(10)).dt.total_seconds().tolist() == pytest.approx(
        [4.17 * 3600], abs=60
    )
