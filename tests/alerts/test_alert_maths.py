"""The maths under the rules, against plain references."""

import numpy as np
import pytest

from herdstream.models import baselines
from herdstream.models.ledger import Ledger
from herdstream.models.positions import cohesion


@pytest.mark.parametrize("combine", ["first", "sum", "max"])
def test_a_ledger_holds_the_same_in_any_order(combine):
    random = np.random.default_rng(0)
    subject, time_us = random.integers(0, 3, 200), random.choice(20_000, 200, replace=False) * 1000 - 10**7
    values, cells, ledger = random.integers(0, 99, (200, 1)).astype(float), {}, Ledger()
    for row in np.lexsort((time_us, subject)):
        cells.setdefault((subject[row], time_us[row] // 10**6), []).append(values[row, 0])
    for rows in np.array_split(random.permutation(200), 7):
        ledger.add(subject[rows], time_us[rows], values[rows], 10**6, combine)
    reduce = {"first": lambda each: each[0], "sum": sum, "max": max}[combine]
    assert list(zip(ledger.subject(), ledger.time_us() // 10**6, strict=True)) == list(cells)
    assert ledger.values[:, 0].tolist() == [reduce(each) for each in cells.values()]


def test_trailing_windows_match_loops():
    values = np.random.default_rng(0).normal(size=40)
    values[[3, 20, 21]] = np.nan
    windows = [values[max(end - 6, 0) : end + 1] for end in range(40)]
    np.testing.assert_allclose(baselines.trailing_max(values, 7), list(map(np.nanmax, windows)))
    np.testing.assert_allclose(baselines.trailing_sum(values, 7), list(map(np.nansum, windows)))


@pytest.mark.parametrize("animals", [1, 4, 50])
@pytest.mark.parametrize("days", [1, 3])
def test_chance_is_passed_no_more_often_than_stated(animals, days):
    found, chance = baselines.change(
        np.random.default_rng(0).normal(1, 0.1, (animals, 20_000 // animals, 8)), days, 0.01
    )
    assert 0.003 < np.mean(found < -chance) < 0.013


def test_animals_that_were_ill_lately_do_not_widen_the_others_chance():
    levels = np.random.default_rng(0).normal(1, 0.05, (200, 20, 8))
    _, healthy = baselines.change(levels, 2)
    levels[:30, :, 3:5] = 0.1
    _, among_ill = baselines.change(levels, 2)
    assert np.mean(among_ill[30:] / healthy[30:]) == pytest.approx(1, abs=0.03)


def test_pace_is_compared_in_the_hours_when_the_herd_moves_freely():
    # Each day has 4 hours on the lane, 8 of grazing, and 12 of rest with only GPS error.
    pace = np.tile(np.repeat([360.0, 180, 30], [4, 8, 12]), (10, 8))
    pace[0, -20:-12] /= 2
    travel, last = (pace > 300) * 1.0, np.array([191])
    plain, weighed = (
        baselines.levels(pace, last, 24, 4, together=True, travel=each).in_herd[0, 0, 0]
        for each in (None, travel)
    )
    assert plain == pytest.approx(1 - 720 / 3240) and weighed == pytest.approx(0.5, abs=0.05)


def test_distances_within_a_herd():
    line_m = np.array([0, 10, 20, 30, 40, 50, 560, 570, 580, 9000.0])
    points_m = np.stack([0.6 * line_m, 0.8 * line_m, 0 * line_m], axis=-1)[:, None]
    np.testing.assert_allclose(cohesion.distance_to_company_m(points_m)[:, 0], [10] * 9 + [8420])
    gap_m, smaller = cohesion.widest_gap_m(points_m)
    assert (gap_m[0], smaller[0]) == (pytest.approx(510), 4)
    moves_m = np.array([[300, 400, 50], [300, 400, -50], [300, 400, 0.0]])[:, None]
    np.testing.assert_allclose(cohesion.shared_move(moves_m)[:, 0], [500, 500**2 / (500**2 + 50**2)])
