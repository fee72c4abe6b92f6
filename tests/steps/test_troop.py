"""A simulated troop with known weights: offline, live, and watched by the alert rule."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

import herdstream
from herdstream.models.steps.model import scores_from
from herdstream.models.units import END_US, MINUTE_US
from herdstream.records.identity import Resolver
from herdstream.records.roster import Roster
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from herdstream.streams.alerts.watch import Watch
from herdstream.streams.live.following import Fixes
from herdstream.streams.live.steps import load
from support import troop

IDLE = ("path", "slope")
WEIGHTS = {name: weight * (name.split(":")[0] not in IDLE) for name, weight in troop.WEIGHTS.items()}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("troop"), troop.World()
    fixes = troop.simulate(world, WEIGHTS, animals=4, days=8, seed=500)
    fit = herdstream.fit_steps(
        fixes, folder / "data", **world.write(folder), timezone="Africa/Nairobi", publish=True
    )
    return fixes, fit, folder / "data"


def as_fixes(rows, names):
    """With the animals in an order of their own."""
    animal = rows["animal_id"].map(names.index).to_numpy(np.int64)
    time_us = rows["time"].dt.as_unit("us").astype("int64").to_numpy()
    order = np.lexsort((time_us, animal))
    return Fixes(
        animal[order],
        time_us[order],
        rows[["lon", "lat"]].to_numpy()[order],
        False,
        names,
        [None] * len(names),
    )


def live_scores(follower, fixes, batches):
    fixes, memory, found = fixes.sort_values("time"), {}, []
    edges = np.unique(fixes["time"].searchsorted(fixes["time"].sample(batches - 1, random_state=0)))
    names = sorted(set(fixes["animal_id"]), reverse=True)
    for first, end in pairwise([0, *edges[edges > 0], len(fixes)]):
        if scored := follower.follow(memory, as_fixes(fixes[first:end], names)):
            time = pd.to_datetime(scored.time_us, unit="us", utc=True)
            found.append(
                pd.DataFrame({"animal_id": np.take(names, scored.animal), "time": time, **scored.columns})
            )
        assert sum(each.nbytes for each in memory.values()) < 2000 * len(names)
    return pd.concat(found)


def assert_same_scores(live, offline):
    both = offline.merge(live, on=["animal_id", "time"])
    assert len(both) == len(offline) == len(live)
    for column in ("surprise", "expected", "length_m"):
        np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], atol=1e-9)


def test_the_fit_recovers_the_troop(fitted):
    _, fit, _ = fitted
    errors = [
        (fit["coefficients"][name]["estimate"] - true) / fit["coefficients"][name]["se"]
        for name, true in WEIGHTS.items()
    ]
    assert np.abs(errors).max() < 3 and np.mean(np.square(errors)) < 2
    assert set(list(fit["importance"])[-2:]) == set(IDLE)
    loss = fit["log_loss"]
    assert (
        loss["both"]
        < min(loss["habitat"], loss["social"])
        <= max(loss["habitat"], loss["social"])
        < loss["null"]
    )
    assert fit["best_scales"] == pytest.approx(fit["scales"], rel=0.5)


def test_the_report_has_every_part(fitted):
    _, fit, _ = fitted
    assert {
        "scales",
        "landscape_of_a_step",
        "footsteps",
        "differences_by_paths",
        "linear_models",
        "ranging",
    } <= set(fit.figures())
    by_context = fit.tables["coefficients_by_context"]
    assert set(by_context["context"]) == {"time_of_day", "habitat", "roads", "paths", "position"}
    followed = by_context.query("term == 'recently_used' and context == 'position'")
    assert followed["estimate"].tolist() == pytest.approx([WEIGHTS["recently_used"]] * 3, abs=0.4)
    curve = fit.tables["choices"].query("panel == 'recently_used'").set_index("difference")
    assert curve["high"][-1] < 0.5 < curve["low"][1]
    assert fit.tables["group"]["habitat_density"].mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("batches", [1, 150])
def test_live_scores_are_the_offline_ones_however_fixes_are_batched(fitted, batches):
    fixes, fit, data = fitted
    follower = load(Registry(Store(data)).load(fit["version"]))
    assert "ever_used" not in follower.model.variables
    assert_same_scores(live_scores(follower, fixes, batches), fit.tables["scores"])


def test_the_same_holds_for_steps_in_time(fitted, tmp_path):
    fixes = fitted[0][::3]
    fit = herdstream.fit_steps(
        fixes, tmp_path, every="30s", include=["sleep_site"], alternatives=5, recent_window="5m"
    )
    assert {"social_density", "recently_used", "sleep_site:morning"} <= set(fit["stream_coefficients"])
    follower = load(Registry(Store(tmp_path)).load(fit["version"]))
    assert_same_scores(live_scores(follower, fixes, 100), fit.tables["scores"])


def test_processing_files_scores_their_steps_with_the_published_model(fitted):
    fixes, fit, data = fitted
    end = troop.FIRST_DAY + pd.Timedelta(days=1)
    herdstream.process(fixes[fixes["time"] < end], data)
    offline = fit.tables["scores"]
    assert_same_scores(
        herdstream.export("steps", data).astype({"animal_id": str}), offline[offline["time"] < end]
    )


def test_the_landscape_surrounds_the_herd(fitted):
    fixes, fit, data = fitted
    early = fixes[fixes["time"] < fixes["time"].min() + pd.Timedelta(minutes=1)]
    follower = load(Registry(Store(data)).load(fit["version"]))
    layer = json.loads(
        json.dumps(follower.layer(as_fixes(early, sorted(set(early["animal_id"]))), pa.table({})))
    )
    cells = shapely.STRtree([shapely.geometry.shape(each["geometry"]) for each in layer["features"]])
    values = np.array([each["properties"]["value"] for each in layer["features"]])
    under = cells.query(shapely.points(early.groupby("animal_id")[["lon", "lat"]].last()), "within")[1]
    assert (
        len(under) == 4
        and values[under].mean() > 0.7
        and (values.min(), values.max()) == pytest.approx((0, 1), abs=0.1)
    )


@pytest.mark.parametrize("step_min", [0.5, 60])
def test_a_run_of_surprising_steps_opens_one_alert_and_steady_animals_none(step_min):
    rng, steps, tables = np.random.default_rng(0), 1000, []
    time_us = 1_700_000_000_000_000 + (np.arange(steps) * step_min * MINUTE_US).astype(np.int64)
    # How closely each follows the model. It never suited the loner.
    follows = {f"steady{each}": 1.0 for each in range(10)} | {"loner": 0.0}
    for name, weight in (
        follows | {"odd": np.where(abs(np.arange(steps) - 640) < 40, -0.5, 1.0)[:, None]}
    ).items():
        utilities = rng.normal(size=(steps, 6))
        taken = (weight * utilities + rng.gumbel(size=(steps, 6))).argmax(axis=1)
        scores = scores_from(np.take_along_axis(utilities, (taken[:, None] + np.arange(6)) % 6, axis=1))
        tables.append(
            pa.table(
                {
                    "animal_id": [name] * steps,
                    "time": pa.array(time_us, pa.timestamp("us", "UTC")),
                    **scores._asdict(),
                }
            )
        )
    watch = Watch()
    watch.observe({"steps": pa.concat_tables(tables)})
    (alert,) = watch.advance("troop", END_US, Resolver(Roster()), live=False).to_pylist()
    assert (alert["rule"], alert["animal_id"]) == ("surprising_steps", "odd")
    assert (
        time_us[560]
        < alert["opened"].timestamp() * 1e6
        < time_us[640]
        < alert["closed"].timestamp() * 1e6
        < time_us[760]
    )
