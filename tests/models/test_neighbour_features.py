import numpy as np
import pytest

from herdstream.models.positions.neighbour_features import NEIGHBOUR_FEATURE_NAMES, neighbour_features

ESTIMATED = np.isin(NEIGHBOUR_FEATURE_NAMES, ["neighbour_median_distance_m", "periphery"])


def reference(xy):
    short, long = np.linalg.eigvalsh(np.cov(xy.T))
    elongation = 2 * (long / (long + short) - 0.5)
    rows = []
    for animal in range(len(xy)):
        others = (np.delete(xy, animal, axis=0) - xy[animal]) @ [1, 1j]
        distance, bearing = abs(others), np.sort(np.angle(others))
        widest = np.diff(bearing, append=bearing[0] + 2 * np.pi).max()
        rows.append(
            [
                *(distance.mean(), np.median(distance), distance.min()),
                *((distance <= radius_m + 1e-6).sum() for radius_m in (2, 4, 8, 16)),
                *(elongation, np.pi * long * (1 - elongation)),
                abs(np.exp(1j * bearing).mean()),
                (widest - 2 * np.pi / len(others)) / (2 * np.pi),
            ]
        )
    return np.array(rows)


def herd(animals):
    return np.random.default_rng(animals).normal(3000, [20, 8], (animals, 2))


@pytest.mark.parametrize("animals", [3, 4, 17, 128])
def test_small_herds_match_the_reference(animals):
    np.testing.assert_allclose(neighbour_features(herd(animals)), reference(herd(animals)), atol=1e-9)


@pytest.mark.parametrize("animals", [129, 1000])
def test_large_herds_estimate_only_the_median_and_the_periphery(animals):
    features, exact = neighbour_features(herd(animals)), reference(herd(animals))
    np.testing.assert_allclose(features[:, ~ESTIMATED], exact[:, ~ESTIMATED], atol=1e-9)
    assert np.mean(abs(features[:, 1] / exact[:, 1] - 1)) < 0.1  # The standard error of a median of 128.
    assert np.corrcoef(features[:, -1], exact[:, -1])[0, 1] > 0.8


def test_centre_and_corner_of_a_diamond():
    features = neighbour_features(np.array([[0.0, 0], [4, 0], [0, 4], [-4, 0], [0, -4]]))
    diagonal = 4 * np.sqrt(2)
    assert features[0] == pytest.approx([4, 4, 4, 0, 4, 4, 4, 0, 8 * np.pi, 0, 0])
    assert features[1] == pytest.approx(
        [3 + diagonal / 2, diagonal, 4, 0, 1, 4, 4, 0, 8 * np.pi, (2 + np.sqrt(2)) / 4, 3 / 4 - 1 / 4]
    )


def test_row_order_and_rounding_change_nothing_even_on_a_grid():
    rng = np.random.default_rng(0)
    xy = herd(700).round()
    order = rng.permutation(len(xy))
    shuffled = neighbour_features(xy[order] + rng.uniform(-1e-9, 1e-9, xy.shape))
    np.testing.assert_allclose(shuffled, neighbour_features(xy)[order], atol=1e-7)


def test_absent_animals_get_nan_and_are_nobodys_neighbour():
    features = neighbour_features(np.vstack([[np.nan, 0], herd(5)]))
    assert np.isnan(features[0]).all()
    np.testing.assert_allclose(features[1:], reference(herd(5)), atol=1e-9)


def test_groups_too_small_or_on_one_spot_have_no_shape():
    nan = np.nan
    assert neighbour_features(np.empty((0, 2))).shape == (0, 11)
    assert np.isnan(neighbour_features(np.zeros((1, 2)))).all()
    pair = neighbour_features(np.array([[0.0, 0], [3, 4]]))
    np.testing.assert_allclose(pair[0], [5, 5, 5, 0, 0, 1, 1, nan, nan, nan, nan])
    np.testing.assert_allclose(
        neighbour_features(np.ones((4, 2)))[0], [0, 0, 0, 3, 3, 3, 3, nan, 0, nan, nan]
    )
