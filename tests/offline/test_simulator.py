import json
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyproj
import pytest

from herdstream.offline.simulator import Scenario, simulate_chunks, true_indices, write_simulation
from herdstream.offline.simulator.gps import FARM_PROJECTION
from herdstream.records.errors import InputError
from herdstream.records.observations import SCHEMAS, SIMULATED_PREFIX

AXES = ["acc_x", "acc_y", "acc_z"]


def simulate(scenario, chunk_s=86_400):
    parts = defaultdict(list)
    for chunk in simulate_chunks(scenario, chunk_s):
        for name, table in (chunk.observations | chunk.truth).items():
            parts[name].append(table)
    frames = {name: pa.concat_tables(tables).to_pandas() for name, tables in parts.items()}
    fixes = frames["fixes"]
    fixes["x"], fixes["y"] = pyproj.Proj(FARM_PROJECTION)(fixes.lon, fixes.lat)
    return frames


def track(frames, animals):
    return frames["fixes"][["x", "y"]].to_numpy().reshape(-1, animals, 2)


def true_activity(frames, rows):
    rows, bouts = rows[["animal_id", "time"]], frames["bouts"].sort_values("start")
    return pd.merge_asof(rows, bouts, left_on="time", right_on="start", by="animal_id").activity


@pytest.fixture(scope="module")
def month():
    scenario = Scenario(
        animals=10, hours=24 * 28, fix_interval_s=60, gps_error_m=0, acceleration_hz=8, burst_interval_s=600
    )
    frames = simulate(scenario)
    frames["fixes"]["activity"] = true_activity(frames, frames["fixes"])
    return frames


@pytest.fixture(scope="module")
def bursts(month):
    keys = [month["samples"].time.dt.floor("600s"), "animal_id", "activity"]
    grouped = month["samples"].groupby(keys, observed=True)[AXES]
    whole = grouped.size() == 48
    return grouped.mean().assign(shake=np.sqrt(grouped.var().sum(axis=1)))[whole].reset_index()


@pytest.mark.parametrize(
    "settings",
    [
        {"acceleration_hz": 3, "fix_loss": 0.1},
        {"drift": 0.1, "correlation": 0.3, "burst_interval_s": 70, "fix_interval_s": 11},
        {"fix_interval_s": 500, "synchronised_fixes": False, "acceleration_hz": 0},
    ],
)
def test_data_do_not_depend_on_the_chunk_length(settings):
    scenario = Scenario(animals=5, herds=2, hours=2.1, measurement_interval_s=1000, **settings)
    whole, cut = simulate(scenario), simulate(scenario, 17)
    assert whole.keys() == cut.keys()
    for name in whole:
        pd.testing.assert_frame_equal(whole[name], cut[name], check_exact=True)


def test_chunks_come_lazily_in_the_observation_schemas():
    scenario = Scenario(animals=7, herds=3, hours=100_000)
    for number, chunk in enumerate(islice(simulate_chunks(scenario, 10), 3), 1):
        assert chunk.end_us == (scenario.start_s + 10 * number) * 1_000_000
        for kind, table in chunk.observations.items():
            table.validate(full=True)
            assert table.schema == SCHEMAS[kind]
            time_us = table["time"].cast(pa.int64()).to_numpy()
            assert chunk.end_us - 10_000_000 == time_us.min() <= time_us.max() < chunk.end_us
    assert {kind: len(table) for kind, table in chunk.observations.items()} == {"fixes": 70, "samples": 2240}
    ids = chunk.observations["fixes"].to_pandas()[["herd_id", "animal_id"]].drop_duplicates()
    assert ids.animal_id.is_unique
    assert sorted(ids.herd_id.value_counts()) == [2, 2, 3]
    assert all(name.startswith(SIMULATED_PREFIX) for name in ids.to_numpy().ravel())


def test_the_seed_changes_the_herd_and_the_collars_do_not():
    scenario = Scenario(animals=4, acceleration_hz=0, gps_error_m=0)
    first = track(simulate(scenario), 4)
    slower = replace(scenario, fix_interval_s=30, acceleration_hz=1)
    np.testing.assert_array_equal(track(simulate(slower), 4), first[::30])
    assert abs(track(simulate(replace(scenario, seed=1)), 4) - first).mean() > 1


def test_gps_error_loss_and_timing_are_as_asked():
    exact = Scenario(hours=24, fix_interval_s=60, acceleration_hz=0, gps_error_m=0)
    error = track(simulate(replace(exact, gps_error_m=4)), 20) - track(simulate(exact), 20)
    assert error.std() == pytest.approx(4, rel=0.03)
    assert np.mean(error[1:] * error[:-1]) / error.var() == pytest.approx(np.exp(-60 / 300), abs=0.02)

    fixes = simulate(replace(exact, fix_loss=0.1, synchronised_fixes=False))["fixes"]
    assert len(fixes) == pytest.approx(0.9 * 20 * 24 * 60, rel=0.01)
    assert fixes.time.dt.second.nunique() > 10
    assert (fixes.time.dt.second.groupby(fixes.animal_id).nunique() == 1).all()


@pytest.mark.parametrize(
    ("drift", "correlation", "expected"),
    [
        (0.1, 0.4, ("CC", 1 / 6, 1 / 3, 1 / 2)),
        (0.1, None, ("CU", 1 / 6, 0, 1 / 6)),
        (None, 0.4, ("UC", 0, 0.4, 0.4)),
        (0.0, 0.0, ("UU", 0, 0, 0)),
    ],
)
def test_sample_moments_recover_the_true_indices(drift, correlation, expected):
    scenario = Scenario(12, 48, herds=2, fix_interval_s=20, acceleration_hz=0, gps_error_m=0)
    frames = simulate(replace(scenario, drift=drift, correlation=correlation))
    assert tuple(frames["correlation"].set_index("step_s").loc[20]) == pytest.approx(expected)

    steps = np.diff(track(frames, 12), axis=0)
    products = np.einsum("kia,kja->ij", steps, steps) / np.sum(steps**2) * 12
    drift_share = np.sum(steps.mean(axis=(0, 1)) ** 2) / np.mean(np.sum(steps**2, axis=2))
    assert drift_share == pytest.approx(expected[1], abs=0.015)
    assert products[np.triu_indices(6, 1)].mean() == pytest.approx(expected[3], abs=0.015)
    # Two herds share the drift and nothing else.
    assert products[:6, 6:].mean() == pytest.approx(expected[1], abs=0.015)


def test_a_grazing_herd_claims_no_true_indices(month):
    assert "correlation" not in month
    with pytest.raises(InputError, match="only when drift or correlation"):
        true_indices(Scenario(), 60)


def test_bouts_cover_the_time_and_agree_with_the_labels(month):
    for _, bouts in month["bouts"].groupby("animal_id"):
        assert bouts.start.iloc[1:].tolist() == bouts.end.iloc[:-1].tolist()
        assert bouts.end.iloc[-1] - bouts.start.iloc[0] == pd.Timedelta(days=28)
    samples = month["samples"].iloc[::7]
    assert true_activity(month, samples).tolist() == samples.activity.tolist()


def test_activity_has_a_daily_rhythm_and_is_partly_synchronised(month):
    fixes = month["fixes"]
    assert fixes.activity.value_counts(normalize=True).to_dict() == pytest.approx(
        {"grazing": 0.37, "walking": 0.05, "resting": 0.29, "ruminating": 0.29}, abs=0.045
    )
    by_hour = (fixes.activity == "grazing").groupby(fixes.time.dt.hour).mean()
    assert min(by_hour[6], by_hour[18]) > 3 * by_hour[1]
    activity = fixes.activity.cat.codes.to_numpy().reshape(-1, 10)
    assert 0.5 < np.mean(activity[:, 0] == activity[:, 1]) < 0.8


def test_the_herd_stays_together_as_it_moves_from_paddock_to_paddock(month):
    xy = track(month, 10)
    assert np.linalg.norm(xy - xy.mean(axis=1, keepdims=True), axis=2).max() < 70
    assert np.ptp(xy.mean(axis=1)[:, 0]) > 250

    pasture = month["pasture"]
    stays = pasture.groupby("paddock", observed=True).biomass_kg_ha
    assert len(stays) >= 4
    assert (stays.first() > 2500).all()
    assert stays.last().iloc[:-1].between(1500, 1550).all()


def test_signals_have_gravity_the_strength_of_real_cows_and_their_own_orientation(bursts):
    assert bursts.groupby("activity").shake.median().to_dict() == pytest.approx(
        {"grazing": 3.1, "walking": 1.9, "resting": 0.11, "ruminating": 0.55}, rel=0.2
    )
    gravity = bursts[bursts.activity == "resting"].groupby("animal_id")[AXES].mean()
    np.testing.assert_allclose(np.linalg.norm(gravity, axis=1), 9.81, atol=0.02)
    assert (gravity.std() > 3).all()


def test_short_grass_brings_more_faster_and_weaker_grazing(month, bursts):
    fixes = month["fixes"]
    grazing = fixes.activity == "grazing"
    step_m = np.hypot(*(fixes.groupby("animal_id")[axis].diff() for axis in "xy"))
    bites = bursts[bursts.activity == "grazing"]
    daily = pd.DataFrame(
        {
            "share": grazing.groupby(fixes.time.dt.date).mean(),
            "step": step_m[grazing].groupby(fixes.time.dt.date).median(),
            "vigour": bites.shake.groupby(bites.time.dt.date).mean(),
        }
    ).iloc[1:-1]
    response = daily.corrwith(month["pasture"].biomass_kg_ha.groupby(month["pasture"].time.dt.date).mean())
    assert (response * [-1, -1, 1]).between(0.25, 0.95).all()


def test_measured_biomass_is_the_truth_with_error_and_wind_is_unrelated(month):
    measured = month["measurements"].pivot(index="time", columns="variable", values="value")
    truth = month["pasture"].set_index("time").biomass_kg_ha[measured.index]
    assert len(measured) == 28 * 4
    assert (measured.biomass_kg_ha - truth).std() == pytest.approx(150, rel=0.2)
    assert abs(measured.wind_m_s.corr(truth)) < 0.25


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_files_hold_the_simulation(tmp_path, format):
    scenario, progress = Scenario(animals=3, hours=0.05, drift=0.1), []
    paths = write_simulation(scenario, tmp_path, format, progress.append)

    assert [path.stem for path in paths] == ["fixes", "acceleration", "measurements"]
    assert set(paths) == set(tmp_path.glob(f"*.{format}"))
    assert {path.stem for path in tmp_path.glob("truth/*")} == {"bouts", "pasture", "correlation", "scenario"}
    assert json.loads((tmp_path / "truth" / "scenario.json").read_text())["drift"] == 0.1
    assert progress[-1] == 1
    fixes, samples, _ = map(getattr(pd, f"read_{format}"), paths)
    expected = simulate(scenario)
    assert list(fixes) == ["herd_id", "animal_id", "time", "lon", "lat"]
    np.testing.assert_allclose(fixes.lat, expected["fixes"].lat, rtol=1e-13)
    np.testing.assert_allclose(samples[AXES], expected["samples"][AXES], rtol=1e-6)
    assert (pd.to_datetime(samples.time) == expected["samples"].time).all()


def test_writing_replaces_a_simulation_and_spares_other_files(tmp_path):
    scenario = Scenario(animals=2, hours=0.01)
    write_simulation(scenario, tmp_path / "again", "csv")
    write_simulation(replace(scenario, acceleration_hz=0), tmp_path / "again", "csv")
    assert not (tmp_path / "again" / "acceleration.csv").exists()

    (tmp_path / "fixes.csv").write_text("real")
    with pytest.raises(InputError, match="not from a simulation"):
        write_simulation(scenario, tmp_path, "csv")
    assert (tmp_path / "fixes.csv").read_text() == "real"
    with pytest.raises(InputError, match="cannot write"):
        write_simulation(scenario, tmp_path / "fixes.csv", "csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"animals": 0}, "animals must be a whole number from 1"),
        ({"fix_interval_s": 0.5}, "fix_interval_s must be a whole number"),
        ({"hours": float("nan")}, "hours must be a number"),
        ({"hours": 0}, "at least a second"),
        ({"herds": 21}, "20 animals cannot make 21 herds"),
        ({"correlation": 1.5}, "correlation must be a number from 0 to 1, not 1.5"),
        ({"burst_interval_s": 3}, "at least burst_s"),
        ({"start": datetime(2024, 1, 1)}, "with a time zone"),
        ({"drift": 5, "hours": 1000}, "carries the herd"),
    ],
)
def test_impossible_scenarios_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Scenario(**settings)
