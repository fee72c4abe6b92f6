import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import herdstream
from herdstream.cli.main import app
from herdstream.models.environment import fitting as environment_fitting
from herdstream.offline.environment import hourly, job
from herdstream.offline.environment.grazings import read_diary
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import Site
from support.rotation import rotation, site_with_outlines


@pytest.fixture(autouse=True)
def few_settings(monkeypatch):
    monkeypatch.setattr(environment_fitting, "_COMPONENTS", (4,))


@pytest.mark.parametrize(("sensor", "other"), [("accelerometer", "gps"), ("gps", "accelerometer")])
def test_a_planted_effect_goes_to_its_sensor_and_the_wind_is_refused(sensor, other, tmp_path):
    farm = rotation(240, 40, shows_in=sensor)
    fit = herdstream.fit_environment([farm.fixes, farm.bursts, farm.readings(2)], tmp_path, publish=True)
    shares = fit["variables"]["biomass"]["partition"]
    assert fit["r2"]["biomass"] > 0.5
    assert shares[f"{sensor}_only"] > 0.4
    assert shares[f"{other}_only"] < 0.1
    assert fit["r2"]["wind"] <= 0.05
    assert (fit["published"], fit["estimates"]) == (True, ["biomass"])
    assert fit.tables["readings"].time.min() == farm.truth.time[160]
    assert fit.tables["animals"].query("variable == 'biomass'")[["r2_pooled", "r2_alone"]].min().min() > 0.1


def test_the_command_on_bursts_without_gps_is_repeatable_and_writes_its_report(tmp_path):
    farm, name = rotation(144, 36), "$grass_$ <b>"
    farm.bursts.to_parquet(tmp_path / "bursts.parquet")
    farm.readings(2).replace({"biomass": name}).to_csv(tmp_path / "readings.csv", index=False)
    files = [tmp_path / "bursts.parquet", tmp_path / "readings.csv"]
    options = ["--data", tmp_path / "data", "--target", name, "--json", "--out", tmp_path / "report"]
    printed = json.loads(CliRunner().invoke(app, ["fit", "environment", *map(str, files + options)]).stdout)
    assert printed["r2"][name] > 0.5
    assert herdstream.fit_environment(files, tmp_path / "data", targets=[name])["r2"] == printed["r2"]
    page = (tmp_path / "report" / "report.html").read_text()
    assert (page.count("<img"), "<b>" in page) == (5, False)
    assert len(pd.read_csv(tmp_path / "report" / "models.csv")) == 2


@pytest.mark.parametrize("known_by", ["outline", "diary", "moves"])
def test_one_reading_a_grazing_beats_carrying_it_forward(known_by, tmp_path, monkeypatch):
    monkeypatch.setattr(environment_fitting.Behaviour, "sensor_sets", lambda _: [("accelerometer",)])
    farm, options = rotation(400, 50, animals=2), {}
    readings = farm.readings(43, first_h=5).query("variable == 'biomass'")
    tables = [farm.bursts] if known_by == "diary" else [farm.fixes[::3], farm.bursts]
    if known_by == "outline":
        # A farm walk also reads the paddocks that the herd is not in.
        readings = pd.concat([readings, readings.assign(paddock="the orchard", value=9000)]).drop(
            columns="herd_id"
        )
        options = {"site": site_with_outlines(tmp_path)}
    if known_by == "moves":
        readings = pd.concat(
            [readings, rotation(150, 50, first_hour=450).readings(43).query("variable == 'biomass'")]
        )
    if known_by == "diary":
        (tmp_path / "diary.csv").write_text(
            "Grazing diary\n" + farm.diary().rename(columns=str.upper).to_csv(sep=";", index=False)
        )
        options = {"grazings": tmp_path / "diary.csv"}
    fit = herdstream.fit_environment([*tables, readings], tmp_path / "data", **options)
    found = fit["variables"]["biomass"]
    assert fit.tables["grazings"].start.tolist() == farm.diary().start.tolist()
    assert set(fit.tables["grazings"].known_by) == {known_by}
    assert found["rmse"] < 0.8 * min(found["rmse_last_reading"], found["rmse_mean"])
    assert np.std(fit.tables["hours"].estimate - farm.truth.biomass) < 0.75 * farm.truth.biomass.std()


def test_milking_and_a_kept_column_are_targets_in_the_archive(tmp_path):
    farm = rotation(144, 12, shows_in="gps")
    site = tmp_path / "site.toml"
    site.write_text('timezone = "Africa/Nairobi"\n[herds.herd]\nmilking = ["03:00", "15:00"]')
    rumen = farm.fixes.merge(farm.truth, "left").assign(rumen_ph=lambda rows: rows.biomass / 500)
    herdstream.process(rumen.drop(columns=["paddock", "biomass"]), tmp_path / "data", site=site)
    fit = job.refit(tmp_path / "data", Site(), {"targets": ["rumen_ph", "time_since_milking_h"]}, False)
    assert min(fit["r2"].values()) > 0.5
    since_h = fit.tables["hours"].query("variable == 'time_since_milking_h'").reading
    assert since_h[:13].tolist() == [*np.arange(0.5, 12), 0.5]
    with pytest.raises(herdstream.InputError, match=r"'ph'.*The data have: rumen_ph"):
        herdstream.fit_environment(data=tmp_path / "data", targets=["ph"])
    with pytest.raises(herdstream.InputError, match=r"refit\.environment\.target"):
        job.refit(tmp_path / "data", Site(), {"target": "x"}, False)


def test_a_model_no_better_than_the_mean_is_not_published(tmp_path):
    farm = rotation(144, 36, shows_in="nothing")
    with pytest.raises(herdstream.InputError, match="not published: biomass: it is no better than the mean"):
        herdstream.fit_environment(
            [farm.bursts, farm.readings(2)], tmp_path, targets=["biomass"], publish=True
        )


def test_a_large_herd_is_sampled_by_animal_and_a_mistyped_reading_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(hourly, "MAX_ROWS", 300)
    farm = rotation(96, 24, animals=6)
    readings = farm.readings(2)
    slip = readings[40:41].assign(value=25_000)
    fit = herdstream.fit_environment([farm.bursts, readings, slip], tmp_path, targets=["biomass"])
    assert fit["left_out"] == ["biomass 25000 at 2024-05-04 08:00 UTC"]
    assert fit["variables"]["biomass"]["rmse"] < 500
    assert (fit["hours"], fit["animal_hours"], len(fit.tables["animals"])) == (96, 288, 3)


@pytest.mark.parametrize("herd_id", [None, "dairy"])
def test_two_days_are_fitted_though_the_readings_do_not_name_the_collars_herd(herd_id, tmp_path):
    farm = rotation(48, 12)
    readings = farm.readings(1).query("variable == 'biomass'").assign(herd_id=herd_id)
    tables = [farm.bursts, readings.drop(columns="paddock") if herd_id else readings]
    fit = herdstream.fit_environment(tables, tmp_path)
    assert fit["r2"]["biomass"] > 0.3
    assert len(fit["notes"]) == 1


def test_moves_are_found_in_metres_too(tmp_path, monkeypatch):
    monkeypatch.setattr(environment_fitting, "_COSTS_AND_GAMMAS", ((1.0, 0.1),))
    farm = rotation(200, 50, animals=1)
    fixes = farm.fixes.assign(x=farm.fixes.lon * 111e3, y=farm.fixes.lat * 111e3).drop(columns=["lon", "lat"])
    readings = farm.readings(3).drop(columns="paddock")
    fit = herdstream.fit_environment([fixes, readings], tmp_path, targets=["biomass"])
    assert fit.tables["grazings"].start.tolist() == farm.diary().start.tolist()


def test_a_diary_may_have_a_grazing_of_one_date_and_spell_a_paddock_two_ways():
    written = {"Field": ["North", "north"], "Date in": ["2024-05-01", "2024-05-09"]}
    diary = read_diary(pd.DataFrame(written | {"Date out": ["2024-05-01", "2024-05-11"]}), ReadOptions())
    assert diary.paddock.tolist() == ["North", "North"]
    assert ((diary.end_us - diary.start_us) / 86_400e6).tolist() == [1, 2]


FARM = rotation(30, 10, animals=1)
READ = FARM.readings(1)
WALK = pd.concat([READ, READ.assign(paddock="p9")]).drop(columns="herd_id")


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ([READ], {}, "no collars' data"),
        ([FARM.bursts], {}, "nothing to estimate"),
        (
            [FARM.bursts.assign(herd_id="south"), READ.assign(herd_id="north")],
            {},
            "of herd 'north', which has no",
        ),
        ([FARM.bursts, WALK], {}, "No herd is known to have grazed paddock 'p0'"),
        ([FARM.bursts, READ, READ.assign(paddock="p9")], {}, "several paddocks at a time"),
        ([FARM.bursts, READ[:3]], {}, "3 of its readings meet an hour"),
        ([FARM.bursts, READ.assign(value=1)], {}, "all the same"),
        ([FARM.bursts, READ], {"held_out_from": "2030-01-01"}, "another to hold out"),
        ([FARM.bursts, READ], {"held_out_from": "soon"}, "--held-out-from: 'soon' is no time"),
        ([FARM.bursts, READ], {"start": "2030-01-01"}, "no hours of behaviour"),
        ([FARM.bursts, READ], {"targets": ["time_since_milking_h"]}, "needs milking"),
        ([FARM.bursts, READ], {"grazings": FARM.diary().drop(columns="end")}, "no column end"),
        ([FARM.bursts, READ], {"grazings": FARM.diary().assign(end="2020-01-01")}, "row 1 below the header"),
    ],
)
def test_input_that_cannot_be_fitted_says_why(tables, options, message, tmp_path):
    with pytest.raises(herdstream.InputError, match=message):
        herdstream.fit_environment(tables, tmp_path / "data", **options)
    assert not (tmp_path / "data").exists()
