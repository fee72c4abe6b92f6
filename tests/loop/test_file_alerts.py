"""Alerts from files, as uploads and fetched sources bring them."""

import shutil

import numpy as np
import pandas as pd

import herdstream

STEP = pd.Timedelta(minutes=20)


def grazers(end, days=12, still_days=(10, 11)):
    """Six cows that keep moving. One lies at a spot between two days."""
    times = pd.date_range(end=end, periods=days * 72, freq=STEP)
    day = np.arange(len(times)) / 72
    positions = np.random.default_rng(0).normal(0, 5e-4, (6, len(times), 2)) + np.array([15, 50])
    still = (day >= still_days[0]) & (day < still_days[1])
    positions[0, still] = positions[0, still][0] + (positions[0, still] - [15, 50]) / 50
    return pd.DataFrame(
        {
            "animal_id": np.repeat(list("abcdef"), len(times)),
            "species": "cattle",
            "time": np.tile(times, 6),
            "lon": positions[..., 0].ravel(),
            "lat": positions[..., 1].ravel(),
            "day": np.tile(day, 6),
        }
    ).set_index("day")


def down(data):
    alerts = herdstream.export("alerts", data)
    return alerts[alerts["problem"] == "down"].reset_index(drop=True)


def process(fixes, data):
    herdstream.process(fixes.reset_index(drop=True), data)


def test_files_in_parts_give_the_alerts_of_one_file_with_or_without_the_kept_states(tmp_path):
    fixes = grazers(pd.Timestamp("2024-05-13T00:00Z"))
    process(fixes, tmp_path / "whole")
    [expected] = down(tmp_path / "whole").to_dict("records")
    assert expected["animal_id"] == "a" and not expected["notify"]
    assert abs(expected["opened"] - pd.Timestamp("2024-05-11T00:00Z")) < pd.Timedelta(hours=1)
    assert pd.Timestamp("2024-05-12T00:00Z") <= expected["closed"] < pd.Timestamp("2024-05-12T06:00Z")
    for name in ("kept", "lost"):
        for start, end in ((0, 10.1), (10.1, 10.6), (10.6, 10.8), (10.8, 12)):
            process(fixes[(fixes.index >= start) & (fixes.index < end)], tmp_path / name)
            assert list((tmp_path / name / "online").rglob("1*"))
            if name == "lost":
                shutil.rmtree(tmp_path / name / "online")
        [found] = down(tmp_path / name).to_dict("records")
        assert [found[key] for key in ("alert_id", "opened", "closed")] == [
            expected[key] for key in ("alert_id", "opened", "closed")
        ]


def test_a_fresh_file_notifies_of_what_is_still_going_on_and_only_once(tmp_path):
    fixes = grazers(pd.Timestamp.now("UTC").floor("h"), still_days=(11.3, 99))
    process(fixes[fixes.index < 11.9], tmp_path)
    [first] = down(tmp_path).to_dict("records")
    assert first["notify"] and pd.isna(first["closed"])
    process(fixes[fixes.index >= 11.9], tmp_path)
    process(fixes[fixes.index >= 11.9], tmp_path)
    assert down(tmp_path)[["alert_id", "raised"]].to_numpy().tolist() == [
        [first["alert_id"], first["raised"]]
    ]


def test_a_fresh_file_does_not_notify_of_what_is_over(tmp_path):
    process(grazers(pd.Timestamp.now("UTC").floor("h")), tmp_path)
    assert down(tmp_path)["notify"].tolist() == [False]


def test_the_jitter_of_a_small_herd_at_rest_is_no_stampede(tmp_path):
    jitter = np.random.default_rng(0).normal(0, 5e-5, (2, 3 * 1800))
    times = pd.date_range("2024-05-01T08:00Z", periods=1800, freq="1s").repeat(3)
    fixes = pd.DataFrame({"animal_id": list("abc") * 1800, "time": times, "lon": 15 + jitter[0]})
    herdstream.process(fixes.assign(lat=50 + jitter[1], species="cattle"), tmp_path)
    assert herdstream.export("alerts", tmp_path).empty
