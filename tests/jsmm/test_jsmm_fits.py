"""`fit jsmm` as users run it, and its model in the stream."""

import json
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

import herdstream
from herdstream import InputError
from herdstream.cli.main import app
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.steps.paths import Tracks
from herdstream.models.units import HOUR_US, MINUTE_US
from herdstream.offline.jsmm import converging, track_checks
from herdstream.offline.jsmm.habitats import read_cells, read_map
from herdstream.offline.jsmm.settings import TrackSettings
from herdstream.offline.jsmm.timing import common_step
from herdstream.offline.jsmm.tracks import of_cell_tracks
from herdstream.records.habitat.plane import LON_LAT, Plane, reproject
from herdstream.records.habitat.rasters import write_geotiff
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.live.following import Fixes
from herdstream.streams.live.jsmm import load
from support import ROOT, shared, species

QUICK = {"chains": 2, "max_rhat": 1.1, "min_ess": 50}
UTM, WEST, CELL_M = "EPSG:32637", 500_000, 20
TRUTH = {"Aa una": [0.4, 1, 2], "Bb una": [1.2, -0.5, 0], "Cc una": [0.8, 0, 1]}


@pytest.fixture(autouse=True, scope="module")
def few_replicates():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(track_checks, "REPLICATES", 20)
        yield


def test_the_birds_posterior(tmp_path):
    expected, birds = json.loads(shared("jsmm/expected.json").read_text())["birds"], shared("jsmm/birds")
    files = {"--cells": "cells", "--traits": "traits", "--phylogeny": "correlation"}
    arguments = [
        birds / "tracks.csv",
        *(each for flag, name in files.items() for each in (flag, birds / f"{name}.csv")),
    ]
    arguments += [
        "--raw-traits",
        "--chains",
        2,
        "--max-rhat",
        1.1,
        "--min-ess",
        100,
        "--data",
        tmp_path,
        "--json",
    ]
    fit = json.loads(
        CliRunner().invoke(app, ["fit", "jsmm", *map(str, arguments)], catch_exceptions=False).stdout
    )
    reference = expected["posterior"]
    assert fit["converged"] and 0.5 <= fit["rho"]["p_positive"] <= 0.66
    for rows, names, key in (
        (fit["species"], expected["species"], "theta"),
        (fit["effects"], [*(f"guild={each}" for each in reference["Z_rows"][:4]), "ln mass_g"], "Z"),
    ):
        means = [[rows[name][each]["mean"] for each in expected["parameters"]] for name in names]
        assert (
            np.abs(np.subtract(means, reference[f"{key}_mean"])) < 0.3 * np.array(reference[f"{key}_sd"])
        ).all()
    assert "no time step" in fit["refusal"]


def own_likelihood(calls=None, stop_at=None):
    means = np.array([1.0, 2, 3, 4, 5, 6])

    def log_likelihood(theta, shared):
        if calls is not None:
            calls.append(1)
            if len(calls) == stop_at:
                raise KeyboardInterrupt
        return -50 * (theta[:, 0] - means) ** 2 - 10 * (shared[0] - 7) ** 2

    return Likelihood(
        [f"$s_{each}$" for each in range(6)], ["speed"], log_likelihood, shared={"noise": (0, 10)}
    )


def test_a_likelihood_of_ones_own_resumes_to_the_same_numbers(tmp_path, monkeypatch):
    traits = pd.DataFrame({"species": [f"$s_{each}$" for each in range(7)], "legs": np.arange(7) * 10.0})
    calls = []
    whole = herdstream.fit_jsmm(likelihood=own_likelihood(calls), traits=traits, data=tmp_path, **QUICK)
    assert whole["converged"] and whole["rho"]["p_positive"] == 0
    assert whole["shared"]["noise"]["mean"] == pytest.approx(7, abs=0.05)
    assert whole["effects"]["legs"]["speed"]["mean"] == pytest.approx(0.1, abs=0.01)
    assert whole["predicted"]["$s_6$"]["speed"]["mean"] == pytest.approx(7, abs=0.3)
    assert whole.tables["draws"]["speed[$s_2$]"].mean() == pytest.approx(
        whole["species"]["$s_2$"]["speed"]["mean"]
    )

    monkeypatch.setattr(converging, "SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        herdstream.fit_jsmm(likelihood=own_likelihood([], 2000), traits=traits, data=tmp_path, **QUICK)
    later = []
    resumed = herdstream.fit_jsmm(likelihood=own_likelihood(later), traits=traits, data=tmp_path, **QUICK)
    assert len(later) < len(calls) - 1500
    assert resumed.tables["draws"].equals(whole.tables["draws"])
    assert not list((tmp_path / "runs").iterdir())


def test_a_run_that_has_not_converged_says_so(tmp_path, caplog):
    herdstream.fit_jsmm(likelihood=own_likelihood(), data=tmp_path, max_sweeps=25)
    assert "did NOT converge" in caplog.text
    assert Registry(Store(tmp_path)).describe("jsmm-1")["converged"] is False


CELLS = pd.DataFrame({"cell": [1, 2, 3], "x": [0, 1, 2], "y": 0, "habitat": "open"})
UNTIMED = pd.DataFrame({"species": "a", "track": 1, "cell": [1, 2, 3]})
HOURLY = UNTIMED.assign(time=pd.date_range("2024-05-01", periods=3, freq="h"))
CAPTURES = pd.DataFrame({"species": "a", "individual": 1, "day": [1, 2], "trap": "A"})


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (UNTIMED, {"cells": CELLS, "publish": True}, "--publish: its tracks have no times"),
        (UNTIMED, {"cells": CELLS.assign(habitat=["open", "NA", "open"])}, "row 2 .*NA stands for no value"),
        (
            HOURLY.assign(time=45425.25 + np.arange(3) / 24),
            {"cells": CELLS, "every": "1m"},
            "about every 1 h",
        ),
        (CAPTURES, {}, "captures need --effort"),
        (HOURLY, {"cells": CELLS, "every": "10m"}, "about every 1 h. No two of an animal are 10 min apart"),
    ],
)
def test_a_first_attempt_is_put_right_before_any_sampling(tmp_path, table, options, cause):
    with pytest.raises(InputError, match=cause):
        herdstream.fit_jsmm(table, tmp_path, **options)
    assert not list(tmp_path.glob("models/*"))


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (Likelihood("ab", "x", lambda theta: theta.sum()), "one number for each of 2 species"),
        (Likelihood("ab", "x", lambda theta: [0, np.nan]), "data of b are impossible"),
        (Likelihood("aa", "x", lambda theta: [0, 0]), "distinct names"),
        (Likelihood("ab", "x", lambda theta: [0, 0], [1, 2, 3]), "start must be"),
    ],
)
def test_a_faulty_likelihood_is_refused(tmp_path, likelihood, message):
    with pytest.raises(InputError, match=message):
        herdstream.fit_jsmm(likelihood=likelihood, data=tmp_path)


def test_hourly_and_four_hourly_collars_give_the_same_parameters(tmp_path):
    rng = np.random.default_rng(0)
    xy = species.roam(100, 3000, rng)
    hourly = species.fix_table("a", "fast collar", xy)
    slow = species.fix_table("b", "slow collar", xy)[::4]
    slow["time"] += pd.to_timedelta(rng.integers(0, 180, len(slow)), "s")
    fit = herdstream.fit_jsmm([hourly, slow], tmp_path, **QUICK)
    one, other = (each["log_alpha_m"] for each in fit["species"].values())
    assert fit["every_s"] == 4 * 3600
    assert one["mean"] == pytest.approx(other["mean"], abs=0.03) and one["mean"] > np.log(190)


def test_the_stream_allows_for_animals_that_rest_and_then_travel(tmp_path):
    rng = np.random.default_rng(0)

    def fitful():
        return species.roam(100 * np.exp(rng.normal(0, 1, 1000)), 1000, rng)

    fixes = [
        species.fix_table("a", "fitful", fitful()),
        species.fix_table("b", "even", species.roam(100, 1000, rng)),
    ]
    fit = herdstream.fit_jsmm(fixes, tmp_path, **QUICK)
    assert fit["step_spread"] == pytest.approx({"fitful": 1, "even": 0}, abs=0.21)
    assert not fit["checks"]["step, 95th percentile (m)"]["fits"]
    later = Fixes(np.zeros(1000, int), np.arange(1000) * HOUR_US, fitful(), True, ["c"], ["fitful"])
    rows = load(Registry(Store(tmp_path)).load(fit["version"])).follow({}, later).columns
    for share in (50, 95):
        assert (rows["length_m"] < rows[f"radius_{share}_m"]).mean() == pytest.approx(share / 100, abs=0.04)


@pytest.mark.parametrize(
    ("schedules_min", "step_min"),
    [
        ([[60], [60]], 60),
        ([[180], [240]], 720),
        ([[1], [1]], 5),
        ([[60, 240]], 240),
        ([[60] * 9 + [1440]], 60),
    ],
)
def test_the_common_step(schedules_min, step_min):
    minutes = np.concatenate(schedules_min)
    animal = np.repeat(np.arange(len(minutes)), 200)
    time_us = (minutes[:, None] * np.arange(200) * MINUTE_US).ravel()
    tracks = Tracks.of_rows(animal, time_us, np.zeros((len(animal), 2)), len(minutes))
    of_animal = np.repeat(np.arange(len(schedules_min)), list(map(len, schedules_min)))
    assert common_step(tracks, of_animal, None)[0].every_us == step_min * MINUTE_US


def test_tracks_through_cells_as_people_save_them(tmp_path):
    _, cells = read_cells(species.cell_table(species.as_cells(species.patches(4, 4))))
    path = tmp_path / "tracks.csv"
    rows = (
        "Bos taurus;1;2;3\nbos_taurus;1;1;2,0\n\nBos taurus;1;3;\nBos taurus;1;4;5\nOvis;1;1;1\nOvis;1;2;5\n"
    )
    path.write_text(f"Field notes\nSpecies;Track;Position;Cell\n{rows}")
    tracked = of_cell_tracks([path], cells, ReadOptions(), None)
    assert tracked.names == ["Bos taurus", "Ovis"]
    assert (tracked.end - tracked.start).tolist() == [[1, 0], [0, 1]]
    path.write_text(path.read_text() + "Ovis;1;3;99\n")
    with pytest.raises(InputError, match="Cell 99 is not in the table of cells"):
        of_cell_tracks([path], cells, ReadOptions(), None)
    with pytest.raises(InputError, match="with --cells"):
        herdstream.fit_jsmm(path, tmp_path / "data")

    times = pd.date_range("2024-05-01", periods=9, freq="h").astype(str)
    timed = pd.DataFrame({"species": "a", "track": 1, "time": times, "cell": range(1, 10)})
    tracked = of_cell_tracks([timed, timed[::4].assign(species="b")], cells, ReadOptions(), None)
    assert (tracked.end - tracked.start).tolist() == [[0, 1]] * 4


def test_a_raster_in_degrees_is_laid_on_a_grid_in_metres(tmp_path):
    codes = np.where(np.indices((100, 100))[1] < 50, 7, 30).astype(np.uint8)
    codes[:10] = 31
    write_geotiff(tmp_path / "map.tif", codes, 10, 60.1, 0.001, LON_LAT, 255)
    lon_lat = np.array([[10.049, 60.05], [10.051, 60.05], [10.01, 60.095], [11, 60]])
    classes = {"7": "Semi-open", "30": "forest", "31": "Forest"}
    habitats = read_map(tmp_path / "map.tif", classes, Plane.around(lon_lat), lon_lat, 100)
    assert habitats.names == ("semi_open", "forest")
    assert habitats.landscape.locate(habitats.plane.from_lon_lat(lon_lat))[1].tolist() == [0, 1, 1, -1]
    assert habitats.landscape.cell_width == pytest.approx((111.4 * 55.7) ** 0.5, rel=0.01)
    with pytest.raises(InputError, match="lie outside"):
        read_map(tmp_path / "map.tif", {}, Plane.around(lon_lat), lon_lat + 1, 100)


def walked(cells, theta, positions, seed):
    xy = (cells.xy[species.walk(cells, theta, positions, np.random.default_rng(seed))] + 0.5) * CELL_M
    return xy + np.array([WEST, 0])


@pytest.fixture(scope="module")
def reserve(tmp_path_factory, few_replicates):
    """A published fit to simulated hourly fixes on a raster."""
    folder, habitat = tmp_path_factory.mktemp("reserve"), species.patches(50, 50)
    cells = species.as_cells(habitat)
    write_geotiff(folder / "map.tif", habitat[::-1], WEST, 50 * CELL_M, CELL_M, UTM, 255)
    fixes = [species.fix_table(name[0], name, walked(cells, TRUTH[name], 200, 0)) for name in TRUTH]
    traits = pd.DataFrame({"species": [*TRUTH, "Dd una"], "mass": [10, 90, 30, 50]})
    options = {"habitat": folder / "map.tif", "classes": dict(enumerate(species.HABITATS)), "traits": traits}
    fit = herdstream.fit_jsmm(fixes, folder / "data", crs=UTM, publish=True, **options, **QUICK)
    return folder, cells, fit


def test_timed_fixes_on_a_raster_give_the_truth_and_a_report(reserve):
    fit = reserve[2]
    assert fit["published"] and fit["parameters"] == ["log_alpha_m", "beta_scrub", "beta_forest"]
    for name, truth in TRUTH.items():
        for found, value in zip(
            fit["species"][name].values(), np.add(truth, [np.log(CELL_M), 0, 0]), strict=True
        ):
            assert abs(found["mean"] - value) < 3.5 * found["sd"] < 1.5
    assert 0 < fit["checks"]["share in forest"]["p_value"] < 1
    assert {"against_mass", "species", "map", "checks", "traces"} <= set(fit.figures())


def live_fixes(cells, names, positions, seed=1):
    lon_lat = reproject(walked(cells, TRUTH["Aa una"], positions, seed), UTM, LON_LAT)
    animal, hours = np.divmod(np.arange(len(names) * positions), positions)
    return Fixes(animal, hours * HOUR_US, lon_lat[hours], False, list("wxyz"[: len(names)]), names)


def test_the_stream_scores_new_animals_whatever_the_batches(reserve):
    folder, cells, fit = reserve
    follower = load(Registry(Store(folder / "data")).load(fit["version"]))
    fixes = live_fixes(cells, ["aa_una", "Bb una", "Dd una", None], 301)
    whole = follower.follow({}, fixes)
    rows = pd.DataFrame({name: np.asarray(each) for name, each in whole.columns.items()}).groupby(
        whole.animal
    )
    assert rows["basis"].first().tolist() == ["tracks", "tracks", "traits", "community"]
    assert rows["surprise"].mean().argmin() == 0
    own = rows.get_group(0)
    assert 0.4 < own["chance"].mean() < 0.62
    assert 0.9 < (own["length_m"].shift(-1) <= own["radius_95_m"]).mean() < 0.99

    memory, parts = {}, []
    for part in (
        fixes.time_us < 1,
        (fixes.time_us > 0) & (fixes.time_us <= HOUR_US),
        fixes.time_us > HOUR_US,
    ):
        parts.append(follower.follow(memory, Fixes(*(each[part] for each in fixes[:3]), *fixes[3:])))
    assert parts[0] is None
    for name in ("surprise", "area_95_ha"):
        assert np.array_equal(parts[1].columns[name], whole.columns[name][whole.time_us == HOUR_US])
        assert np.array_equal(parts[2].columns[name], whole.columns[name][whole.time_us > HOUR_US])

    drawn = [
        each for each in follower.layer(fixes, None)["features"] if each["properties"]["animal_id"] == "w"
    ]
    for feature, column in zip(drawn, ("area_95_ha", "area_50_ha"), strict=True):
        area = shapely.transform(
            shapely.geometry.shape(feature["geometry"]), lambda xy: reproject(xy, LON_LAT, UTM)
        )
        assert area.area / 1e4 == pytest.approx(own[column].iloc[-1], rel=0.25)
        assert area.distance(shapely.Point(reproject(fixes.positions[300], LON_LAT, UTM))) < 3 * CELL_M


def test_the_gate_keeps_out_a_model_that_ignores_habitat(reserve):
    folder, cells, fit = reserve
    fixes = species.fix_table("e", "Aa una", walked(cells, TRUTH["Aa una"], 200, 5), start="2025-01-01")
    with pytest.raises(InputError, match="scores worse"):
        herdstream.fit_jsmm(fixes, folder / "data", crs=UTM, publish=True, **QUICK)
    assert Registry(Store(folder / "data")).active()["jsmm"] == fit["version"]


def test_a_schedule_takes_tomls_dates_and_paths_beside_the_site_file(tmp_path):
    keys = {"start": date(2024, 5, 1), "traits": "traits.csv", "classes": {"1": "open"}, "habitat": "a.tif"}
    settings = TrackSettings.of_site("jsmm", keys, Site(folder=tmp_path))
    assert settings.given() == keys | {
        "start": "2024-05-01",
        "traits": tmp_path / "traits.csv",
        "habitat": tmp_path / "a.tif",
    }


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "jsmm.md").read_text(), re.S)[1], names)
    assert names["fit"]["converged"] and names["fit"]["effects"]["ln mass_g"]["log_rate"]["high"] < 0
