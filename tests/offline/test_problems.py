"""The simulated settings are checked from their observations and maps alone, as a rule would see them."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyproj
import pytest
import shapely
from typer.testing import CliRunner

import herdstream
from herdstream.cli.main import app
from herdstream.offline.problems import PROBLEMS, Placed, Simulation, Trial
from herdstream.records.errors import InputError
from herdstream.records.site.settings import load_site
from support import ROOT

HOUR = timedelta(hours=1)
SETTINGS = ("dairy", "reserve")
QUIET = Trial("dairy", 6, days=2, problems="none")


def observed(simulation, step_s=86_400):
    parts = {}
    for _, observations in simulation.deliveries(step_s):
        for kind, table in observations.items():
            parts.setdefault(kind, []).append(table)
    frames = {kind: pa.concat_tables(tables).to_pandas() for kind, tables in parts.items()}
    fixes = frames["fixes"]
    fixes["x"], fixes["y"] = pyproj.Proj(simulation.world.projection)(fixes.lon.values, fixes.lat.values)
    return frames


@cache
def trial(setting, problems="all"):
    simulation = Simulation(Trial(setting, 40, seed=7, problems=problems))
    return simulation, observed(simulation)


def case_of(setting, problem, kind="fixes"):
    """The truth's row, its subject's rows during it, and the same subject's rows in a trial with no problems."""
    simulation, frames = trial(setting)
    (case,) = simulation.truth[simulation.truth.problem == problem].itertuples()
    column = "herd_id" if pd.isna(case.animal_id) else "animal_id"
    return case, *(
        rows[(rows[column] == getattr(case, column)) & rows.time.between(case.start, case.end)]
        for rows in (frames[kind], trial(setting, "none")[1][kind])
    )


def steps_m(fixes):
    return np.hypot(fixes.x.diff(), fixes.y.diff())


def from_centre_m(fixes, others):
    centre = others.groupby(others.time.dt.floor("h"))[["x", "y"]].median().reindex(fixes.time.dt.floor("h"))
    return np.hypot(fixes.x.values - centre.x.values, fixes.y.values - centre.y.values)


@pytest.mark.parametrize("setting", SETTINGS)
def test_every_problem_occurs_once_after_the_baseline(setting):
    simulation, frames = trial(setting)
    truth = simulation.truth
    assert sorted(truth.problem) == sorted(PROBLEMS)
    assert truth.since.min() >= simulation.trial.start + timedelta(days=10)
    assert ((truth.since <= truth.start) & (truth.start < truth.end) & (truth.end <= truth.until)).all()
    assert truth.animal_id.dropna().is_unique
    assert all(
        name.startswith("simulated-") for name in {*frames["fixes"].animal_id, *frames["fixes"].herd_id}
    )
    assert trial(setting, "none")[0].truth.empty


@pytest.mark.parametrize("setting", SETTINGS)
def test_problems_of_place_show_on_the_map(setting):
    shapes = trial(setting)[0].world.map
    (zone,), (feature,) = shapes.forbidden.values(), shapes.features.values()
    for problem, holds in {
        "outside": lambda points: ~shapely.contains(shapes.boundary, points),
        "forbidden": lambda points: shapely.contains(zone, points),
        "near_feature": lambda points: shapely.distance(feature, points) < shapes.near_feature_m,
    }.items():
        _, troubled, healthy = case_of(setting, problem)
        assert holds(shapely.points(troubled[["x", "y"]])).mean() > 0.7, problem
        assert holds(shapely.points(healthy[["x", "y"]])).mean() < 0.3, problem

    fixes = trial(setting)[1]["fixes"]
    case, troubled, _ = case_of(setting, "near_animal")
    assert np.nanmedian(from_centre_m(troubled, fixes[fixes.animal_id == case.partner_id])) < 100
    case, troubled, _ = case_of(setting, "separated")
    assert np.nanmedian(from_centre_m(troubled, fixes[fixes.herd_id == case.herd_id])) > 200


@pytest.mark.parametrize("setting", SETTINGS)
def test_problems_of_movement_show_in_the_fixes(setting):
    for problem in ("fallen", "dead", "dropped_collar"):
        _, troubled, _ = case_of(setting, problem)
        assert np.hypot(troubled.x - troubled.x.median(), troubled.y - troubled.y.median()).quantile(0.8) < 15
    _, troubled, healthy = case_of(setting, "slow")
    assert steps_m(troubled).sum() < 0.85 * steps_m(healthy).sum()
    _, troubled, healthy = case_of(setting, "split")
    apart_m = [np.quantile(from_centre_m(fixes, fixes), 0.85) for fixes in (troubled, healthy)]
    assert apart_m[0] > 3 * apart_m[1]
    _, troubled, healthy = case_of(setting, "travel")
    assert np.ptp(troubled[["x", "y"]], axis=0).max() > 1500 + np.ptp(healthy[["x", "y"]], axis=0).max() / 2


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_stampede_is_fast_and_oestrus_is_restless(setting):
    def speeds_m_s(simulation, animal_id, case):
        path = simulation.true_path(animal_id)
        return steps_m(path[path.time.between(case.start, case.end)]) / 30

    simulation, healthy = trial(setting)[0], trial(setting, "none")[0]
    case, *_ = case_of(setting, "stampede")
    herd = [animal.animal_id for animal in simulation.world.animals if animal.herd_id == case.herd_id]
    assert np.median([speeds_m_s(simulation, name, case).max() for name in herd[:5]]) > 2
    case, *_ = case_of(setting, "oestrus")
    assert (
        speeds_m_s(simulation, case.animal_id, case).sum() > speeds_m_s(healthy, case.animal_id, case).sum()
    )


@pytest.mark.parametrize("setting", SETTINGS)
def test_problems_show_in_what_is_reported(setting):
    for problem, column in (("less_grazing", "grazing_min"), ("less_rumination", "rumination_min")):
        _, troubled, healthy = case_of(setting, problem, "readings")
        assert 0.25 < troubled[column].mean() / healthy[column].mean() < 0.8
    _, troubled, healthy = case_of(setting, "battery_low", "readings")
    assert troubled.battery_percent.max() <= 23 < healthy.battery_percent.min()
    _, troubled, healthy = case_of(setting, "low_pasture", "measurements")
    assert troubled.value.max() < 1350 < healthy.value.min()
    _, troubled, healthy = case_of(setting, "silent")
    assert len(troubled) == 0 < len(healthy)
    simulation, frames = trial(setting)
    outage = simulation.truth.set_index("problem").loc["outage"]
    assert not frames["fixes"].received_at.between(outage.start + HOUR / 3600, outage.end - HOUR / 3600).any()


@pytest.mark.parametrize("setting", SETTINGS)
def test_healthy_animals_are_never_where_they_should_not_be(setting):
    simulation, _ = trial(setting, "none")
    shapes = simulation.world.map
    allowed = shapely.union_all([*shapes.paddocks.values(), *shapes.lanes.values()] or [shapes.boundary])
    for shape in (
        *shapes.forbidden.values(),
        *shapely.buffer([*shapes.features.values()], shapes.near_feature_m),
    ):
        allowed -= shape
    shapely.prepare(allowed := allowed.buffer(0.01))
    for animal in simulation.world.animals[::3]:
        path = simulation.true_path(animal.animal_id)[::3]
        assert shapely.contains_xy(allowed, path.x, path.y).all(), animal.animal_id


def test_the_dairy_day():
    simulation, frames = trial("dairy", "none")
    fixes, readings = frames["fixes"], frames["readings"]
    by_hour = fixes.groupby(fixes.time.dt.hour).size()
    assert by_hour[5] < 0.8 * by_hour[2] > by_hour[15]
    assert 7 < readings.grazing_min.mean() * 24 / 60 < 10 > readings.rumination_min.mean() * 24 / 60 > 6.5
    noon = fixes[fixes.time.dt.hour == 12]
    centres = noon.groupby(noon.time.dt.day)[["x", "y"]].median()
    paddocks = [
        name
        for x, y in centres.values
        for name, paddock in simulation.world.map.paddocks.items()
        if shapely.contains_xy(paddock, x, y)
    ]
    assert len(set(paddocks[:20])) == 20
    path = simulation.true_path("simulated-cow-01")
    assert 4 < (path.x.diff() != 0).cumsum().value_counts().max() / 120 < 9


def test_the_reserve_reports_slowly_and_late():
    fixes = trial("reserve", "none")[1]["fixes"]
    hours = (fixes.groupby("animal_id").time.diff() / HOUR).groupby(fixes.species).median()
    assert hours.to_dict() == {"elephant": 1, "buffalo": 1, "lion": 2, "black rhino": 3, "leopard": 4}
    assert fixes.received_at.is_monotonic_increasing
    lag_h = (fixes.received_at - fixes.time) / HOUR
    assert lag_h.min() >= 0
    assert 11 < lag_h.max() <= 12


def test_deliveries_follow_the_clock_and_do_not_depend_on_its_step():
    simulation = Simulation(replace(QUIET, start=datetime(2026, 3, 4, 13, 7, 11, 500, tzinfo=UTC)))
    previous_us = simulation.trial.start.replace(microsecond=0).timestamp() * 1e6
    for clock_us, observations in simulation.deliveries(3001):
        for table in observations.values():
            received_us = table["received_at"].cast(pa.int64()).to_numpy()
            assert previous_us <= received_us.min() <= received_us.max() < clock_us
        previous_us = clock_us
    for kind, frame in observed(simulation, 977).items():
        pd.testing.assert_frame_equal(frame, observed(Simulation(simulation.trial))[kind])
    assert not observed(Simulation(replace(QUIET, seed=1)))["fixes"].equals(
        observed(Simulation(QUIET))["fixes"]
    )


def test_readings_count_the_true_minutes_at_any_fix_rate():
    simulation = Simulation(replace(QUIET, animals=30, days=0.5, fix_interval_s=1))
    assert simulation.block_s < 6 * 3600
    readings = observed(simulation)["readings"].groupby("animal_id").grazing_min.mean()
    true_min = [60 * (simulation.true_path(name).activity[: 11 * 120] == 0).mean() for name in readings.index]
    assert readings.mean() == pytest.approx(np.mean(true_min), rel=0.12)


def test_acceleration_tells_a_fallen_cow_from_a_dead_one_and_from_a_dropped_collar():
    at = QUIET.start + 9 * HOUR
    placed = [Placed(name, at) for name in ("fallen", "dead", "dropped_collar")]
    simulation = Simulation(replace(QUIET, days=0.7, acceleration_hz=10, placed=placed))
    samples = observed(simulation)["samples"]
    shake = samples.groupby(["animal_id", samples.time.dt.floor("10min")])[["acc_x", "acc_y", "acc_z"]].std()
    shake = shake.mean(axis=1).unstack().loc[simulation.truth.set_index("problem").animal_id]
    assert (simulation.truth.start == at).all()
    assert (shake[at + HOUR / 6] > 0.03).tolist() == [True, True, False]
    assert (shake[at + 4 * HOUR] > 0.03).tolist() == [True, False, False]


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("setting", SETTINGS)
def test_any_problem_can_be_placed_even_at_milking(setting, problem):
    at = QUIET.start + 5.7 * HOUR
    truth = Simulation(Trial(setting, 30, days=3, problems="none", placed=[Placed(problem, at)])).truth
    assert truth[["problem", "since"]].values.tolist() == [[problem, at]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"setting": "zoo"}, "dairy or reserve"),
        ({"setting": "reserve"}, "animals must be a whole number from 30"),
        ({"days": float("nan")}, "days must be"),
        ({"problems": "fallen,flu"}, "no problem 'flu'"),
        ({"problems": "fallen"}, "leave no room"),
        ({"problems": "fallen", "days": 28, "cases": 7}, "no animal is left"),
        ({"start": datetime(2026, 1, 1)}, "time zone"),
        ({"placed": [Placed("fallen", QUIET.start - HOUR)]}, "outside the 2 days"),
        ({"placed": [Placed("fallen", QUIET.start, "Daisy")]}, "such as simulated-cow"),
        ({"placed": [Placed("split", QUIET.start, "simulated-cow-1")]}, "not a problem of one animal"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        Simulation(replace(QUIET, **settings))


@pytest.mark.parametrize(("setting", "format"), [("dairy", "csv"), ("reserve", "parquet")])
def test_the_command_writes_tables_a_site_and_the_truth(tmp_path, setting, format):
    options = f"--setting {setting} --animals 30 --days 4 --baseline-days 0 --problems near_animal"
    result = CliRunner().invoke(
        app, ["simulate", "--out", str(tmp_path), "--format", format, *options.split()]
    )
    assert result.exit_code == 0, result.output
    read = pd.read_csv if format == "csv" else pd.read_parquet
    fixes, truth = read(tmp_path / f"fixes.{format}"), read(tmp_path / f"truth/problems.{format}")
    assert truth.problem.tolist() == ["near_animal"]
    assert ("received_at" in fixes) == (setting == "reserve")
    assert load_site(tmp_path / "site.toml").alerts.stay_inside == ("boundary",)
    zones = json.loads((tmp_path / "zones.geojson").read_text())["features"]
    assert (
        shapely.contains_xy(shapely.geometry.shape(zones[0]["geometry"]), fixes.lon, fixes.lat).mean() > 0.9
    )


def test_writing_replaces_a_simulation_and_nothing_else(tmp_path):
    short = {"setting": "dairy", "animals": 2, "hours": 2, "problems": "none"}
    plain = {"animals": 1, "hours": 0.01, "acceleration_hz": 0}
    herdstream.simulate(tmp_path, **short)
    herdstream.simulate(tmp_path, **plain)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["fixes", "measurements", "truth"]
    (tmp_path / "site.toml").write_text("# Mine")
    herdstream.simulate(tmp_path, **plain)
    with pytest.raises(InputError, match=r"site\.toml exists and is not from a simulation"):
        herdstream.simulate(tmp_path, **short)
    assert (tmp_path / "site.toml").read_text() == "# Mine"
    with pytest.raises(InputError, match="drift does not apply with a setting"):
        herdstream.simulate(tmp_path, **short, drift=1)


def test_the_manual_example():
    names = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/simulator.md").read_text(), re.S)[-1], names)
    assert names["result"].cases.delay_h.tolist() == [5]
