import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import herdstream
from herdstream.records import arrays, messages
from herdstream.records.errors import InputError
from herdstream.records.messages import Frame, Tick
from herdstream.records.storage.store import Store, Superseded
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.history.backlog import Backlog
from herdstream.streams.history.reviser import catch_up
from herdstream.streams.log.commit_schedule import CommitSchedule
from herdstream.streams.progress import no_progress
from support.partitions import consume, frames, live_log
from support.tables import START, START_US, assert_same_results, observations_of, shaking, wandering


def test_crashes_between_commits_lose_and_repeat_nothing(tmp_path):
    log = live_log()
    consume(tmp_path / "calm", log)
    for stop, commit in ((4, True), (30, False), (50, True), (100, False), (len(log), True)):
        consume(tmp_path / "crashing", log[:stop], commit)
    assert len(herdstream.export("activity", tmp_path / "calm")) == 66
    assert_same_results(tmp_path / "crashing", tmp_path / "calm")
    assert len(list((tmp_path / "crashing" / "checkpoints").iterdir())) == 2


def test_a_stalled_owner_cannot_write_after_its_successor_has_started(tmp_path):
    log = live_log()
    stalled = consume(tmp_path, log[:30], commit=False)
    successor = consume(tmp_path, log, commit=False)
    with pytest.raises(Superseded):
        stalled.commit().result()
    successor.commit().result()
    assert len(herdstream.export("fixes", tmp_path)) == 600


def test_an_engine_that_fails_loses_no_input_and_holds_up_no_other_herd(tmp_path, monkeypatch):
    working = HerdEngine.tick
    monkeypatch.setattr(
        HerdEngine,
        "tick",
        lambda self, *rest, **named: 1 / 0 if self.herd_id == "bad" else working(self, *rest, **named),
    )
    fixes = wandering(2, np.arange(10))
    consume(tmp_path, [*frames(fixes, herd_id="bad"), *frames(fixes, herd_id="good"), live_log()[-1]])
    assert set(herdstream.export("fixes", tmp_path)["herd_id"]) == {"good"}
    assert "ZeroDivisionError" in herdstream.export("dead_letters", tmp_path)["reason"].item()
    monkeypatch.undo()
    herdstream.recompute(tmp_path)
    assert len(herdstream.export("fixes", tmp_path, herd="bad")) == 20


def test_large_batches_are_split_into_frames_under_the_limit():
    samples = shaking("a", np.arange(150_000) / 32)
    packed = frames(samples)
    assert len(packed) > 2
    assert max(map(len, packed)) <= messages.MAX_FRAME_BYTES
    joined = arrays.join([messages.unpack(messages.decode(data))["samples"] for data in packed])
    assert joined.equals(observations_of(samples)["samples"].drop_columns("received_at"))


def test_a_frame_whose_indices_point_outside_its_names_is_refused():
    table = observations_of(wandering(2, np.arange(2)))["fixes"].drop_columns(["herd_id", "received_at"])
    table = table.set_column(0, "animal_id", arrays.texts(np.array([0, 1, 2, 99]), ["a", "b"]))
    frame = Frame(herd_id="herd", received_us=0, tables={"fixes": memoryview(arrays.table_to_bytes(table))})
    with pytest.raises(InputError, match="out of bounds"):
        messages.unpack(frame)
    with pytest.raises(InputError, match="must have the columns"):
        messages.unpack(
            msgspec.structs.replace(frame, tables={"fixes": arrays.table_to_bytes(pa.table({"a": [1]}))})
        )


GOOD_FRAME = frames(wandering(3, np.arange(4)))[0]


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(GOOD_FRAME) - 1), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_frame_is_refused_or_runs_through_the_engine(damage):
    data = bytearray(GOOD_FRAME)
    for place, byte in damage:
        data[place] = byte
    try:
        frame = messages.decode(bytes(data))
        observations = messages.unpack(frame)
    except InputError:
        return
    engine = HerdEngine(frame.herd_id)
    engine.observe(arrays.stamp(observations, START_US + 10**9), played=False)
    assert len(engine.tick(START_US + 10**9).tables().get("fixes", ())) == len(observations.get("fixes", ()))


def test_a_pause_is_stored_at_once_but_a_trickle_about_once_a_minute():
    schedule, held, commits_s = CommitSchedule(0), 0, []
    for now_s in np.arange(0, 3600, 0.5):
        held += now_s % 5 == 0
        if schedule.is_due(now_s, held):
            schedule.committed(now_s)
            held = 0
            commits_s.append(now_s)
    assert commits_s[0] == 1
    assert 60 <= len(commits_s) <= 75


def test_a_live_fix_1024_weeks_old_is_doubted_and_an_old_file_is_not(tmp_path):
    fix = pd.DataFrame({"animal_id": ["a"], "time": ["2006-09-24T08:00:00Z"], "lon": 15.0, "lat": -22.0})
    received_us = pd.Timestamp("2026-05-10T08:00:05Z").value // 1000
    consume(tmp_path / "live", [*frames(fix, received_us), messages.encode(Tick(clock_us=received_us))])
    herdstream.recompute(tmp_path / "live")
    assert herdstream.export("fixes", tmp_path / "live")["flag"].tolist() == ["week_rollover"]
    herdstream.process(fix.assign(time=pd.Timestamp.now("UTC") - pd.Timedelta(days=7168)), tmp_path / "file")
    assert herdstream.export("fixes", tmp_path / "file")["flag"].tolist() == [""]


def test_after_a_weeks_backlog_past_and_later_results_equal_an_in_order_run(tmp_path):
    seconds = np.arange(0, 12 * 86_400, 600)
    frame = pd.concat(
        [wandering(4, seconds), shaking("a0", (seconds[::6, None] + np.arange(60) / 10).ravel())]
    )
    frame = frame.sort_values("time", kind="stable", ignore_index=True)
    hour = (frame["time"] - START).dt.total_seconds() // 3600
    away = (frame["animal_id"] == "a0") & hour.between(24, 8 * 24)
    arrival = hour.mask(away, 8 * 24)
    partition, backlog = consume(tmp_path / "live", []), Backlog(Store(tmp_path / "live"))
    for number, rows in frame.groupby(arrival):
        clock_us = START_US + int(number + 1) * 3600 * 10**6
        for message in (*frames(rows, clock_us), messages.encode(Tick(clock_us=clock_us))):
            partition.handle(partition.offset, message)
        if number % 12 == 0:
            partition.commit().result()
            catch_up(Store(tmp_path / "live"), backlog, no_progress)
    partition.handle(partition.offset, messages.encode(Tick(clock_us=clock_us + 10**11)))
    partition.commit().result()
    catch_up(Store(tmp_path / "live"), backlog, no_progress)
    assert not backlog.refresh()
    herdstream.process(frame, tmp_path / "in-order")
    assert_same_results(tmp_path / "live", tmp_path / "in-order")


def test_the_watermarks_age_shows_how_late_a_herds_data_are(tmp_path):
    clock_us = START_US + 909 * 10**6
    log = [*frames(wandering(2, np.arange(10)), clock_us), messages.encode(Tick(clock_us=clock_us))]
    assert consume(tmp_path, log).status().watermark_age_s == 900 + 2


def test_herds_take_turns_at_their_minutes_and_get_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("herdstream.streams.log.partition.FULL_WORK_ANIMALS", 1)
    partition, measured_at_s = consume(tmp_path, [], commit=False), {}
    for second in range(190):
        clock_us, fixes = START_US + (second + 1) * 10**6, wandering(3, [second], second)
        log = [
            *(frames(fixes, clock_us, name)[0] for name in "abc"),
            messages.encode(Tick(clock_us=clock_us)),
        ]
        for message in log:
            partition.handle(partition.offset, message)
        for name, engine in partition.state.engines.items():
            if engine.marks.last_mark_us == START_US + 120 * 10**6:
                measured_at_s.setdefault(name, second)
    assert [measured_at_s[name] - measured_at_s["a"] for name in "abc"] == [0, 10, 20]
    partition.commit().result()
    a, c = (herdstream.export("herd", tmp_path, herd=name).drop(columns="herd_id") for name in "ac")
    assert len(c) >= 2
    pd.testing.assert_frame_equal(a[: len(c)], c)


@pytest.mark.parametrize(("seconds", "tick_age_s", "windows"), [(3, 0.4, 40), (2, 0.4, 0), (3, 60, 0)])
def test_a_whole_herds_windows_do_not_wait_for_a_tick(tmp_path, seconds, tick_age_s, windows):
    arrival_us = START_US + 3 * 10**6
    samples = pd.concat(shaking(f"a{each}", np.arange(0, seconds, 1 / 32)) for each in range(40))
    tick = messages.encode(Tick(clock_us=arrival_us - int(tick_age_s * 10**6)))
    partition = consume(tmp_path, [tick, *frames(samples, arrival_us)], commit=False)
    assert partition.status().counts.get("results", {}).get("activity", 0) == windows
