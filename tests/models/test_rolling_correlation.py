from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdstream.models.correlation.indices import correlate
from herdstream.models.correlation.rolling import RollingCorrelation, ladder_s, look_back_s
from support import shared
from support.correlated_herd import Herd, on_plane
from support.regimes import compute_track_terms, sum_terms

HERD = Herd(drift=0.2, diffusion=0.3, animals=30)


def run_herd(herd, marks):
    rolling = RollingCorrelation()
    return [herd.update(rolling, mark) for mark in herd.simulate(marks, seed=0)]


def run_track(track, to_metres=on_plane):
    rolling = RollingCorrelation()
    return [rolling.update(60 * k, 60.0 * k, 60, positions, to_metres) for k, positions in enumerate(track)]


def walk(marks, animals, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(1, 2, (marks, 1, 2)) + rng.normal(0, 2, (marks, animals, 2))).cumsum(axis=0)


def test_the_estimate_is_close_to_the_batch_fit_of_the_last_sixty_steps():
    track = walk(150, 50)
    estimate = run_track(track)[-1]
    sums = sum_terms(compute_track_terms(60.0 * np.arange(61), track[-61:]))
    batch = correlate(sums, 60)
    assert (estimate.model, estimate.step_s, estimate.steps, estimate.animals) == (batch.model, 60, 60, 50)
    assert (estimate.velocity_x_m_s, estimate.velocity_y_m_s) == pytest.approx(sums.velocity_m_s)
    assert estimate[1:10:3] == pytest.approx([index.estimate for index in batch.indices], abs=0.01)


def test_lost_fixes_cost_no_steps():
    estimate = run_herd(replace(HERD, animals=200), 70)[-1]
    assert estimate.steps == 60
    assert estimate.animals == pytest.approx(200 * 0.9**2, rel=0.02)


def test_animals_can_join():
    estimate = run_track([positions[: 4 if k < 30 else 10] for k, positions in enumerate(walk(61, 10))])[-1]
    assert (estimate.steps, estimate.animals) == (60, 7)


def test_durations_come_from_the_times_of_the_positions():
    rolling = RollingCorrelation()
    for k, jitter_m in enumerate(np.random.default_rng(0).normal(0, 0.01, (12, 4, 2))):
        estimate = rolling.update(600 * k, 630.0 * k, 600, 630.0 * k + jitter_m, on_plane)
    assert estimate.velocity_x_m_s == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("interval_s", "days"), [(600, 1), (14_400, 30), (86_400, 30)])
def test_slow_collars_give_a_row_at_every_mark_from_the_tenth_step(interval_s, days):
    estimates = run_herd(replace(HERD, interval_s=interval_s), days * 86_400 // interval_s)
    assert not any(estimates[:10])
    assert {estimate.step_s for estimate in estimates[10:]} == {interval_s}


@pytest.mark.parametrize(
    ("changes", "step_s"),
    [
        ({}, 60),
        ({"own_persistence": 0.9}, 600),
        ({"shared_persistence": 0.95}, 600),
        ({"error_m": 5.0}, 240),
        ({"cohesion": 0.7}, 60),
    ],
)
def test_the_step_lengthens_only_where_that_helps(changes, step_s):
    estimates = run_herd(replace(HERD, animals=100, **changes), 900)
    assert {estimate.step_s for estimate in estimates[700:]} == {step_s}


@pytest.mark.parametrize("neighbours_s", [(120, 300), (300, 600), (7200, 10_800), (14_400, 21_600)])
def test_a_wavering_fix_interval_settles_on_a_step_both_share(neighbours_s):
    rng, rolling = np.random.default_rng(0), RollingCorrelation()
    anchor_s, positions, estimates = 0, np.zeros((10, 2)), []
    for k in range(300):
        base_step_s = neighbours_s[k // 3 % 2]
        elapsed_s = base_step_s - anchor_s % base_step_s
        anchor_s += elapsed_s
        positions = positions + rng.normal(0, np.sqrt(elapsed_s), (10, 2))
        estimates.append(rolling.update(anchor_s, anchor_s, base_step_s, positions, on_plane))
    shared_s = min(set(ladder_s(neighbours_s[0])) & set(ladder_s(neighbours_s[1])))
    assert {estimate.step_s for estimate in estimates[150:]} == {shared_s}


STRETCHES = st.tuples(
    st.sampled_from([60, 60, 120, 300, 600]),  # Base step.
    st.integers(1, 500),  # Marks.
    st.sampled_from([0, 0, 3, 70, 2000]),  # Marks skipped before it.
    st.sampled_from([0.0, 0.6, 0.97]),  # Persistence.
)


@settings(max_examples=15)
@given(st.lists(STRETCHES, min_size=2, max_size=5), st.integers(0, 2**16))
def test_an_estimate_depends_only_on_the_look_back(stretches, seed):
    rng = np.random.default_rng(seed)
    anchor_s, velocities, positions, marks = 1_700_000_000, np.zeros((8, 2)), np.zeros((8, 2)), []
    for stretch, (base_step_s, count, skipped, persistence) in enumerate([(60, 800, 0, 0.97), *stretches]):
        anchor_s += skipped * base_step_s
        for _ in range(count):
            anchor_s += base_step_s - anchor_s % base_step_s
            velocities = persistence * velocities + rng.normal(size=(8, 2)) + rng.normal(size=2)
            positions = positions + velocities
            seen = np.where(rng.random((8, 1)) < 0.1, np.nan, positions)[: 3 + stretch]
            time_s = anchor_s + base_step_s * rng.uniform(-0.2, 0.2)
            fix_times_s = time_s + base_step_s * (rng.random((len(seen), 1)) - [1, 0])
            marks.append((anchor_s, time_s, base_step_s, seen, fix_times_s))

    def run(marks):
        rolling = RollingCorrelation()
        return [rolling.update(*mark[:4], on_plane, fix_times_s=mark[4]) for mark in marks]

    for_ever = run(marks)
    first = rng.integers(1, 800)
    for mark, expected, estimate in zip(marks[first:], for_ever[first:], run(marks[first:]), strict=True):
        if mark[0] - look_back_s(mark[2]) > marks[first - 1][0]:
            assert estimate == expected


def test_old_steps_expire_during_an_outage():
    rolling = RollingCorrelation()
    track = walk(800, 5)
    for k, positions in enumerate(track):
        estimate = rolling.update(60 * k, 60.0 * k, 60, positions, on_plane)
    assert estimate
    assert rolling.update(86_400, 86_400.0, 60, track[-1], on_plane) is None


@pytest.mark.parametrize(
    "track",
    [
        pytest.param(np.ones((130, 4, 2)), id="nobody moves"),
        pytest.param(walk(130, 1) + np.arange(8).reshape(4, 2), id="identical tracks"),
        pytest.param(walk(130, 1), id="one animal"),
        pytest.param(np.full((130, 4, 2), np.nan), id="no fixes"),
    ],
)
def test_degenerate_herds_give_no_estimate(track):
    assert not any(run_track(track))


AWKWARD_TRACKS = {
    "straight lines": np.arange(130.0)[:, None, None] * np.arange(8).reshape(4, 2),
    "mirror images": np.concatenate([walk(130, 1), -walk(130, 1)], axis=1),
    "one of four moves": walk(130, 4) * np.array([[1], [0], [0], [0]]),
    "to and fro": (np.arange(130) % 2)[:, None, None] * np.arange(8.0).reshape(4, 2),
    "one wild fix": walk(130, 4) + 1e6 * (np.arange(130 * 8) == 400).reshape(130, 4, 2),
    "nearly identical": walk(130, 1) + 1e-4 * walk(130, 3, seed=1),
    "GPS error alone": np.random.default_rng(0).normal(0, 3, (130, 2, 2)),
}


@pytest.mark.parametrize("name", AWKWARD_TRACKS)
def test_awkward_tracks_give_finite_ordered_intervals(name):
    estimates = np.array([estimate[1:-1] for estimate in run_track(AWKWARD_TRACKS[name])[10:]])
    assert np.isfinite(estimates).all()
    index, low, high = estimates[:, :9].reshape(-1, 3).T
    assert ((low >= -1) & (low <= index) & (index <= high) & (high <= 1)).all()


def test_one_wild_fix_does_not_give_a_confident_zero():
    estimate = run_track(AWKWARD_TRACKS["one wild fix"])[70]
    assert estimate.effective_steps < 5
    assert estimate.total_high > 0.3


def test_marks_out_of_order_are_refused():
    rolling = RollingCorrelation()
    rolling.update(120, 120.0, 60, np.zeros((2, 2)), on_plane)
    with pytest.raises(ValueError, match="does not follow"):
        rolling.update(120, 120.0, 60, np.zeros((2, 2)), on_plane)


def test_goats_move_together_and_need_a_step_longer_than_a_minute():
    minutes = [f"07:{minute:02}:00" for minute in range(60)]
    goats = []
    for path in sorted(shared("group_gps/goats16").glob("*.csv")):
        fixes = pd.read_csv(path).drop_duplicates("time")
        goats.append(fixes.set_index(fixes.time.str.zfill(8)).reindex(minutes)[["lon", "lat"]].to_numpy())
    metres_per_degree = np.array([102_950, 110_730])
    estimates = run_track(np.stack(goats, axis=1), lambda starts, ends: (ends - starts) * metres_per_degree)[
        10:
    ]
    steps_s = [estimate.step_s for estimate in estimates]
    assert steps_s == sorted(steps_s)
    assert steps_s[-1] > 60
    assert estimates[-1].total_low > 0.4
    assert estimates[-1].effective_steps < estimates[-1].steps / 2
