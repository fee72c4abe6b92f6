"""The partition, against a plain search and against simulated regimes."""

from itertools import pairwise

import numpy as np
import pytest

from herdstream.models.correlation import partition_search
from herdstream.models.correlation.indices import choose_fit, fit_models
from herdstream.models.correlation.partition import (
    cut_at_other_widths,
    measure_stability,
    partition_optimally,
)
from herdstream.models.correlation.partition_search import accumulate, compute_cost, cut_optimally
from herdstream.models.correlation.partition_weights import Steps
from support.regimes import (
    BASELINE,
    SCENARIO_1,
    SCENARIO_2,
    Regime,
    is_right,
    simulate_regimes,
    sum_terms,
    terms_of,
)


def test_the_cost_is_the_lowest_aicc():
    rng = np.random.default_rng(0)
    for regime in (*SCENARIO_1, BASELINE._replace(steps=3)):
        positions = simulate_regimes(rng, [regime])
        positions[1::3, :4] = np.nan
        terms = terms_of(positions)
        sums = sum_terms(terms)
        expected = choose_fit(fit_models(sums)).aicc - 2 * sums.log_durations
        assert compute_cost(accumulate(Steps.of(terms).score()), 0, len(terms)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(12))
def test_the_bounded_search_finds_what_the_full_one_does(seed):
    rng = np.random.default_rng(seed)
    regimes = [
        Regime(rng.integers(3, 150), tuple(rng.normal(0, 0.3, 2)), rng.uniform(2, 3), rng.choice([0, 0.4]))
        for _ in range(5)
    ]
    positions = simulate_regimes(rng, regimes, rng.choice([2, 10]), tail_freedom=rng.choice([None, 3]))
    sums = accumulate(Steps.of(terms_of(positions)).score())
    least, penalty = int(rng.choice([4, 24])), float(rng.choice([0, 6, 18]))
    best = [0.0]
    for end in range(1, len(sums)):
        totals = (best[start] + compute_cost(sums, start, end) for start in range(end - least + 1))
        best.append(min(totals, default=np.inf) + penalty)
    edges = [0, *cut_optimally(sums, least, penalty), len(sums) - 1]
    assert min(np.diff(edges)) >= least
    assert sum(compute_cost(sums, *ends) + penalty for ends in pairwise(edges)) == pytest.approx(
        best[-1], abs=1e-7
    )


def share_right(regimes, runs, edit=lambda _: None, **options):
    rng, right = np.random.default_rng(7), []
    for _ in range(runs):
        positions = simulate_regimes(rng, regimes, **options)
        edit(positions)
        right.append(is_right(partition_optimally(terms_of(positions)).cuts, regimes))
    return np.mean(right)


def test_three_quarters_of_the_papers_first_scenario_are_right():
    assert share_right(SCENARIO_1, 600) >= 0.75


def test_persistent_steps_do_not_hide_clear_changes():
    assert share_right(SCENARIO_2, 40, persistence=0.5) >= 0.9


def test_unchanging_series_stay_whole():
    assert share_right([Regime(350)], 300) >= 0.98


def add_wild_fix(positions):
    positions[100, 0] += 1000


def start_with_three(positions):
    positions[:170, 3:] = np.nan


@pytest.mark.parametrize(
    "options",
    [
        {"persistence": 0.8},
        {"error": 3.0},
        {"tail_freedom": 3},
        {"rest": 0.2},
        {"edit": add_wild_fix},
        {"edit": start_with_three, "animals": 20},
    ],
    ids=lambda options: getattr(options.get("edit"), "__name__", str(options)),
)
def test_what_real_tracks_add_makes_no_cuts(options):
    assert share_right([Regime(350, rho=1.0)], 30, **options) >= 0.9


def test_changes_that_are_missed_do_not_hide_the_others():
    positions = simulate_regimes(np.random.default_rng(0), SCENARIO_1 * 100)
    assert len(partition_optimally(terms_of(positions)).cuts) > 400


def test_a_change_of_pace_alone_is_a_cut_only_where_the_pace_is_otherwise_even():
    rng, regimes = np.random.default_rng(0), [Regime(150), Regime(150, sigma=20.0)]
    assert is_right(partition_optimally(terms_of(simulate_regimes(rng, regimes))).cuts, regimes)
    assert not len(partition_optimally(terms_of(simulate_regimes(rng, regimes, rest=0.3))).cuts)


def test_a_cuts_interval_holds_the_change():
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        found = partition_optimally(terms_of(simulate_regimes(rng, [Regime(80), Regime(80, rho=0.5)])))
        held += [low <= 80 <= high for low, high in found.intervals]
    assert 0.92 <= np.mean(held) < 1


def test_a_short_regime_is_stable_only_at_widths_that_allow_it():
    regimes = [Regime(100), Regime(26, (5.0, 0.0)), Regime(100), Regime(100, (0.0, 5.0))]
    found = partition_optimally(terms_of(simulate_regimes(np.random.default_rng(1), regimes)))
    by_width = cut_at_other_widths(found)
    for width, cuts in by_width.items():
        searched = cut_optimally(found.sums, width - 1, found.penalty)
        assert cuts.tolist() == partition_search.centre_cuts(found.sums, searched, width - 1)[:, 0].tolist()
    first, second, last = measure_stability(found, by_width)
    assert found.cuts.tolist() == [100, 126, 226]
    assert last == (1.0, 10, 45)
    assert min(first.share, second.share) < 1
    assert min(first.widest, second.widest) <= 30
