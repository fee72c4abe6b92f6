"""Choosing animals and seasons, and resampling, in Python and in the commands."""

import io
import json
import logging

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import herdstream
from herdstream import InputError
from herdstream.cli.main import app
from support import shared


def track(times, animal="a"):
    """It goes 100 m east from each fix to the next."""
    time = pd.to_datetime(times, utc=True)
    return pd.DataFrame({"animal_id": animal, "time": time, "x": 100.0 * np.arange(len(time)), "y": 0.0})


TWO_YEARS = track(pd.date_range("2023-01-01 23:59", "2024-12-31 23:59"))


@pytest.mark.parametrize(
    ("season", "days"),
    [
        ("May-Sep", 2 * 153),
        ("nov – MARCH", 151 + 152),
        ("February", 28 + 29),
        ("15 May to 30 Jun", 2 * 47),
        ("31 Dec-1 Jan", 4),
        ("29 Feb", 1),
    ],
)
def test_a_season_is_the_same_days_of_each_year(season, days):
    assert len(herdstream.select_fixes(TWO_YEARS, season=season)) == days


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"season": "winter"}, "no season; write it like"),
        ({"season": "5-9"}, "no season"),
        ({"season": "31 Apr-May"}, "no season"),
        ({"season": "May", "end": "2023-03-01"}, "with --end 2023-03-01 and --season May"),
        ({"animals": ["A"]}, "of 'A'. The animals are: a"),
        ({"animals": pd.Index([])}, "no animals are chosen"),
        ({"every": "1h"}, "no two fixes .* about every 1 d"),
    ],
)
def test_a_choice_of_nothing_names_its_cause(options, words):
    with pytest.raises(InputError, match=words):
        herdstream.select_fixes(TWO_YEARS, **options)


def test_resampling_keeps_real_fixes_and_starts_a_burst_at_a_gap():
    minutes = [0, 60, 125, 180, 240, 300, 420, 480, 540, 900]
    fixes = track(pd.Timestamp("2024-05-02") + pd.to_timedelta(minutes, unit="min"))
    regular = herdstream.select_fixes(fixes, every="2h", tolerance="10m")
    assert regular["time"].tolist() == fixes["time"][[0, 2, 4, 6, 8]].tolist()
    assert regular["burst"].tolist() == [1, 1, 1, 2, 2]
    np.testing.assert_array_equal(regular["step_m"], [np.nan, 200, 200, np.nan, 200])
    np.testing.assert_array_equal(regular["turn_deg"], [np.nan, np.nan, 0, np.nan, np.nan])


def test_the_deer_has_amt_s_steps():
    regular = herdstream.select_fixes(shared("ssf/deer.csv"), every="6h", tolerance="15m")
    assert regular["step_m"].count() == 791


def test_flagged_fixes_are_counted_aloud(caplog):
    fixes = pd.concat([TWO_YEARS, TWO_YEARS.assign(animal_id="b", y=np.arange(731) % 7 * 50.0)])
    fixes["hdop"] = np.where(fixes["time"].dt.day == 1, 9, 1)
    note = "Left out as flagged: 4 of 120 fixes (hdop 4)."
    with caplog.at_level(logging.INFO, "herdstream"):
        assert herdstream.correlate(fixes, season="June")["notes"] == [note]
    assert note in caplog.messages


def test_the_commands_take_the_same_choices(tmp_path):
    rng = np.random.default_rng(0)
    fixes = pd.concat(TWO_YEARS.assign(animal_id=name, y=rng.normal(0, 90, 731)) for name in "abc")
    fixes.to_csv(file := tmp_path / "tracks.csv", index=False)

    def printed(*command):
        choice = [
            str(file),
            "--season",
            "Nov-Jan",
            "--animal",
            "a",
            "--animal",
            "c",
            "--data",
            str(tmp_path / "d"),
        ]
        return CliRunner().invoke(app, [*command, *choice], catch_exceptions=False).stdout

    regular = pd.read_csv(io.StringIO(printed("select", "--every", "auto")), parse_dates=["time"])
    assert set(regular["time"].dt.month) == {11, 12, 1} and set(regular["animal_id"]) == {"a", "c"}
    assert json.loads(printed("fit", "steps", "--json"))["steps"] == regular["turn_deg"].count()
    assert (
        json.loads(printed("correlate", "--json"))["herds"]["herd"]["steps"] == regular["step_m"].count() / 2
    )
    groups = json.loads(printed("fit", "clusters", "--sweeps", "20", "--chains", "1", "--json"))
    assert set(groups["membership"]) == {"a", "c"} and groups["last_time"].startswith("2024-12")
    assert groups["settings"]["season"] == "Nov-Jan"


def test_one_animal_may_be_given_by_its_number():
    fixes = pd.concat(TWO_YEARS.assign(animal_id=number) for number in (7, 17))
    assert set(herdstream.select_fixes(fixes, animals=17)["animal_id"]) == {"17"}


def test_a_daily_fix_that_is_seconds_late_is_called_daily(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=40, freq="86407s")
    fixes = pd.concat(track(days, name).assign(y=rng.normal(0, 90, 40)) for name in "ab")
    page = herdstream.correlate(fixes).save(tmp_path)
    assert "a fix about every 1 d," in page.read_text(encoding="utf-8")
