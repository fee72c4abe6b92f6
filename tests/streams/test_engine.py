import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdstream.models.units import END_US, HOUR_US, MINUTE_US, SECOND_US
from herdstream.records import arrays
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.engine.warm_up import warm_up
from support.tables import (
    START,
    START_US,
    assert_same,
    at,
    frames_of,
    observations_of,
    played,
    shaking,
    wandering,
)


def dirty_herd(seed, interval_s, rate_hz):
    """Fixes, bursts and measurements around the end of an hour, with losses, repeats and a jump."""
    random = np.random.default_rng(seed)
    span_s = 45 * max(interval_s, 20)
    seconds = np.arange(3600 - span_s // 2, 3600 + span_s // 2, interval_s)
    if interval_s >= 600 and seed % 2:
        seconds = (seconds[:, None] + np.arange(5)).ravel()
    fixes = wandering(
        4, seconds, seed, loss=0.1, jitter_s=random.choice([0, 0.02, 0.9]) * np.diff(seconds).min()
    )
    fixes.loc[len(fixes) // 2, "lat"] += 3
    fixes.loc[(fixes["animal_id"] == "a2") & (fixes.index > len(fixes) * random.random()), "lat"] += 3
    frames = [fixes, fixes.sample(5, random_state=seed)]
    for animal in ("a0", "a1", "no-gps"):
        seconds = 3540 + np.arange(0, 120, 1 / rate_hz)
        seconds += random.uniform(0, 0.2 / rate_hz, len(seconds))
        gaps = np.cumsum(random.random(len(seconds)) < 0.1 / rate_hz) % 3 == 2
        frames.append(shaking(animal, seconds[~gaps], random.choice([0.05, 2.0])))
    frames.append(
        pd.DataFrame({"time": at(np.arange(12) * 200.0), "variable": "grass", "value": random.random(12)})
    )
    return observations_of(*frames)


def between(observations, start_us, end_us):
    chosen = {
        kind: (arrays.times_us(t) >= start_us) & (arrays.times_us(t) < end_us)
        for kind, t in observations.items()
    }
    return {kind: table.filter(chosen[kind]) for kind, table in observations.items() if chosen[kind].any()}


@given(
    seed=st.integers(0, 1000),
    interval_s=st.sampled_from([1, 10, 60, 600, 4 * 3600]),
    rate_hz=st.sampled_from([10, 32, 100]),
    cuts=st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from(["fixes", "samples"]), st.integers(0, 2)), max_size=25
    ),
)
def test_batch_boundaries_ticks_and_restarts_change_nothing(seed, interval_s, rate_hz, cuts):
    observations = dirty_herd(seed, interval_s, rate_hz)
    whole = HerdEngine("herd")
    whole.observe(observations, played=True)
    expected = frames_of([whole.tick(END_US)])
    assert {"fixes", "activity", "herd", "hourly", "environment"} <= expected.keys()

    engine, outputs, sent_us = HerdEngine("herd"), [], 0
    times_us = {kind: arrays.times_us(table) for kind, table in observations.items()}
    for cut_us, then in sorted((int(np.quantile(times_us[kind], share)), then) for share, kind, then in cuts):
        engine.observe(between(observations, sent_us, cut_us), played=True)
        sent_us = cut_us
        if then >= 1:
            outputs.append(engine.tick(cut_us))
        if then != 1:
            engine = load_state(dump_state(engine), HerdEngine)
    engine.observe(between(observations, sent_us, END_US), played=True)
    outputs.append(engine.tick(END_US))

    found = frames_of(outputs)
    assert found.keys() == expected.keys()
    for name in expected:
        assert_same(found[name], expected[name], name)
    assert all(stale.is_empty for output in outputs for stale in output.stale)


def marching(seconds, lon=15.0):
    """Three animals abreast, 10 m apart, walking north at 1 m/s along the equator's metre scale."""
    rows = [
        (
            f"a{place}",
            second,
            (lon + (place - 1) * 10 / 111_319.49 + 180) % 360 - 180,
            (second + 1) / 110_574.28,
        )
        for second in seconds
        for place in range(3)
    ]
    frame = pd.DataFrame(rows, columns=["animal_id", "time", "lon", "lat"])
    return frame.assign(time=at(frame["time"]))


@pytest.mark.parametrize("lon", [15.0, 180.0])
def test_a_line_abreast_has_the_measures_worked_out_on_paper(lon):
    herd = played(marching(np.arange(181), lon))["herd"]
    assert herd["time"].tolist() == list(at([60, 120, 180]))
    expected = {
        "animals": 3,
        "speed_m_s": 1,
        "spread_m": 40 / 3,
        "polarisation": 1,
        "elongation": 1,
        "tilt": 1,
    }
    for name, value in (expected | {"directedness": 1}).items():
        assert herd[name].to_numpy() == pytest.approx(value, abs=1e-3), name


@pytest.mark.parametrize(
    ("interval_s", "offset_s"), [(600, 0), (600, 200), (4 * 3600, 2 * 3600), (5 * 3600, 30)]
)
def test_slow_collars_are_measured_at_each_fix(interval_s, offset_s):
    seconds = offset_s + np.arange(20) * interval_s
    herd = played(wandering(5, seconds))["herd"]
    assert herd["time"].tolist()[-18:] == list(at(seconds[-18:]))
    assert (herd["step_s"] == interval_s).all()
    assert (herd["animals"] == 5).all()


def test_an_animal_without_a_fix_sits_the_step_out():
    fixes = wandering(5, np.arange(30) * 600)
    results = played(fixes[(fixes["animal_id"] != "a2") | (fixes["time"] != at([6000])[0])])
    animals = results["herd"].set_index("time")["animals"]
    assert animals[animals != 5].to_dict() == {at([6000])[0]: 4}
    assert results["correlation"]["steps"].max() == len(animals) - 1


def test_each_doubtful_fix_is_flagged_with_its_reason_and_left_out():
    clean = wandering(3, np.arange(200)).assign(hdop=1.0)
    changes = {
        "zero_position": {"lon": 0.0, "lat": 0.0},
        "out_of_range": {"lat": 1653.7216},
        "missing_value": {"lat": np.nan},
        "hdop": {"hdop": 5.1, "lon": 15.001},
        "jump": {"lon": 16.0},
        "future": {"time": pd.Timestamp("2031-01-01T00:00:00Z")},
        "mixed_coordinates": {"lon": np.nan, "lat": np.nan, "x": 1.0, "y": 2.0},
    }
    base = clean.iloc[180].to_dict()
    rows = [
        base | {"time": at([60.1 + place / 10])[0]} | change for place, change in enumerate(changes.values())
    ]
    rows += [base, base | {"lon": base["lon"] + 1e-4}]
    engine = HerdEngine("herd")
    engine.observe(observations_of(clean, pd.DataFrame(rows), received_us=START_US + HOUR_US), played=True)
    results = frames_of([engine.tick(END_US)])
    assert sorted(results["fixes"].query("flag != ''")["flag"]) == sorted([*changes, "duplicate", "conflict"])
    assert_same(results["herd"], played(clean)["herd"])


def test_a_wrong_first_fix_does_not_condemn_the_rest():
    fixes = wandering(1, np.arange(50))
    fixes.loc[0, "lon"] += 1
    assert (played(fixes)["fixes"]["flag"][3:] == "").all()


def test_overlapping_bursts_count_each_instant_once():
    results = played(shaking("a", np.arange(64) / 32), shaking("a", 1 + np.arange(64) / 32))
    assert len(results["sample_flags"]) == 32
    assert results["activity"]["time"].tolist() == [START]


@pytest.mark.parametrize("scale", [1 / 9.81, 1000 / 9.81])
def test_acceleration_in_other_units_gets_no_class(scale):
    samples = shaking("a", np.arange(320) / 32)
    samples[["acc_x", "acc_y", "acc_z"]] *= scale
    results = played(samples)
    assert "activity" not in results
    assert set(results["sample_flags"]["flag"]) == {"implausible_units"}


def test_label_free_states_tell_rest_from_work_from_travel():
    seconds = np.arange(0, 120, 1 / 32)
    fixes = marching(np.arange(-30, 120))
    frames = [shaking("a0", seconds), shaking("still", seconds, 0.02), shaking("no-gps", seconds)]
    states = played(fixes, *frames)["activity"].groupby("animal_id")["activity"].unique().map(list).to_dict()
    assert states == {"a0": ["travelling"], "still": ["resting"], "no-gps": ["active"]}


def test_hourly_variables_equal_plain_means_over_the_windows():
    seconds = np.arange(0, 600, 1 / 32)
    amplitude = np.where(seconds < 150, 0.02, 1 + seconds / 300)
    engine = HerdEngine("herd")
    engine.observe(
        observations_of(shaking("a0", seconds, amplitude), wandering(3, np.arange(600))), played=True
    )
    output = engine.tick(END_US, with_features=True)
    results = frames_of([output])
    features = output.feature_table("features").to_pandas()
    grazing = features[results["activity"]["activity"] == "active"]
    neighbours = output.feature_table("gps_features").to_pandas().query("animal_id == 'a0'")
    hour = results["hourly"].iloc[0]
    assert 100 < len(grazing) < 200 == hour["windows"]
    assert hour["share_active"] == hour["grazing_share"] == pytest.approx(len(grazing) / 200)
    assert hour["vedba_m_s2"] == pytest.approx(features["vedba_m_s2"].mean(), rel=1e-5)
    assert hour["grazing_x_sd_mean"] == pytest.approx(grazing["x_sd"].mean(), rel=1e-5)
    assert hour["grazing_x_sd_sd"] == pytest.approx(grazing["x_sd"].std(), rel=1e-4)
    assert hour["neighbour_least_distance_m_sd"] == pytest.approx(
        neighbours["neighbour_least_distance_m"].std(), rel=1e-4
    )
    assert hour["path_fixes"] == 40


def run_live(fixes, delays_s, tick_s=5):
    """Deliver each fix after its delay. Returns the outputs and the engine."""
    arrivals_us = arrays.times_us(observations_of(fixes)["fixes"]) + (
        np.asarray(delays_s) * SECOND_US
    ).astype(int)
    table = observations_of(fixes)["fixes"].drop_columns("received_at")
    engine, outputs = HerdEngine("herd"), []
    for clock_us in range(arrivals_us.min(), arrivals_us.max() + 2 * HOUR_US, tick_s * SECOND_US):
        due = (arrivals_us <= clock_us) & (arrivals_us > clock_us - tick_s * SECOND_US)
        if due.any():
            engine.observe(arrays.stamp({"fixes": table.filter(due)}, clock_us), played=False)
        outputs.append(engine.tick(clock_us))
    return outputs, engine


@pytest.mark.parametrize("interval_s", [5, 600])
def test_fixes_that_all_arrive_10_to_20_minutes_late_give_herd_measures(interval_s):
    fixes = wandering(8, np.arange(0, max(5400, 40 * interval_s), interval_s))
    outputs, _ = run_live(fixes, np.random.default_rng(1).uniform(600, 1200, len(fixes)))
    found, expected = frames_of(outputs)["herd"], played(fixes)["herd"]
    # The allowance takes the first few marks to learn. Those are marked for recomputation.
    learnt_us = max(
        (stale.end_us for output in outputs[: len(outputs) // 2] for stale in output.stale), default=0
    )
    assert learnt_us < START_US + max(20 * MINUTE_US, 6 * interval_s * SECOND_US)
    assert_same(found.tail(30), expected.tail(30))


def test_a_shared_delay_costs_no_waiting():
    fixes = wandering(4, np.arange(300))
    outputs, engine = run_live(fixes, np.full(len(fixes), 900), tick_s=1)
    first = next(place for place, output in enumerate(outputs) if "herd" in output.tables())
    assert 60 <= first <= 63
    assert not any(output.stale for output in outputs)
    assert not engine.hours.open, "ticks alone close the hour"


def test_a_clock_that_runs_ahead_makes_nobody_late():
    fixes = wandering(4, np.arange(600))
    delays_s = np.select([fixes["animal_id"] == "a0", fixes["animal_id"] == "a1"], [-90, -3000], 0)
    outputs, _ = run_live(fixes, delays_s, tick_s=1)
    results = frames_of(outputs)
    assert set(results["fixes"].query("flag == 'future'")["animal_id"]) == {"a1"}
    assert_same(results["herd"], played(fixes[fixes["animal_id"] != "a1"])["herd"])
    assert not any(output.stale for output in outputs)


def test_a_burst_closes_during_silence_and_only_once():
    engine = HerdEngine("herd")
    engine.observe(observations_of(shaking("a", 1 + np.arange(40) / 10)), played=False)
    ticks = [engine.tick(START_US + second * SECOND_US) for second in range(5, 30)]
    assert frames_of(ticks)["activity"]["time"].tolist() == list(at([1]))


def test_a_collar_hours_behind_still_gets_its_activity():
    engine = HerdEngine("herd")
    for animal, start_s in (("prompt", 5 * 3600), ("behind", 0)):
        engine.observe(observations_of(shaking(animal, start_s + np.arange(320) / 32)), played=False)
        assert len(engine.tick(START_US + 5 * HOUR_US + MINUTE_US).tables()["activity"]) == 3


def test_state_stays_under_100_kb_a_collar_however_long_it_runs():
    from herdstream.offline.simulator import Scenario, simulate_chunks

    engine, sizes = HerdEngine("herd"), []
    for chunk in simulate_chunks(Scenario(animals=5, hours=6, acceleration_hz=10), 590):
        engine.observe(arrays.stamp(chunk.observations, END_US), played=True)
        engine.tick(chunk.end_us)
        sizes.append(len(dump_state(engine)) / 5)
    assert max(sizes) < 100_000
    assert max(sizes[-7:]) < 1.1 * max(sizes[7:14])


def test_a_stuck_sensor_gets_no_class_after_half_a_minute():
    seconds = np.arange(0, 120, 0.1)
    results = played(shaking("a", seconds, np.where((seconds > 29.5) & (seconds < 90.5), 0, 2)))
    assert results["sample_flags"]["time"].tolist() == list(at(np.arange(57, 90, 3)))
    assert set(results["sample_flags"]["flag"]) == {"stuck"}
    assert len(results["activity"]) == 40 - 11


def test_a_saturated_sensor_gets_no_class_but_a_violent_one_does():
    violent = shaking("violent", np.arange(320) / 32, 30, 2.3)
    results = played(violent, violent.assign(animal_id="clipped", acc_x=violent["acc_x"].clip(-19.6, 19.59)))
    assert results["sample_flags"][["animal_id", "flag"]].values.tolist() == [["clipped", "saturated"]] * 3
    assert set(results["activity"]["animal_id"]) == {"violent"}


def test_steps_stay_right_when_a_herd_spans_a_continent():
    geod = pyproj.Geod(ellps="WGS84")
    seconds = np.arange(0, 3600, 60)
    tracks = []
    for name, lon, lat in (("cape", 18.4, -33.9), ("cairo", 31.2, 30.0), ("dakar", -17.4, 14.7)):
        lons, lats, _ = geod.fwd([lon] * 60, [lat] * 60, [0] * 60, seconds * 2.0)
        tracks.append(pd.DataFrame({"animal_id": name, "time": at(seconds), "lon": lons, "lat": lats}))
    results = played(*tracks)
    assert results["hourly"]["speed_mean_m_s"].to_numpy() == pytest.approx(2, rel=1e-4)
    assert results["herd"]["speed_m_s"].to_numpy() == pytest.approx(2, rel=1e-4)
    apart_m = geod.inv([18.4, 31.2, -17.4], [-33.9, 30, 14.7], [31.2, -17.4, 18.4], [30, 14.7, -33.9])[2]
    assert results["herd"]["spread_m"][0] == pytest.approx(np.mean(apart_m), rel=0.02)


@pytest.mark.parametrize("interval_s", [1, 60, 600])
def test_no_speed_or_step_crosses_a_move_by_lorry(interval_s):
    seconds = np.arange(0, 80 * max(interval_s, 45), interval_s)
    fixes = wandering(4, seconds)
    fixes.loc[(fixes["animal_id"] == "a0") & (fixes["time"] > at([seconds[-1] * 0.6])[0]), "lat"] += 2
    results = played(fixes)
    assert (results["fixes"]["flag"] == "jump").sum() == 2
    assert results["hourly"]["speed_max_m_s"].max() < 2
    assert results["herd"]["speed_m_s"].max() < 1
    assert results["correlation"]["sigma_m2_s"].max() < 2


@pytest.mark.parametrize("burst_s", [[10, 11, 12, 13, 14], [0, 20], range(60)])
def test_collars_that_fix_in_bursts_are_measured_at_each_burst(burst_s):
    results = played(wandering(4, (np.arange(0, 30 * 3600, 3600)[:, None] + list(burst_s)).ravel()))
    hourly = results["herd"].query("step_s == 3600")
    assert len(hourly) >= 28
    assert hourly["speed_m_s"].notna().all()
    assert results["correlation"]["step_s"].iloc[-1] >= 3600


def test_a_slow_live_herd_is_measured_once_all_its_collars_are_heard():
    engine = HerdEngine("herd")
    engine.observe(observations_of(wandering(4, np.arange(0, 12 * 3600, 3600))), played=False)
    outputs = [engine.tick(START_US + 11 * HOUR_US + minutes * MINUTE_US) for minutes in (1, 5)]
    assert frames_of(outputs)["herd"]["time"].max() == at([11 * 3600])[0]


def test_fixes_that_follow_their_windows_are_marked_for_recomputation():
    engine = HerdEngine("herd")
    engine.observe(observations_of(shaking("a0", np.arange(3200) / 32)), played=False)
    assert not engine.tick(START_US + 101 * SECOND_US).stale
    engine.observe(observations_of(marching(np.arange(100))), played=False)
    assert engine.tick(START_US + 108 * SECOND_US).stale[0].start_us == START_US


def test_two_accelerometers_on_one_animal_are_not_mixed():
    seconds = np.arange(600) / 10
    collar = shaking("a", seconds, 0.02).assign(device_id="collar")
    ear = shaking("a", np.arange(1200) / 10 + 0.05, 0.02).assign(device_id="ear", acc_y=9.8, acc_z=0.5)
    results = played(collar, ear)
    assert set(results["activity"]["activity"]) == {"resting"}
    assert len(results["activity"]) == 39
    assert set(results["sample_flags"]["flag"]) == {"second_sensor"}


def test_a_sensor_can_give_way_to_one_with_two_axes():
    results = played(
        shaking("a", np.arange(300) / 10).drop(columns="acc_z"), shaking("a", 600 + np.arange(300) / 10)
    )
    assert len(results["activity"]) == 20


def test_warming_up_reaches_every_stage():
    assert warm_up().tables().keys() >= {"fixes", "activity", "herd", "correlation", "hourly"}
