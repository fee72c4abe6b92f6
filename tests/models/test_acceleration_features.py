import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from herdstream.models.acceleration.features import DIMENSIONS, NAMES, STATISTICS
from herdstream.models.activity_features import window_features
from support import shared
from support.collar_signals import TIME_S, named, unruly


def reference_dimensions(windows):
    x, y, z = np.moveaxis(windows.astype(np.float64) + 0.0, 1, 0)  # Adding zero drops the sign of -0.
    xy, xz, yz = np.hypot(x, y), np.hypot(x, z), np.hypot(y, z)
    with np.errstate(all="ignore"):
        angles = np.arctan([y / x, z / x, z / y, z / xy, y / xz, x / yz])
        solid = np.arcsin(np.clip([y * z / (xy * xz), x * z / (xy * yz), x * y / (xz * yz)], -1, 1))
    triangle = np.sqrt((x * y) ** 2 + (x * z) ** 2 + (y * z) ** 2) / 2
    lengths = [x, y, z, np.hypot(xy, z), xy, xz, yz]
    return np.stack(
        [*lengths, *np.nan_to_num(angles), *np.nan_to_num(solid), x * y * z, y * z, x * z, x * y, triangle], 1
    )


def assert_matches_reference(windows, features):
    signals = reference_dimensions(windows)
    moduli = np.abs(np.fft.fft(signals - signals.mean(axis=2, keepdims=True)))
    found = features[:, :210].astype(np.float64).reshape(-1, 21, 10)
    found = dict(zip(STATISTICS, np.moveaxis(found, 2, 0), strict=True))
    quantiles = np.quantile(signals, [0, 0.25, 0.5, 0.75, 1], axis=2)
    rounding = 1e-6 * np.abs(signals).max(axis=2) + 1e-12

    def assert_close(name, value, expected, tolerance):
        assert (np.abs(value - expected) <= tolerance).all(), name

    assert_close("mean", found["mean"], signals.mean(axis=2), rounding)
    assert_close("sd", found["sd"], signals.std(axis=2), rounding)
    for name, expected in zip(("min", "q1", "median", "q3", "max"), quantiles, strict=True):
        assert_close(name, found[name], expected, rounding)
    assert_close("amplitude", found["amplitude"], moduli.max(axis=2), 96 * rounding)
    assert_close("energy", np.sqrt(found["energy"]), np.sqrt((moduli**2).sum(axis=2)), 96 * rounding)
    # Two peaks may tie to within rounding, so the period must be that of a bin as high as the highest.
    cycles = np.divide(3, found["period_s"], out=np.zeros_like(rounding), where=found["period_s"] > 0)
    assert_close("whole cycles", cycles, cycles.round().clip(0, 48), 1e-4)
    at_period = np.take_along_axis(moduli, cycles.round().astype(int)[..., None], axis=2)[..., 0]
    assert_close("period", at_period, moduli.max(axis=2), 96 * rounding)


def test_there_are_210_distinct_features():
    assert len(set(NAMES)) == len(DIMENSIONS) * len(STATISTICS) == 210


def test_random_windows_match_the_reference():
    windows = unruly(np.random.default_rng(0), 301)
    assert_matches_reference(windows, window_features(windows))


def test_real_signals_match_the_reference():
    samples = pd.read_parquet(shared("activity/wasp_cows.parquet"), columns=["acc_x", "acc_y", "acc_z"])
    windows = samples.to_numpy()[: len(samples) // 96 * 96].reshape(-1, 96, 3).transpose(0, 2, 1)[::3]
    assert_matches_reference(windows, window_features(windows))


def test_zero_denominators_and_ties_match_the_reference():
    windows = np.random.default_rng(1).choice(np.float32([-2, -0.0, 0, 1, 3]), (50, 3, 96))
    assert_matches_reference(windows, window_features(windows))


def test_a_processor_with_narrow_vectors_matches_the_reference(tmp_path):
    windows = unruly(np.random.default_rng(2), 11)
    np.save(tmp_path / "windows.npy", windows)
    script = (
        "import numpy as np, herdstream.models.acceleration.features as module\n"
        "assert module.LANES == 4\n"
        "out = np.empty((11, 210), np.float32)\n"
        "module.write_paper_features(np.load('windows.npy'), out)\n"
        "np.save('features.npy', out)"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | generic, check=True)
    assert_matches_reference(windows, np.load(tmp_path / "features.npy"))


def test_a_sine_has_its_own_amplitude_period_and_energy():
    features = named([1 + 2 * np.sin(2 * np.pi * 2 * TIME_S), np.zeros(96), np.full(96, 9.81)])
    assert features["x_mean"] == pytest.approx(1)
    assert features["x_sd"] == pytest.approx(np.sqrt(2))
    assert features["x_period_s"] == 0.5
    assert features["x_amplitude"] == pytest.approx(96)
    assert features["x_energy"] == pytest.approx(2 * 96**2)


def test_a_flat_window_has_its_geometry_and_no_rhythm():
    features = named(np.tile([[3.0], [4.0], [12.0]], 96))
    assert (features["xy_mean"], features["xyz_mean"], features["volume_m3_s6_mean"]) == (5, 13, 144)
    assert features["angle_z_xy_rad_median"] == pytest.approx(np.arctan(12 / 5))
    for statistic in ("sd", "amplitude", "period_s", "energy"):
        assert all(features[f"{dimension}_{statistic}"] == 0 for dimension in DIMENSIONS)
