"""Steps, alternatives and features, against answers by hand and by brute force."""

import numpy as np
import pytest
import shapely
from scipy import stats

from herdstream.models.steps.alternatives import fit_movement
from herdstream.models.steps.company import SleepSites, Visits, last_seen, social_density
from herdstream.models.steps.cover import Cover, pack
from herdstream.models.steps.model import Drawing
from herdstream.models.steps.paths import StepRule, Steps, Tracks, cut_steps
from herdstream.models.steps.structure import MEASURES, group_structure, linear_model
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US

BY_DISTANCE = StepRule(5.0, gap_us=30 * SECOND_US)
HOURLY = StepRule(0.0, HOUR_US, 5 * MINUTE_US, 5 * MINUTE_US, 65 * MINUTE_US)


def one_track(time_us, xy):
    return Tracks(np.array([0, len(xy)]), np.array(time_us, np.int64), np.array(xy, float))


def wandering(rng, animals=5, fixes=900):
    animal, time_us = rng.integers(0, animals, fixes), rng.permutation(2 * fixes)[:fixes] * SECOND_US
    return animal, time_us, rng.normal(0, 6, (fixes, 2))


def test_a_step_ends_at_the_first_fix_beyond_the_distance_and_never_spans_a_gap():
    east_m = [0, 3, 5, 6, 6, 6, 100, 106]
    north_m = [0, 0, 0, 0, 4, 7, 7, 7]
    seconds = np.array([0, 1, 2, 3, 4, 5, 60, 61])
    steps, _ = cut_steps(one_track(seconds * SECOND_US, np.c_[east_m, north_m]), BY_DISTANCE)
    assert steps.length_m.tolist() == [6, 7, 6]
    assert steps.turn == pytest.approx([np.nan, np.pi / 2, np.nan], nan_ok=True)


def test_steps_in_time_keep_to_bursts_and_carry_the_heading_over_a_rest():
    minutes = np.array([0, 20, 62, 120, 178, 300, 360])
    xy = [(0, 0), (9, 9), (10, 0), (10, 0), (10, -10), (0, 0), (1, 0)]
    steps, kept = cut_steps(one_track(minutes * MINUTE_US, xy), HOURLY)
    assert (kept.time_us // MINUTE_US).tolist() == [0, 62, 120, 178, 300, 360]
    assert steps.usable.tolist() == [False, False, True, False]
    assert steps.turn[2] == pytest.approx(-np.pi / 2)


def test_alternatives_in_time_follow_the_fitted_gamma_and_von_mises():
    rng, count = np.random.default_rng(0), 4000
    lengths_m, turns = rng.gamma(0.8, 400, count), rng.vonmises(0, 1.5, count)
    movement = fit_movement(lengths_m, turns, HOURLY)
    shape, _, scale_m = stats.gamma.fit(lengths_m, floc=0)
    assert movement == pytest.approx([shape, scale_m, stats.vonmises.fit(turns, fscale=1)[0]], rel=1e-5)

    zeros, time_us = np.zeros((count, 2)), np.arange(count) * HOUR_US
    steps = Steps(np.zeros(count, int), time_us, time_us + HOUR_US, zeros, zeros + 1, np.full(count, 2.0))
    drawing = Drawing(0, 3, (), movement[None])
    choices = drawing.choices(steps, HOURLY, ["a"], np.ones(count))
    moves = choices.points[:, 1:] @ [1, 1j] / np.exp(2j)
    assert stats.kstest(np.abs(moves).ravel(), stats.gamma(shape, scale=scale_m).cdf).pvalue > 0.01
    assert stats.kstest(np.angle(moves).ravel(), stats.vonmises(movement[2]).cdf).pvalue > 0.01
    assert abs(np.corrcoef(np.abs(moves).ravel(), np.angle(moves).ravel())[0, 1]) < 0.03
    again = drawing.choices(steps.take(slice(7, 9)), HOURLY, ["a"], np.ones(2))
    assert (again.points == choices.points[7:9]).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_others_are_counted_as_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    animal, time_us, xy = wandering(rng)
    tracks = Tracks.of_rows(animal, time_us, xy, 6)
    points, focal = rng.normal(0, 5, (60, 3, 2)), rng.integers(0, 5, 60)
    before_us = rng.choice(time_us, 60)
    since_us = before_us - rng.choice([5, 50, 2000], 60) * SECOND_US
    counts = Visits(tracks, 1.5).count(points, focal, since_us, before_us)
    densities = social_density(points, last_seen(tracks, focal, since_us, before_us), 6.0)
    for step, option in np.ndindex(60, 3):
        rows = (animal != focal[step]) & (time_us >= since_us[step]) & (time_us < before_us[step])
        apart_m = np.hypot(*(xy - points[step, option]).T)
        assert counts[step, option] == len(set(animal[rows & (apart_m <= 1.5)]))
        latest = [np.where(rows & (animal == each), time_us, -1).argmax() for each in set(animal[rows])]
        assert densities[step, option] == (apart_m[latest] <= 6).sum() / max(len(latest), 1)
    assert counts.max() > 2


def test_the_sleep_site_is_the_centroid_once_enough_are_tracked_and_holds_for_the_day():
    seconds = 6 * 3600 + np.array([0, 100, 101, 102, 103, 86_400 + 4 * 3600])
    xy = np.array([(50, 50), (0, 0), (4, 2), (9, 9), (9, 9), (7, 7)], float)
    tracks = Tracks.of_rows(np.array([2, 0, 1, 0, 1, 0]), seconds * SECOND_US, xy, 3)
    sites = SleepSites().extended(tracks, tracks.time_us, 2, BY_DISTANCE)
    found = sites.at(np.array([6 * HOUR_US, 17 * HOUR_US, DAY_US + 11 * HOUR_US]), BY_DISTANCE)
    np.testing.assert_equal(found, [[np.nan] * 2, [2, 1], [np.nan] * 2])


def test_density_and_lines_of_sight_agree_with_plain_geometry():
    rng = np.random.default_rng(0)
    covered, known = rng.random((61, 83)) < 0.015, np.ones((61, 83), bool)
    covered[20:45, :30], known[:5], covered[:5] = False, False, False
    cover = Cover(pack(covered), pack(known), (0.2, 0.3))
    points, others = rng.uniform((0, 5), (83, 61), (40, 3, 2)), rng.uniform(-9, 90, (40, 7, 2))
    others[:, 0], others[:, 1, 0], others[:, 2, 1] = np.nan, points[:, 0, 0], points[:, 0, 1]
    rows, columns = np.indices(covered.shape)
    bushes = shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1)[covered])
    shapely.prepare(bushes)
    densities, visible = cover.density(points, 2.5), cover.visible(points, others)
    for step, option in np.ndindex(40, 3):
        x, y = points[step, option]
        near = known & (np.hypot((columns + 0.5 - x) * 0.2, (rows + 0.5 - y) * 0.3) <= 2.5)
        assert densities[step, option] == pytest.approx(covered[near].mean())
        sights = shapely.linestrings([[(x, y), other] for other in others[step, 1:]])
        assert visible[step, option] == pytest.approx(1 - shapely.intersects(bushes, sights).mean())
    assert np.isnan(cover.density(np.array([[9, 2], [-1, 9], [np.nan, 9]]), 2.5)).all()


def test_a_file_that_walks_along_itself_has_the_structure_of_an_arrow():
    seconds, animal = np.tile(np.arange(200), 3), np.repeat(np.arange(3), 200)
    xy = np.c_[0.5 * seconds + 6 * animal, np.zeros(600)]
    found = group_structure(Tracks.of_rows(animal, seconds * SECOND_US, xy, 3), BY_DISTANCE)
    expected = {
        "speed_m_s": 0.5,
        "spread_m": 8,
        "polarisation": 1,
        "elongation": 1,
        "tilt": 0,
        "directedness": 1,
    }
    assert dict(zip(MEASURES, found.measures[2], strict=True)) == pytest.approx(expected)
    assert np.floor(3 * found.frontness[2]).tolist() == [0, 1, 2]


def test_a_linear_model_finds_the_predictor_that_matters_and_allows_for_runs():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 2)).repeat(30, axis=0)
    model = linear_model(5 + 2 * columns[:, 1] + rng.normal(size=200).repeat(30), columns, np.array([0, 1]))
    assert model.estimates == pytest.approx([0, 2], abs=0.2)
    assert model.standard_errors == pytest.approx([200**-0.5] * 2, rel=0.25)
    assert model.evidence[1] > 10 * abs(model.evidence[0])
