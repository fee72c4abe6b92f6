import numpy as np
import pytest

from herdstream.models.acceleration.resampling import cut_windows
from herdstream.models.series import Series
from herdstream.models.units import BEGINNING_US

GRID_S = np.arange(96) / 32


def cut(seconds, signal=np.sin, silent=True):
    values = np.column_stack([signal(np.asarray(seconds))] * 3).astype(np.float32)
    series = Series(np.array([0, len(seconds)]), np.round(np.asarray(seconds) * 1e6).astype(np.int64), values)
    return cut_windows(series, np.array([BEGINNING_US]), np.array([silent]))[0]


def tone(frequency_hz):
    return lambda seconds: np.sin(2 * np.pi * frequency_hz * seconds)


@pytest.mark.parametrize("rate_hz", [5, 8, 10, 10.54, 25, 32])
def test_slow_sources_are_interpolated_linearly_even_with_jitter(rate_hz):
    seconds = np.arange(-1, 10, 1 / rate_hz)
    seconds = np.round(seconds + np.random.default_rng(0).uniform(-0.2, 0.2, len(seconds)) / rate_hz, 6)
    windows = cut(seconds, tone(1))
    assert windows.start_us.tolist() == [0, 3_000_000, 6_000_000]
    assert windows.follows.tolist() == [False, True, True]
    expected = np.interp(np.arange(288) / 32, seconds, tone(1)(seconds))
    assert windows.signal[:, 0].ravel() == pytest.approx(expected, abs=1e-5)
    assert windows.rate_hz == pytest.approx(rate_hz, rel=0.03)


@pytest.mark.parametrize("rate_hz", [50, 100, 500])
def test_fast_sources_keep_slow_tones_and_lose_those_that_would_alias(rate_hz):
    seconds = np.arange(-1, 4, 1 / rate_hz)
    assert cut(seconds, tone(2)).signal[0, 0] == pytest.approx(tone(2)(GRID_S), abs=0.02)
    assert np.abs(cut(seconds, tone(20)).signal).max() < 0.01


@pytest.mark.parametrize(
    ("seconds", "starts_s"),
    [
        pytest.param(np.arange(30) / 10, [0], id="exactly one window"),
        pytest.param(np.arange(29) / 10, [], id="a sample short"),
        pytest.param(1.5 + np.arange(40) / 10.54, [1.5], id="a burst across the grid"),
        pytest.param(1.5 + np.arange(50) / 10, [3], id="a burst that holds a grid window"),
        pytest.param(np.r_[0:40, 45:120] / 10, [0, 6, 9], id="a gap inside a window"),
        pytest.param(np.arange(100) * 2.0, [], id="single readings"),
    ],
)
def test_where_windows_start(seconds, starts_s):
    assert (cut(seconds).start_us / 1e6).tolist() == starts_s


def test_no_context_crosses_a_gap():
    assert cut(np.r_[0:60, 90:150] / 10).follows.tolist() == [False, True, False, True]


def test_a_window_waits_for_the_sample_that_ends_it():
    assert len(cut(np.arange(30) / 10, silent=False).start_us) == 0
    assert len(cut(np.arange(31) / 10, silent=False).start_us) == 1
    assert len(cut(GRID_S, silent=False).start_us) == 1
