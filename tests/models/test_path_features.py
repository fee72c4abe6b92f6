import numpy as np
import pytest

from herdstream.models.positions.path_features import PATH_FEATURE_NAMES, path_features

RADII_M = np.array([2.5, 5, 10, 20, 40])


def features_of(time_s, xy, short_from_s=-np.inf):
    row = path_features(np.array([0, len(time_s)]), np.array(time_s), np.array(xy), short_from_s)[0]
    return dict(zip(PATH_FEATURE_NAMES, row, strict=True))


def known(features):
    return {name: value for name, value in features.items() if not np.isnan(value)}


def autocorrelation(series):
    if np.isfinite(series[1:] * series[:-1]).sum() < 3:
        return np.nan
    deviation = series - np.nanmean(series)
    return np.nansum(deviation[1:] * deviation[:-1].conj()).real / np.nansum(abs(deviation) ** 2)


def summary(series):
    quantiles = np.nanpercentile(series, [0, 25, 50, 75, 100])
    return [np.nanmean(series), np.nanstd(series, ddof=1), *quantiles, autocorrelation(series)]


def exit_time_s(time_s, z, radius_m):
    outside = np.flatnonzero(abs(z - z[0]) > radius_m)
    if not len(outside):
        return np.nan
    k = outside[0]
    inside, step = z[k - 1] - z[0], z[k] - z[k - 1]
    share = np.roots([abs(step) ** 2, 2 * (inside * step.conj()).real, abs(inside) ** 2 - radius_m**2]).max()
    return abs(np.interp(k - 1 + share, np.arange(len(z)), time_s) - time_s[0])


def reference_passage(time_s, z):
    centres = range(0, len(z), int(np.ceil(len(z) / 30)))
    passage_s = np.array(
        [
            [exit_time_s(time_s[c:], z[c:], r) + exit_time_s(time_s[c::-1], z[c::-1], r) for c in centres]
            for r in RADII_M
        ]
    )
    resolved = np.array(
        [np.isfinite(p).sum() >= 3 and np.nanmean(p) >= np.diff(time_s).mean() for p in passage_s]
    )
    at_5_m, over_radii = [np.nan] * 3, [np.nan] * 2
    if resolved[1]:
        at_5_m = [
            np.nanmean(passage_s[1]),
            np.nanvar(np.log(passage_s[1]), ddof=1),
            autocorrelation(passage_s[1]),
        ]
    if resolved.sum() >= 2:
        radii_m, passage_s = RADII_M[resolved], passage_s[resolved]
        over_radii = [
            radii_m[np.nanvar(np.log(passage_s), axis=1, ddof=1).argmax()],
            np.polyfit(np.log(radii_m), np.log(np.nanmean(passage_s, axis=1)), 1)[0],
        ]
    return at_5_m + over_radii


def reference(time_s, xy, short_from_s):
    z = xy[:, 0] + 1j * xy[:, 1]
    step, dt = np.diff(z[time_s >= short_from_s]), np.diff(time_s[time_s >= short_from_s])
    turn = np.diff(np.where(step == 0, np.nan, np.angle(step)))
    turn = (turn + np.pi) % (2 * np.pi) - np.pi
    tangential = (abs(step[1:]) + abs(step[:-1])) / (dt[1:] + dt[:-1]) / np.sinc(turn / (2 * np.pi))
    lags = [2**power for power in range(20) if 2**power < len(z) / 2]
    power, log_coefficient = np.polyfit(
        np.log([np.mean(time_s[lag:] - time_s[:-lag]) for lag in lags]),
        np.log([np.mean(abs(z[lag:] - z[:-lag]) ** 2) for lag in lags]),
        1,
    )
    return [
        abs(step.sum()) / abs(step).sum(),
        *summary(abs(step) / dt),
        np.sqrt(np.mean(abs(step - np.mean(step / dt) * dt) ** 2 / dt) / 2),
        abs(np.nanmean(np.exp(1j * turn))),
        autocorrelation(np.exp(1j * turn)),
        *summary(tangential),
        np.exp(log_coefficient),
        power,
        *reference_passage(time_s, z),
    ]


@pytest.mark.parametrize("short_from_s", [-np.inf, -60.0])
def test_irregular_walks_with_pauses_match_the_reference(short_from_s):
    rng = np.random.default_rng(1)
    times, tracks = [], []
    for fixes, step_m, drift_m in [
        (300, 0.1, 0),
        (300, 1, 0),
        (241, 1, 0.7),
        (90, 4, 0),
        (30, 9, 3),
        (17, 2, 1),
    ]:
        times.append(-rng.uniform(0.5, 2.5, fixes).cumsum()[::-1])
        steps = rng.normal(drift_m, step_m, (fixes, 2)) * (rng.random((fixes, 1)) > 0.1)
        tracks.append(steps.cumsum(axis=0) + 5000)
    offsets = np.cumsum([0, *map(len, times)])

    features = path_features(offsets, np.concatenate(times), np.concatenate(tracks), short_from_s)

    expected = [reference(time_s, xy, short_from_s) for time_s, xy in zip(times, tracks, strict=True)]
    np.testing.assert_allclose(features, expected, rtol=1e-8, atol=1e-10)
    assert features.shape == (6, 27)
    assert np.isfinite(features).any(axis=0).all()


def test_straight_line_at_two_metres_a_second():
    time_s = np.arange(300.0)
    steady = {
        f"{series}_{statistic}_m_s": 2
        for series in ("speed", "tangential")
        for statistic in ("mean", "min", "q1", "median", "q3", "max")
    }
    # Nothing varies, so there is no autocorrelation and no radius of greatest variance.
    assert known(features_of(time_s + 1.7e9, np.outer(time_s, [1.2, 1.6]) + 1e4)) == pytest.approx(
        steady
        | {"straightness": 1, "turn_resultant_length": 1, "msd_coefficient_m2": 4, "msd_power": 2}
        | {"speed_sd_m_s": 0, "tangential_sd_m_s": 0, "brownian_scale_m_sqrt_s": 0}
        | {"passage_mean_s": 5, "passage_log_variance": 0, "passage_slope": 1},
        abs=1e-8,
    )


def test_tangential_velocity_on_a_circle_follows_the_arc_and_speed_the_chord():
    angle = np.arange(7) * np.pi / 3
    features = features_of(np.arange(7) * 10.0, 10 * np.column_stack([np.cos(angle), np.sin(angle)]))
    assert features["speed_mean_m_s"] == pytest.approx(1)
    assert features["tangential_mean_m_s"] == pytest.approx(np.pi / 3)
    assert features["straightness"] == pytest.approx(0)


def test_zigzag_turns_cancel_and_alternate():
    features = features_of(np.arange(12.0), [(k, k % 2) for k in range(12)])
    assert features["turn_resultant_length"] == pytest.approx(0)
    assert features["turn_autocorrelation"] == pytest.approx(-9 / 10)


def test_brownian_motion_gives_back_its_scale_at_any_fix_interval():
    rng = np.random.default_rng(2)
    dt = rng.uniform(10, 50, 5000)
    features = features_of(dt.cumsum(), (rng.normal(0, 0.5, (5000, 2)) * np.sqrt(dt)[:, None]).cumsum(axis=0))
    assert features["brownian_scale_m_sqrt_s"] == pytest.approx(0.5, rel=0.03)
    assert features["msd_power"] == pytest.approx(1, abs=0.15)


def test_still_animal_has_zero_speed_and_no_shape():
    features = known(features_of(np.arange(300.0), np.full((300, 2), 7.0)))
    assert features == dict.fromkeys(PATH_FEATURE_NAMES[1:8], 0) | {"brownian_scale_m_sqrt_s": 0}


def test_too_few_fixes_give_nan_and_leave_the_next_animal_alone():
    xy = np.array([[9.0, 9], [0, 0], [30, 40]])
    features = path_features(np.array([0, 0, 1, 3]), np.array([5.0, 0, 100]), xy, -np.inf)
    assert np.isnan(features[:2]).all()
    assert known(dict(zip(PATH_FEATURE_NAMES, features[2], strict=True))) == {"speed_mean_m_s": 0.5}


def test_circles_crossed_between_two_fixes_have_no_passage_time():
    time_s = np.arange(12) * 300.0
    features = known(features_of(time_s, np.outer(time_s, [1, 0])))
    assert "msd_power" in features
    assert not [name for name in features if name.startswith("passage")]
