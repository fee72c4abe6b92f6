from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from herdstream.models.acceleration.orientation_free import NAMES
from herdstream.models.activity_features import window_features
from support.collar_signals import TIME_S, named, unruly

norm = np.linalg.norm


def reference(window):
    window = window.astype(np.float64)
    gravity = window.mean(axis=1)
    up = gravity / norm(gravity)
    dynamic = window - gravity[:, None]
    along = up @ dynamic
    across = dynamic - np.outer(up, along)
    across_sd = np.sqrt((across**2).sum(axis=0).mean())
    along_scale, across_scale = along.std() + 0.02, across_sd + 0.02
    step_rms = np.sqrt((np.diff(along) ** 2).mean())
    values = [
        norm(dynamic, axis=0).mean(),
        np.abs(dynamic).sum(axis=0).mean(),
        norm(dynamic, axis=0).std(),
        along.std(),
        across_sd,
        *np.sqrt(np.linalg.eigvalsh(np.cov(dynamic, bias=True))[::-1]),
        32 * step_rms,
        32 * np.sqrt((np.diff(across) ** 2).sum(axis=0).mean()),
        (along**3).mean() / along_scale**3,
        np.log1p((along**4).mean() / along_scale**4),
        (np.diff(along) ** 3).mean() / (step_rms + 0.02) ** 3,
        norm((along * across).mean(axis=1)) / (along_scale * across_scale),
        (along * (across**2).sum(axis=0)).mean() / (along_scale * across_scale**2),
    ]
    one_sided = np.append(np.full(48, np.sqrt(2)), 1) / 96
    along, across = np.fft.rfft(along) * one_sided, np.fft.rfft(across) * one_sided
    for low, high in pairwise([*range(1, 17), 25, 49]):
        values += [norm(along[low:high]), norm(across[:, low:high])]
    for low, high in pairwise([3, 5, 7, 10, 13, 16]):
        cross = across[:, low:high] @ along[low:high].conj()
        scale = (norm(along[low:high]) + 0.02) * (norm(across[:, low:high]) + 0.02)
        values += [norm(cross.real) / scale, norm(cross.imag) / scale]
    return values


def test_random_windows_match_the_reference():
    windows = unruly(np.random.default_rng(0), 200)
    expected = [reference(window) for window in windows]
    np.testing.assert_allclose(window_features(windows)[:, 210:], expected, rtol=1e-3, atol=5e-5)


def test_turning_the_collar_changes_odba_alone():
    windows = unruly(np.random.default_rng(1), 100)
    turned = Rotation.random(100, 2).as_matrix() @ windows
    same = np.isclose(window_features(windows), window_features(turned), rtol=1e-3, atol=1e-4)[:, 210:]
    assert [name for name, kept in zip(NAMES, same.all(axis=0), strict=True) if not kept] == ["odba_m_s2"]


@pytest.mark.parametrize("up", [1, -1])
def test_a_bounce_and_a_sway_fall_in_their_own_bands(up):
    sway, bounce = 3 * np.sin(2 * np.pi * TIME_S), np.sin(2 * np.pi * 2 * TIME_S)
    features = named([sway, np.zeros(96), up * (9.81 + bounce)])
    bands = {name: features[name] for name in NAMES if name.endswith("_hz_m_s2") and features[name] > 1e-4}
    assert bands == pytest.approx({"across_1p0_hz_m_s2": 3 / 2**0.5, "along_2p0_hz_m_s2": 1 / 2**0.5}, 1e-5)
    axes = [features[f"{axis}_sd_m_s2"] for axis in ("major", "middle", "minor")]
    assert axes == pytest.approx([3 / 2**0.5, 1 / 2**0.5, 0], abs=1e-3)


@pytest.mark.parametrize(("lag", "coupled"), [(0, "in_phase"), (np.pi / 2, "quadrature")])
def test_a_slanted_line_is_in_phase_and_a_circle_in_quadrature(lag, coupled):
    phase = 2 * np.pi * 2 * TIME_S
    features = named([5 * np.sin(phase + lag), np.zeros(96), 9.81 + 5 * np.sin(phase)])
    for part in ("in_phase", "quadrature"):
        assert features[f"{part}_1p7_to_2p0_hz"] == pytest.approx(float(part == coupled), abs=0.02)


@pytest.mark.parametrize("gravity", [(0, 0, 0), (0, 0, -9.81), (0.1, 5.3, 8.2)])
def test_a_still_collar_has_no_motion(gravity):
    features = named(np.tile(np.array(gravity)[:, None], 96))
    assert all(features[name] == 0 for name in NAMES)
