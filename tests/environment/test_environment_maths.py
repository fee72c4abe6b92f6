import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.svm import SVR

from herdstream.models.environment.components import Components
from herdstream.models.environment.correction import Correction
from herdstream.models.environment.fitting import Target
from herdstream.models.environment.model import HerdHours, smoothed
from herdstream.models.environment.regression import Setting, fit_regressor
from herdstream.models.environment.scoring import Trial, held_out_hours, partition
from herdstream.models.environment.targets import (
    Readings,
    Stays,
    Trend,
    find_moves,
    interpolated,
    parts,
    trend_of,
)
from herdstream.models.environment.variables import AnimalHours, Wearer, sun_is_up
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.offline.environment.targets import hours_since

NAMES = ("vedba_m_s2", "grazing_share", "resting_share")


def microseconds(*times):
    return np.array([pd.Timestamp(each).value // 1000 for each in times])


def hours_of(count):
    return HerdHours(np.zeros(count, int), np.arange(count) * HOUR_US)


def grazings(count, length_h):
    hour = np.arange(count * length_h)
    return hours_of(len(hour)), Stays(hour // length_h, hour % length_h / length_h, np.ones(count, bool))


def behaviour(signal, animals=3, seed=0, herd_id="herd"):
    """Each animal has its own level and scale, by day and by night. Two variables follow the signal."""
    rng = np.random.default_rng(seed)
    hour, wearer = np.divmod(np.arange(len(signal) * animals), animals)
    is_day = hour % 24 < 12
    level, scale = (rng.uniform(low, 2, (animals, 2, 3))[wearer, is_day * 1] for low in (-2, 1))
    values = level + scale * (signal[hour, None] * [1, -1, 0] + rng.normal(size=(len(hour), 3)))
    wearers = [Wearer(herd_id, f"cow{each}", "label-free") for each in range(animals)]
    return AnimalHours(NAMES, values.astype(np.float32), wearers, wearer, hour, is_day)


@pytest.mark.parametrize(
    ("lon", "lat", "dark", "light"),
    [
        (-0.13, 51.5, "2024-06-21T03:35Z", "2024-06-21T04:00Z"),
        (151.2, -33.87, "2024-06-21T17:00+10:00", "2024-06-21T16:40+10:00"),
        (18.96, 69.65, "2024-12-21T11:00Z", "2024-06-21T23:00Z"),
    ],
)
def test_the_sun_rises_and_sets_as_in_the_almanac(lon, lat, dark, light):
    assert sun_is_up(microseconds(dark, light), lon, lat).tolist() == [False, True]


def test_time_since_milking_is_in_real_hours_when_the_clocks_change():
    times_us = microseconds("2024-03-30T06:00Z", "2024-03-31T04:00Z", "2024-03-31T05:00Z")
    assert hours_since(times_us, (330, 930), "Europe/London").tolist() == [0.5, 12.5, 0.5]


def test_components_are_the_pca_of_scores_per_animal_and_day_or_night():
    rows = behaviour(np.sin(np.arange(4000) / 7))
    groups = pd.DataFrame(rows.values).groupby([rows.wearer, rows.is_day])
    expected = PCA().fit_transform(
        groups.transform(lambda each: (each - each.mean()) / each.std()).to_numpy()
    )
    found = Components.fit("accelerometer", NAMES, rows).scores(rows, {}).values
    assert np.median(np.abs(np.abs(found[:, 0]) - np.abs(expected[:, 0]))) < 0.01
    assert found.var(axis=0) == pytest.approx(expected.var(axis=0), rel=0.02)


def test_a_new_animal_is_standardised_by_its_past_alone_however_it_is_batched():
    signal = np.sin(np.arange(900) / 7)
    components, new = (
        Components.fit("accelerometer", NAMES, behaviour(signal)),
        behaviour(signal, 1, 5, "other"),
    )
    whole, memory = components.scores(new, {}), {}
    pieces = [components.scores(new.select(new.hour // 7 == part), memory).values for part in range(129)]
    np.testing.assert_allclose(np.concatenate(pieces), whole.values, atol=1e-3)
    assert np.abs(whole.values[400:].mean(axis=0)).max() < 0.15
    assert whole.values[400:].var(axis=0) == pytest.approx(components.variances, rel=0.2)
    assert (whole.settled[0], whole.settled[-1]) == (1 / 168, 1)


def test_svr_from_arrays_predicts_as_scikit_learn():
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(2, 300, 3)).astype(np.float32)
    target = np.sin(rows[:, 0]) + rng.normal(0, 0.3, 300)
    found = fit_regressor(Setting("svr", ("gps",), 3, 2.0, 0.4), rows, target, 0, 0).predict(new)[:, 0]
    np.testing.assert_allclose(
        found, SVR(C=2, gamma=0.4, epsilon=0.3).fit(rows, target).predict(new), atol=0.02
    )


def test_smoothing_looks_back_only_and_within_a_spell():
    rng = np.random.default_rng(0)
    hour, spell = np.cumsum(rng.choice([1, 1, 1, 5, 80], 200)), np.arange(200) // 60
    signal = np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200))
    age = hour[:, None] - hour
    weights = np.exp(-abs(age) / 8) * (age >= 0) * (age < 72) * (spell[:, None] == spell) * ~np.isnan(signal)
    expected = weights @ np.nan_to_num(signal) / np.where(np.isnan(signal), np.nan, weights.sum(axis=1))
    np.testing.assert_allclose(smoothed(HerdHours(spell, hour * HOUR_US), signal, 8), expected)


def test_one_reading_a_grazing_gives_its_whole_decline_also_if_taken_while_the_paddock_rests():
    hours, stays = grazings(8, 100)
    truth = 3000 - 1500 * stays.passed
    hour, rest_h = (
        np.array([10, 150, 290, 330, 400, 599, 600, 770]),
        np.array([0, 0, 0, 0, -50, 30, -100, 0.0]),
    )
    readings = Readings(hour, truth[hour] + 2 * rest_h, rest_h)
    np.testing.assert_allclose(interpolated(hours, stays, readings, trend_of(stays, readings)), truth)


def test_a_reading_reaches_no_further_than_its_stay_or_outside_paddocks_than_half_a_day():
    hours, stays = grazings(3, 100)
    readings = Readings(np.array([20, 40, 250]), np.array([1.0, 3, 9]), np.zeros(3))
    found = interpolated(hours, stays._replace(in_paddock=np.array([True, True, False])), readings, Trend())
    assert found[[0, 30, 99, 238, 262]].tolist() == [1, 2, 3, 9, 9]
    assert np.isnan(found[100:238]).all()


def test_moves_are_found_in_a_herds_centre_and_none_in_its_wandering():
    wandering = np.random.default_rng(0).normal(0, 15, (500, 2))
    assert find_moves(wandering).tolist() == []
    assert find_moves(wandering + np.arange(500)[:, None] // 140 * [100, 0]).tolist() == [140, 280, 420]


@pytest.mark.parametrize("every_h", [5, 170])
def test_no_grazing_is_divided_between_parts(every_h):
    hours, stays = grazings(12, 150)
    hour = np.arange(0, 1800, every_h)
    part = parts(hours, stays.of_hour, Readings(hour, hour % 7.0, 0 * hour), 3).reshape(12, 150)
    assert (np.ptp(part, axis=1) == 0).all()
    assert set(part[:, 0]) == {0, 1, 2}
    assert (np.diff(part[:, 0]) >= 0).all() == (every_h == 5)


def test_drifting_behaviour_does_not_explain_an_unrelated_random_walk():
    hours, stays = grazings(45, 24)
    rng, hour = np.random.default_rng(3), np.arange(9, 1080, 24)
    drift = rng.normal(size=1080).cumsum()
    target = Target(hours, stays, Readings(hour, rng.normal(size=45).cumsum(), 0 * hour), stays.of_hour)
    held_out = held_out_hours(target)
    assert (np.diff(np.argmax(held_out, axis=0)) >= 0).all()
    trial = Trial(behaviour(drift / drift.std(), 1), target, held_out, 0)
    assert trial.r2(trial.chosen.by_hour) < 0.05


def test_held_out_readings_change_nothing_and_the_interval_holds_them():
    hours, stays = grazings(18, 100)
    rows, rng = behaviour(2 * stays.passed, 2), np.random.default_rng(1)
    readings = Readings(np.arange(1800), stays.passed + rng.normal(0, 0.1, 1800), np.zeros(1800))
    target = Target(hours, stays, readings, stays.of_hour)
    (later,) = held_out_hours(target)
    assert np.flatnonzero(later)[0] == 1200
    trial = Trial(rows, target, [later], 0)
    spoilt = readings._replace(value=np.where(later, 1e3 * rng.normal(size=1800), readings.value))
    again = Trial(rows, target._replace(readings=spoilt), [later], 0)
    np.testing.assert_array_equal(
        [*trial.chosen.by_hour, *trial.half_width], [*again.chosen.by_hour, *again.half_width]
    )
    assert trial.r2(trial.chosen.by_hour) > 0.4
    assert np.mean((abs(readings.value - trial.chosen.by_hour) < trial.half_width)[later]) == pytest.approx(
        0.95, abs=0.03
    )


def test_the_partition_of_the_papers_time_since_milking():
    found = partition({("gps",): 0.29, ("accelerometer",): 0.21, ("gps", "accelerometer"): 0.33})
    assert found == pytest.approx(
        {"gps_only": 0.12, "accelerometer_only": 0.04, "shared": 0.17, "unexplained": 0.67}
    )


@pytest.mark.parametrize(("bias", "typing_slip", "tolerance"), [(0, 0, 0.35), (3, 0, 0.9), (0, 1000, 1.2)])
def test_weekly_readings_correct_a_bias_and_invent_none(bias, typing_slip, tolerance):
    shifts = []
    for seed in range(20):
        correction, errors = Correction(), np.random.default_rng(seed).normal(bias, 1, 6)
        errors[3] += typing_slip
        for week, error in enumerate(errors):
            correction.learn(week * 7 * DAY_US, error, {})
        shifts.append(correction.shift(39 * DAY_US, {}))
    assert np.sqrt(np.mean((np.array(shifts) - bias) ** 2)) < tolerance


def test_the_online_learner_corrects_what_behaviour_shows_the_model_to_miss():
    correction, rng = Correction(), np.random.default_rng(0)
    for day, speed in enumerate(rng.normal(size=30)):
        correction.learn(day * DAY_US, speed + rng.normal(0, 0.2), {"speed_m_s_24h": speed})
    fast, slow = (correction.shift(30 * DAY_US, {"speed_m_s_24h": speed}) for speed in (1, -1))
    assert fast - slow == pytest.approx(2, abs=0.4)
