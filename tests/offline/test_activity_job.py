"""`fit activity` as users run it, and its models in the stream."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.models.activity import fitting as activity_fitting
from herdstream.models.units import END_US
from herdstream.offline.activity.job import _chance_kappa, held_out_loss, refit
from herdstream.offline.simulator import Scenario, write_simulation
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.site.settings import Site
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.records.storage.labels import add_label
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.live.activity import load
from support.tables import START_US, assert_same, at, frames_of, observations_of, shaking

SECONDS = np.arange(2400) / 10
GOING = SECONDS % 120 < 60


@pytest.fixture(autouse=True)
def few_examples(monkeypatch):
    for name, settings in activity_fitting.DEFAULTS.items():
        few = activity_fitting.Settings(**vars(settings) | {"examples": 1000})
        monkeypatch.setitem(activity_fitting.DEFAULTS, name, few)


def collar(name, amplitude_m_s2=None):
    frame = shaking(name, SECONDS, np.where(GOING, 2, 0.02) if amplitude_m_s2 is None else amplitude_m_s2)
    frame[["acc_x", "acc_y", "acc_z"]] += np.random.default_rng(ord(name[0])).normal(0, 0.05, (len(frame), 3))
    return frame


def labelled(name, amplitude_m_s2=None):
    return collar(name, amplitude_m_s2).assign(activity=np.where(GOING, "go", "stop"))


def track(name, every_s=1):
    noise = np.random.default_rng(ord(name[0])).normal(0, 0.2, (2, 240))
    frame = {
        "animal_id": name,
        "time": at(SECONDS[::10]),
        "x": np.cumsum(GOING[::10]) + noise[0],
        "y": noise[1],
    }
    return pd.DataFrame(frame)[::every_s]


def streamed(data, *frames, cuts_s=()):
    """Rows of `activity` from the first version, with a restart at each cut."""
    model, engine, outputs = load(Registry(Store(data)).load("activity-1")), HerdEngine("herd"), []
    cuts_us = [START_US + round(each * 1e6) for each in cuts_s]
    for clock_us, part in zip(
        [*cuts_us, END_US], arrays.cut_in_time(observations_of(*frames), cuts_us), strict=True
    ):
        engine.observe(part, played=True)
        outputs.append(engine.tick(clock_us, model))
        engine = load_state(dump_state(engine), HerdEngine)
    return frames_of(outputs)["activity"]


def share_right(rows):
    return np.mean((rows["activity"] == "go") == GOING[::30])


@pytest.mark.parametrize(("model", "window_s"), [("svm", 6), ("forest", 3), ("logistic", 30)])
def test_a_class_rests_on_its_window_and_nothing_older(tmp_path, model, window_s):
    herdstream.fit_activity([labelled("a"), labelled("b")], tmp_path, model=model, window_s=window_s)
    usual = streamed(tmp_path, collar("c"))
    assert share_right(usual) > 0.9
    jolted = collar("c")
    jolted.loc[(SECONDS > 72.2) & (SECONDS < 74.8), "acc_z"] += 5 * np.sin(np.arange(25))
    changed = np.flatnonzero(abs(streamed(tmp_path, jolted)["confidence"] - usual["confidence"]) > 1e-6)
    assert (3 * changed[0], 3 * changed[-1]) == (72, 72 + window_s - 3)


def test_gps_tells_what_acceleration_cannot_and_a_collar_without_it_says_it_is_unsure(tmp_path):
    tables = [table for name in "ab" for table in (labelled(name, 1), track(name))]
    fitted = herdstream.fit_activity(tables, tmp_path, window_s=9)
    assert fitted["mean_recall"] > 0.8 and fitted["gps"]["mean_recall_without"] < 0.65
    whole = streamed(tmp_path, collar("c", 1), track("c"))
    assert share_right(whole) > 0.8
    assert_same(streamed(tmp_path, collar("c", 1), track("c"), cuts_s=np.arange(0.98, 240, 8.5)), whole)
    without = streamed(tmp_path, collar("c", 1))
    assert set(without["model"]) == {"activity-1"} and without["confidence"].mean() < 0.7
    assert_same(streamed(tmp_path, collar("c", 1), track("c", every_s=10)), without)
    assert herdstream.fit_activity(tables, tmp_path, gps=False)["gps"] is None


def test_a_far_rate_or_two_axes_get_no_class_and_the_reason(tmp_path):
    herdstream.fit_activity([labelled("a"), labelled("b")], tmp_path, publish=True)
    collars = [
        collar("same"),
        shaking("fast", np.arange(500) / 50),
        shaking("flat", SECONDS).drop(columns="acc_z"),
    ]
    herdstream.process([*collars, shaking("slow", SECONDS[::2])], tmp_path)
    rows = herdstream.export("activity", tmp_path).groupby("animal_id").first()
    assert rows["model"].to_dict() == dict.fromkeys(["fast", "flat", "slow"], "label-free") | {
        "same": "activity-1"
    }
    assert "learnt at 10 Hz, and this collar samples far faster" in rows["note"]["fast"]
    assert "far slower" in rows["note"]["slow"]
    assert "three axes" in rows["note"]["flat"] and pd.isna(rows["note"]["same"])


def test_a_sheet_and_the_dashboard_label_the_archive_as_a_column_would(tmp_path):
    expected = herdstream.fit_activity([labelled("a"), labelled("b")], tmp_path / "column")
    herdstream.process([collar("a"), collar("b")], tmp_path)
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(
        "Cow;Date;Start;End;Behaviour\nA;1/5/2024;11:00;11:01;Go\n;;11:01;11:02;Stop\n;;11:02;11:04;Go\n"
        "Z;;11:00;11:01;Go\n"
    )
    with pytest.raises(InputError, match=r"no label covers.*T11:00:00Z.*T08:00:00Z.*time zone"):
        herdstream.fit_activity(data=tmp_path, labels=sheet)
    for name, minute, activity in [
        ("a", 3, "stop"),
        *(("b", each, ["go", "stop"][each % 2]) for each in range(4)),
    ]:
        add_label(
            Store(tmp_path), name, *(START_US + (minute + each) * 60_000_000 for each in (0, 1)), activity
        )
    fitted = refit(tmp_path, Site(), {"labels": str(sheet), "labels_timezone": "Africa/Nairobi"}, False)
    pd.testing.assert_frame_equal(fitted.tables["predictions"], expected.tables["predictions"])
    assert fitted["calibration"] == expected["calibration"]
    assert fitted["inputs"] == ["archive", "sheet.csv", "dashboard labels"]
    assert any("'Z' cover no acceleration" in note for note in fitted["notes"])


def test_a_worse_version_is_refused_whatever_its_window(tmp_path):
    herdstream.fit_activity([labelled("a"), labelled("b")], tmp_path, window_s=6, publish=True)
    swapped = labelled("d").replace({"activity": {"go": "stop", "stop": "go"}})
    with pytest.raises(InputError, match="scores worse than activity-1"):
        herdstream.fit_activity([labelled("c"), swapped], tmp_path, publish=True)
    registry = Registry(Store(tmp_path))
    loss = held_out_loss(registry.load("activity-1"), registry.held_out("activity-2"))
    assert loss[:80].mean() < 0.1 and loss[80:].mean() > 0.9


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows[::10], "a sample every 1 s"),
        (lambda rows: rows[SECONDS % 20 < 2], "bursts of 1.9 s"),
        (lambda rows: rows.assign(**rows.filter(like="acc_") / 9.81), "--acc-unit"),
        (lambda rows: rows.drop(columns="acc_x"), "two axes"),
        (lambda rows: rows.rename(columns={"activity": "seen"}), "--column activity=NAME"),
    ],
)
def test_data_without_labelled_windows_say_what_is_missing(tmp_path, spoil, cause):
    with pytest.raises(InputError, match=cause):
        herdstream.fit_activity([spoil(labelled("a")), spoil(labelled("b"))], tmp_path)


@pytest.mark.parametrize(("bouts", "kappa"), [(4, 0.2), (400, 0.1), (4000, 0.05)])
def test_the_kappa_that_guessing_can_reach_goes_by_bouts(bouts, kappa):
    codes = np.arange(4000) * bouts // 4000 % 2
    windows = SimpleNamespace(time_us=np.arange(4000), animals=np.zeros(4000))
    assert _chance_kappa(windows, SimpleNamespace(codes=codes, classes="ab")) == pytest.approx(kappa)


def test_a_first_model_that_only_guesses_is_refused(tmp_path):
    swapped = labelled("b").replace({"activity": {"go": "stop", "stop": "go"}})
    with pytest.raises(InputError, match="no better than guessing"):
        herdstream.fit_activity([labelled("a"), swapped], tmp_path, publish=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "tree"}, "one of logistic, svm, forest"),
        ({"window_s": 10}, "multiple of 3 s"),
        ({"split": "hour"}, "one hour"),
        ({"search": True, "window_s": 3}, "three animals"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        herdstream.fit_activity([labelled("a"), labelled("b")], tmp_path, **options)


def test_simulated_rumination_is_found_and_reaches_the_hourly_shares(tmp_path):
    scenario = Scenario(
        animals=4, hours=1, seed=3, acceleration_hz=10, start=pd.Timestamp("2024-06-01T22:00Z")
    )
    samples = pd.read_parquet(write_simulation(scenario, tmp_path)[1])
    new = samples[samples["animal_id"] == samples["animal_id"][0]]
    fitted = herdstream.fit_activity(
        samples.drop(new.index), tmp_path / "data", publish=True, out=tmp_path / "out"
    )
    assert fitted["rumination"]["mean_balanced_accuracy"] > 0.9 and fitted["simulated"]
    assert {"report.html", "confusion.csv", "calibration.csv"} <= {
        each.name for each in (tmp_path / "out").iterdir()
    }
    herdstream.process(new.drop(columns="activity"), tmp_path / "data")
    truth = np.mean(new["activity"] == "ruminating")
    assert truth > 0.1
    assert herdstream.export("hourly", tmp_path / "data")["share_ruminating"][0] == pytest.approx(
        truth, abs=0.03
    )
