"""The job as users run it: real deer and goats, and the troubles that data bring."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.warp
from typer.testing import CliRunner

import herdstream
from herdstream.cli.main import app
from herdstream.offline.jobs.publishing import compare
from herdstream.offline.steps.herds import choose_rule, herds_of
from herdstream.offline.steps.job import refit
from herdstream.offline.steps.settings import StepSettings
from herdstream.records.errors import InputError
from herdstream.records.habitat.rasters import write_geotiff
from herdstream.records.site.settings import Site
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from support import ROOT, shared

CELL_M, CELLS = 50, 400
CLASSES = np.random.default_rng(0).choice([1, 2, 5], (CELLS, CELLS), p=[0.5, 0.3, 0.2]).astype(np.int16)


def walkers(pull, fixes=(400,), seed=0):
    """Hourly fixes of animals far apart, whose steps are drawn to each class by `pull`."""
    rng, tables = np.random.default_rng(seed), []
    for animal, count in enumerate(fixes):
        places = [rng.uniform(6000, 14_000) + 1j * rng.uniform(6000, 14_000)]
        for _ in range(count - 1):
            options = places[-1] + rng.gamma(2, 60, 150) * np.exp(2j * np.pi * rng.random(150))
            classes = CLASSES[
                CELLS - 1 - (options.imag // CELL_M).astype(int), (options.real // CELL_M).astype(int)
            ]
            utilities = sum(np.where(classes == code, weight, 0) for code, weight in pull.items())
            places.append(options[(utilities + rng.gumbel(size=150)).argmax()])
        time = pd.date_range("2024-05-01", periods=count, freq="h", tz="UTC")
        tables.append(
            pd.DataFrame(
                {"animal_id": f"elk{animal}", "time": time, "x": np.real(places), "y": np.imag(places)}
            )
        )
    return pd.concat(tables, ignore_index=True)


@pytest.fixture
def raster(tmp_path):
    def written(name, values, west=0):
        write_geotiff(
            tmp_path / f"{name}.tif", values.astype(np.int16), west, CELLS * CELL_M, CELL_M, None, -1
        )
        return {name: tmp_path / f"{name}.tif"}

    return written


def test_the_deer_avoids_open_land_as_in_the_vignette(tmp_path):
    forest = f"forest={shared('ssf/sh_forest.tif')}"
    arguments = [
        "fit",
        "steps",
        str(shared("ssf/deer.csv")),
        "--raster",
        forest,
        "--data",
        str(tmp_path),
        "--json",
    ]
    ran = CliRunner().invoke(app, [*arguments, "--every", "6h", "--tolerance", "15m", "--no-movement"])
    fit = json.loads(ran.stdout)
    # The vignette has 756, as it also drops bursts of two steps.
    assert fit["steps"] == 759 and list(fit["coefficients"]) == ["forest"]
    assert 0.458 < fit["coefficients"]["forest"]["estimate"] < 0.615
    assert fit["coefficients"]["forest"]["se"] == pytest.approx(0.109, abs=0.004)


def test_the_deer_with_interactions_and_its_landscape(tmp_path):
    fit = herdstream.fit_steps(
        shared("ssf/deer.csv"),
        tmp_path,
        rasters={"forest": shared("ssf/sh_forest.tif")},
        interactions=["forest:cos_turn", "forest:log_step_length"],
        exclude=["step_length"],
        out=tmp_path / "report",
    )
    assert fit["every_s"] == 6 * 3600 and "in time" in fit["notes"][0]
    # The vignette's, with their standard errors. Its signs are for open land.
    for term, (estimate, se) in {
        "forest": (-0.849, 0.327),
        "forest:cos_turn": (0.315, 0.118),
        "forest:log_step_length": (0.257, 0.058),
    }.items():
        assert fit["coefficients"][term]["estimate"] == pytest.approx(estimate, abs=se)
    # The term for forest alone is below zero, but holds only for a step of 1 m.
    assert "Avoided" not in (tmp_path / "report/report.html").read_text()
    with rasterio.open(tmp_path / "report/landscape.tif") as landscape:
        # The middle of the large wood, and fields to its east.
        places = rasterio.warp.transform(
            "EPSG:3035", landscape.crs, [4_313_000, 4_317_000], [3_444_500, 3_444_500]
        )
        wood, field = np.ravel(list(landscape.sample(zip(*places, strict=True))))
    assert wood > field == 0


def test_goats_follow_each_other(tmp_path):
    fit = herdstream.fit_steps(sorted(shared("group_gps/goats16").glob("*.csv")), tmp_path)
    assert (fit["steps_by"], fit["animals"]) == ("distance", 16)
    assert set(fit["importance"]) == {"social_density", "recently_used", "ever_used"}
    assert len(fit["left_out"]) == 6
    assert fit["coefficients"]["social_density"]["low"] > 0
    assert fit["log_loss"]["social"] < fit["log_loss"]["null"]


def test_classes_and_functions_are_recovered_for_a_population(tmp_path, raster):
    fit = herdstream.fit_steps(
        walkers({2: 0.8, 5: -0.7}, (400, 400, 400, 8, 1)),
        tmp_path,
        rasters=raster("slope", CLASSES),
        categorical=["slope"],
        covariates={"eastward": lambda places: (places["x"] - places["x_start"]) / places["step_length"]},
        alternatives=15,
    )
    for term, true in {"slope=2": 0.8, "slope=5": -0.7, "eastward": 0}.items():
        assert fit["coefficients"][term]["estimate"] == pytest.approx(true, abs=0.2)
    assert fit["coefficients"]["eastward"]["animals"] == 3
    assert any("elk3 (6) and elk4 (0)" in note for note in fit["notes"])
    assert "slope" not in fit["left_out"] and "eastward" not in fit["stream_coefficients"]
    movement = fit.tables["movement"].mean(numeric_only=True)
    assert movement["corrected_shape"] == pytest.approx(2, rel=0.15)


def test_the_strata_give_other_software_the_same_fit(tmp_path, raster):
    fit = herdstream.fit_steps(
        walkers({2: 0.8}), tmp_path, rasters=raster("meadow", CLASSES == 2), alternatives=9, strata=True
    )
    strata, found = fit.tables["strata"], fit.tables["coefficients"].set_index("term")["estimate"]
    assert (strata.groupby("stratum")["taken"].sum() == 1).all() and len(strata) == 10 * fit["steps"]
    odds = np.exp(strata[found.index] @ found)
    residuals = strata["taken"] - odds / odds.groupby(strata["stratum"]).transform("sum")
    assert list(residuals @ strata[found.index]) == pytest.approx([0] * 4, abs=1e-3)


def test_troubles_are_explained_and_spoil_nothing_else(tmp_path, raster):
    fixes = walkers({2: 0.8, 5: -99}, (300, 300))
    fixes.loc[50:52, ["x", "y"]] = fixes.loc[50, ["x", "y"]].to_numpy(float)
    rasters = (
        raster("meadow", CLASSES == 2) | raster("lake", CLASSES == 5) | raster("copy", 3 * (CLASSES == 2))
    )
    fit = herdstream.fit_steps(
        fixes, tmp_path, rasters=rasters | raster("flat", 0 * CLASSES), alternatives=10, publish=True
    )
    found = fit["coefficients"]
    assert found["meadow"]["estimate"] == pytest.approx(0.8, abs=0.25)
    for name, words in {
        "lake": "lowest value",
        "copy": "told apart from meadow",
        "flat": "never differs",
    }.items():
        assert found[name]["estimate"] is None and words in found[name]["note"]
    assert any(note.startswith("Steps of zero length (2)") for note in fit["notes"])
    assert fit["published"] and -10 < fit["stream_coefficients"]["lake"] < -2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"every": "10m"}, "give 0. Fixes come about every 1 h"),
        ({"every": "often"}, "--every"),
        ({"every": "1h", "distance": 5}, "not both"),
        ({"tolerance": "40m"}, "under half"),
        ({"include": ["lions"]}, "no feature 'lions'"),
        ({"interactions": ["cos_turn:forest"]}, "no 'forest'"),
        ({"movement": False}, "nothing to fit"),
        ({"covariates": {"one": lambda places: 1}}, "one number for each"),
        ({"covariates": {"unknown": lambda places: places["x"] * np.nan}}, "no value for unknown"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        herdstream.fit_steps(walkers({}, (40,)), tmp_path, **options)


def test_a_raster_of_somewhere_else_is_refused(tmp_path, raster):
    with pytest.raises(InputError, match=r"far\.tif does not cover the fixes"):
        herdstream.fit_steps(walkers({}, (40,)), tmp_path, rasters=raster("far", CLASSES, west=1e6))


@pytest.mark.parametrize(
    ("seconds", "distance_m", "every_s"),
    [
        (np.r_[:3000, 40_000:43_000], 5, 0),
        (np.arange(200) * 900 + np.arange(200) % 7 * 3, 0, 900),
        ((np.arange(50)[:, None] * 3600 + np.arange(20)).ravel(), 0, 3600),
    ],
)
def test_steps_suit_the_fix_rate(seconds, distance_m, every_s):
    names = pd.Categorical(["a"] * len(seconds))
    fixes = pd.DataFrame(
        {"herd_id": names, "animal_id": names, "time": pd.to_datetime(seconds, unit="s", utc=True)}
    )
    herds, _ = herds_of(fixes.assign(lon=10.0, lat=50.0, solitary=False))
    rule, _, _ = choose_rule(herds, StepSettings(), 0)
    assert (rule.distance_m, rule.every_us) == (distance_m, every_s * 1e6)


@pytest.mark.parametrize(("hours", "every_h"), [([1, 1, 1, 2, 4], 4), ([1] * 9 + [4], 1), ([2, 2, 3], 2)])
def test_collars_on_different_schedules_share_a_step(hours, every_h):
    fixes = pd.concat(
        pd.DataFrame(
            {
                "animal_id": f"a{animal}",
                "time": pd.date_range("2024-01", "2024-02", freq=f"{each}h", tz="UTC"),
            }
        )
        for animal, each in enumerate(hours)
    ).assign(herd_id="herd", lon=10.0, lat=50.0, solitary=False)
    herds, _ = herds_of(fixes.astype({"animal_id": "category", "herd_id": "category"}))
    assert choose_rule(herds, StepSettings(), 0)[0].every_us == every_h * 3600e6


def test_a_refit_is_compared_with_the_active_model_on_the_same_options(tmp_path, raster):
    data, meadow = tmp_path / "data", raster("meadow", CLASSES == 2)
    herdstream.fit_steps(
        walkers({2: 1.5}, seed=1).assign(animal_id="other"), data, rasters=meadow, publish=True
    )
    herdstream.process(walkers({2: 1.5}, (1000,)), data)
    site = Site(folder=tmp_path)
    with pytest.raises(InputError, match="scores worse"):
        refit(data, site, {"alternatives": 10}, publish=True)
    fit = refit(data, site, {"rasters": {"meadow": "meadow.tif"}, "alternatives": 10}, publish=False)
    found = compare(Registry(Store(data)), fit["version"], "steps-1")
    assert found.cases == 100 and found.other_loss == pytest.approx(found.own_loss, abs=0.05)
    with pytest.raises(InputError, match=r"refit\.steps\.radius"):
        refit(data, site, {"radius": 3}, publish=False)


def test_the_manual_s_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/steps.md").read_text(), re.S)[1], names)
    assert names["fit"]["coefficients"]["north"]["se"] > 0
