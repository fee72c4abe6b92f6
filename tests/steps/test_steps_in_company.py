"""Steps in time of animals that are not independent of each other."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import herdstream
from herdstream.models.steps.paths import STATE_COLUMNS, StepRule, Tracks, cut_steps
from herdstream.models.units import HOUR_US, MINUTE_US

START = pd.Timestamp("2024-05-01", tz="UTC")


def table_of(places):
    """From hourly [time, animal] places, as complex numbers."""
    hour, animal = np.indices(places.shape).reshape(2, -1)
    time = START + pd.to_timedelta(hour, unit="h")
    return pd.DataFrame(
        {"animal_id": animal, "time": time, "x": places.real.ravel(), "y": places.imag.ravel()}
    )


def moves(rng, *shape):
    return rng.gamma(3, 70, shape) * np.exp(2j * np.pi * rng.random(shape))


def test_a_missed_fix_does_not_leave_an_animal_where_it_was_hours_ago(tmp_path):
    places = moves(np.random.default_rng(0), 200, 2).cumsum(axis=0)
    fixes = table_of(places).query("not (animal_id == 1 and time == '2024-05-01 04:00+00:00')")
    options = {"every": "4h", "include": ["social_density"], "social_radius": 900, "strata": True}
    strata = herdstream.fit_steps(fixes, tmp_path, alternatives=5, **options).tables["strata"]
    own = strata[strata["animal_id"] == "0"]
    other = places[(own["time"] - START) // pd.Timedelta("1h") - 4, 1]
    is_near = abs(own["x"] + 1j * own["y"] - other) <= 900
    assert 0.1 < is_near.mean() < 0.9 and (own["social_density"] == is_near).all()


def test_sightings_are_few_and_do_not_depend_on_batches():
    time_us = np.cumsum(np.random.default_rng(0).integers(1, 9, 500)) * MINUTE_US
    xy = np.random.default_rng(1).normal(size=(500, 2))
    rule = StepRule(0, 4 * HOUR_US, MINUTE_US, HOUR_US, 5 * HOUR_US, 0, HOUR_US // 2)

    def seen(*edges):
        state = np.full((1, STATE_COLUMNS), np.nan)
        batches = [Tracks(np.array([0, b - a]), time_us[a:b], xy[a:b]) for a, b in pairwise(edges)]
        return np.concatenate([cut_steps(each, rule, state)[1].time_us for each in batches]).tolist()

    assert seen(0, 500) == seen(*range(0, 501, 4))
    assert 8 <= len(seen(0, 500)) / (time_us[-1] / rule.every_us) < 10


def test_animals_that_walk_as_one_count_as_one(tmp_path):
    rng = np.random.default_rng(0)
    leader = moves(rng, 400, 1).cumsum(axis=0)

    def error(places):
        east = {"east": lambda at: (at["x"] - at["x_start"]) / at["step_length"]}
        fit = herdstream.fit_steps(
            table_of(places), tmp_path, covariates=east, movement=False, alternatives=30
        )
        return fit["coefficients"]["east"]["se"]

    # The cosine of an even angle has a variance of a half.
    alone = np.sqrt(2 / 400)
    apart = 5000 * np.arange(8)
    assert error(leader + apart + rng.normal(0, 10, (400, 8))) == pytest.approx(alone, rel=0.25)
    assert error(moves(rng, 400, 8).cumsum(axis=0) + apart) < 0.6 * alone
