"""Results that are recomputed from the archive equal those of one pass over everything."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.records.storage.store import Store
from support.tables import START, assert_same, assert_same_results, at, shaking, wandering


def collars(interval_s, marks):
    seconds = np.arange(0, marks * max(interval_s, 60), interval_s)
    fixes = wandering(4, seconds, loss=0.05, jitter_s=0.01 * interval_s)
    middle_s = seconds[len(seconds) // 2] // 3600 * 3600
    return pd.concat([fixes, shaking("a1", middle_s + np.arange(-200, 200, 0.1))]), middle_s


@pytest.mark.parametrize(("interval_s", "marks"), [(15, 2000), (600, 1300), (4 * 3600, 1200)])
def test_an_hour_that_comes_last_changes_nothing(interval_s, marks, tmp_path):
    frame, middle_s = collars(interval_s, marks)
    start, end = at([middle_s - 100, middle_s + max(3600, 3 * interval_s)])
    missed = frame["time"].between(start, end) & (frame["animal_id"] != "a0")
    herdstream.process(frame, tmp_path / "whole")
    herdstream.process(frame[~missed], tmp_path / "parts")
    herdstream.process(frame[missed], tmp_path / "parts")
    assert_same_results(tmp_path / "parts", tmp_path / "whole")
    store = Store(tmp_path / "parts")
    span = store.commit_at(store.head()).revision.span
    assert frame["time"].min().value // 1000 < span.start_us < span.end_us < frame["time"].max().value // 1000


def test_recomputing_a_span_gives_the_same_rows(tmp_path):
    frame, middle_s = collars(15, 1200)
    for name in ("once", "twice"):
        herdstream.process(frame, tmp_path / name)
    start = START + timedelta(seconds=int(middle_s))
    counts = herdstream.recompute(tmp_path / "twice", start=start, end=start + timedelta(hours=1))
    assert counts.set_index("name")["rows"]["herd"] == 60
    assert_same_results(tmp_path / "twice", tmp_path / "once")


def test_files_in_any_order_and_small_slices_change_nothing(tmp_path, monkeypatch):
    frame, _ = collars(15, 200)
    herdstream.process(frame, tmp_path / "whole")
    monkeypatch.setattr("herdstream.records.storage.merging.SLICE_ROWS", 500)
    monkeypatch.setattr("herdstream.records.storage.draft.GROUP_ROWS", 300)
    monkeypatch.setattr("herdstream.records.storage.draft.SPILL_VALUES", 1)
    shuffled = frame.sample(frac=1, random_state=0)
    herdstream.process([shuffled[start::3] for start in range(3)], tmp_path / "shuffled")
    assert_same_results(tmp_path / "shuffled", tmp_path / "whole")


def test_the_same_file_twice_changes_nothing_and_other_settings_are_refused(tmp_path):
    path = tmp_path / "fixes.csv"
    fixes = wandering(3, np.arange(300))
    fixes.assign(time=fixes["time"].dt.tz_localize(None)).to_csv(path, index=False)
    herdstream.process(path, tmp_path / "once")
    herdstream.process([path, path], tmp_path / "twice")
    herdstream.process(path, tmp_path / "twice")
    with pytest.raises(herdstream.InputError, match="would count twice"):
        herdstream.process(path, tmp_path / "twice", timezone="Africa/Nairobi")
    assert_same_results(tmp_path / "twice", tmp_path / "once")


def measurements(hours, value):
    return pd.DataFrame({"time": at(np.asarray(hours) * 3600 + 60), "variable": "grass", "value": value})


def test_measurements_give_estimates_in_either_order_and_estimates_are_never_revised(tmp_path):
    fixes = wandering(3, np.arange(0, 30 * 3600, 600))
    measured = measurements(np.arange(20), np.arange(20.0) % 3)
    herdstream.process([fixes, measured], tmp_path / "together")
    herdstream.process(fixes, tmp_path / "apart")
    herdstream.process(measured[:3], tmp_path / "apart")
    too_few = herdstream.export("environment", tmp_path / "apart")
    assert too_few["estimate"].isna().all()
    assert too_few["note"].iloc[-1].startswith("3 of the")
    herdstream.process(measured[3:], tmp_path / "apart")
    first = herdstream.export("environment", tmp_path / "apart")
    assert_same(first, herdstream.export("environment", tmp_path / "together"))
    assert first["measurements"].tolist() == [min(hour, 20) for hour in range(30)], "no hour has seen its own"

    herdstream.process(measurements([21, 22], 1000.0), tmp_path / "apart")
    assert_same(herdstream.export("environment", tmp_path / "apart"), first)


def test_working_a_few_hours_at_a_time_changes_nothing(tmp_path, monkeypatch):
    frame, _ = collars(600, 200)
    herdstream.process(frame, tmp_path / "whole")
    monkeypatch.setattr("herdstream.streams.engine.herd.OPEN_ANIMAL_HOURS", 200)
    herdstream.process(frame, tmp_path / "cut")
    assert_same_results(tmp_path / "cut", tmp_path / "whole")


def test_one_fast_collar_does_not_shorten_a_slow_herds_look_back(tmp_path):
    slow = wandering(5, np.arange(0, 4 * 86_400, 3600))
    fixes = pd.concat([slow, wandering(1, np.arange(0, 4 * 86_400, 60)).assign(animal_id="fast")])
    early = fixes["time"] < at([2 * 86_400])[0]
    herdstream.process(fixes, tmp_path / "whole")
    for part in (fixes[early], fixes[~early]):
        herdstream.process(part, tmp_path / "parts")
    assert_same_results(tmp_path / "parts", tmp_path / "whole")


def test_a_reading_that_comes_twice_counts_once(tmp_path):
    readings = wandering(1, np.arange(4)).assign(grazing_min=[40, 40, np.nan, 5], note=["a", "b", "c", None])
    herdstream.process([readings, readings[1:], readings[:1].assign(note="another")], tmp_path)
    assert herdstream.export("readings", tmp_path)["note"].fillna("").tolist() == [
        "a",
        "another",
        "b",
        "c",
        "",
    ]


def test_an_hours_replicates_are_one_measurement_their_mean(tmp_path):
    quadrats = measurements(np.repeat(np.arange(12), 4), np.tile([1.0, 1, 1, 5], 12))
    herdstream.process([wandering(3, np.arange(0, 14 * 3600, 600)), quadrats], tmp_path)
    last = herdstream.export("environment", tmp_path).iloc[-1]
    assert (last["measurements"], last["estimate"]) == (12, pytest.approx(2))


def test_each_commit_is_read_a_few_times_however_many_herds_there_are(tmp_path, monkeypatch):
    reads, commit_at = [], Store.commit_at
    monkeypatch.setattr(Store, "commit_at", lambda store, at: reads.append(at) or commit_at(store, at))
    fixes = wandering(20, np.arange(3))
    herdstream.process(fixes.assign(herd_id=fixes["animal_id"]), tmp_path)
    assert 20 < len(reads) < 60


def test_process_says_why_data_give_no_results(tmp_path, caplog):
    caplog.set_level("INFO")
    herdstream.process(
        [shaking("a", np.arange(100)).assign(species="cattle"), measurements([0], 1.0)], tmp_path
    )
    assert "acceleration of herd 'cattle' gives no activity" in caplog.text
    assert "Herd 'herd' has measurements and no collars" in caplog.text


@pytest.mark.parametrize(
    "right",
    [{"acc_unit": "g"}, {"timezone": "Africa/Nairobi"}, {"herd": "north"}, {"crs": "EPSG:32633"}],
    ids=lambda options: next(iter(options)),
)
def test_a_wrong_option_is_corrected_with_replace(right, tmp_path):
    frame = shaking("a", np.arange(600) / 10).assign(x=5e5, y=5e6)
    frame.assign(time=frame["time"].dt.tz_localize(None), acc_z=1.0).to_csv(tmp_path / "a.csv", index=False)
    other = wandering(2, np.arange(100)).assign(herd_id="other")
    herdstream.process([tmp_path / "a.csv", other], tmp_path / "corrected")
    with pytest.raises(herdstream.InputError, match="--replace"):
        herdstream.process(tmp_path / "a.csv", tmp_path / "corrected", **right)
    herdstream.process(tmp_path / "a.csv", tmp_path / "corrected", replace=True, **right)
    herdstream.compact(tmp_path / "corrected")
    herdstream.recompute(tmp_path / "corrected")
    herdstream.process([tmp_path / "a.csv", other], tmp_path / "right", **right)
    assert_same_results(tmp_path / "corrected", tmp_path / "right")
