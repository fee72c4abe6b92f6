"""A small run of benchmarks/correlation_coverage.py."""

import pytest

from support.correlated_herd import Herd, measure_coverage


def test_intervals_cover_200_animals_that_lose_a_tenth_of_their_fixes():
    coverage = measure_coverage(Herd(drift=0.2, diffusion=0.3), marks=30_000, seed=0)
    assert coverage.true_model == pytest.approx([0.95] * 3, abs=0.02)
    assert coverage.switches <= 2


@pytest.mark.parametrize(
    ("herd", "track_steps"),
    [
        pytest.param(Herd(0.02, 0.3, animals=30), None, id="a drift that AICc often drops"),
        pytest.param(Herd(0.2, 0.3, shared_persistence=0.6, own_persistence=0.6), 19, id="persistence"),
        pytest.param(Herd(0.2, 0.3, animals=30, error_m=2.0), None, id="GPS error"),
        pytest.param(Herd(0.0, 0.7, animals=30, phases=8), 19, id="unsynchronised fixes"),
        pytest.param(Herd(0.2, 0.3, interval_s=14400, step_m=400.0, cohesion=0.7), None, id="cohesion"),
        pytest.param(Herd(0.0, 0.3, animals=30, resting_pace=0.1), None, id="bouts of rest"),
        pytest.param(Herd(0.2, 0.3, animals=3), None, id="three animals"),
    ],
)
def test_reported_intervals_hold_up_in_harder_cases(herd, track_steps):
    coverage = measure_coverage(herd, 8000, seed=1, track_steps=track_steps)
    assert coverage.chosen_model.min() > 0.9
    assert coverage.chosen_model.mean() < 0.985
