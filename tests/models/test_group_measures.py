import numpy as np
import pytest

from herdstream.models.positions.group_measures import group_measures, headings

# 8 m from east to west and 2 m from north to south.
RECTANGLE = np.array([[-4.0, -1], [-4, 1], [4, -1], [4, 1]])
SQUARE = RECTANGLE * [1, 4]
NO_HEADINGS = np.full((4, 2), np.nan)


def carried(shape, *waypoints, instants=61):
    """A rigid shape that goes from the origin through the waypoints, spending equal time on each leg."""
    corners = np.array([(0, 0), *waypoints], float)
    along = np.linspace(0, len(waypoints), instants)
    path = np.column_stack([np.interp(along, np.arange(len(corners)), axis) for axis in corners.T])
    return path[:, None] + shape


def measure(track, directions=NO_HEADINGS):
    return group_measures(track, np.array(directions, float), 60.0, 5.0)


@pytest.mark.parametrize(
    ("end", "tilt"), [((30, 0), 0), ((-30, 0), 0), ((0, 30), 1), ((-15, 675**0.5), 2 / 3)]
)
def test_rectangle_moving_in_a_straight_line(end, tilt):
    assert measure(carried(RECTANGLE, end), [[1, 0]] * 4) == pytest.approx((4, 0.5, 5, 1, 0.75, tilt, 1))


def test_random_herd_matches_the_papers_formulas():
    rng = np.random.default_rng(0)
    track = rng.normal(0.2, 1, (61, 9, 2)).cumsum(axis=0) + rng.normal(0, [30, 10], (9, 2))
    angles = rng.uniform(0, 3, 9)
    centroid = track.mean(axis=1)
    points = [centroid[0]]
    for point in centroid:
        if np.linalg.norm(point - points[-1]) >= 1:
            points.append(point)
    path_m = np.linalg.norm(np.diff([*points, centroid[-1]], axis=0), axis=1).sum()
    net = centroid[-1] - centroid[0]
    net_m = np.linalg.norm(net)
    _, lengths, axes = np.linalg.svd(track[-1] - centroid[-1])
    polarisation, elongation = abs(np.exp(1j * angles).mean()), 1 - lengths[1] / lengths[0]
    tilt = np.arccos(abs(axes[0] @ net) / net_m) / (np.pi / 2)

    measures = measure(track, np.column_stack([np.cos(angles), np.sin(angles)]))

    assert measures == pytest.approx((9, net_m / 60, 5, polarisation, elongation, tilt, net_m / path_m))


def test_directedness_of_a_corner_and_of_a_round_trip():
    assert measure(carried(RECTANGLE, (30, 0), (30, 40))).directedness == pytest.approx(5 / 7)
    assert measure(carried(RECTANGLE, (30, 0), (0, 0))).directedness == pytest.approx(0)


def test_jitter_under_a_metre_does_not_lengthen_the_path():
    track = carried(RECTANGLE, (6, 0))
    track[1::2, :, 1] += 0.2
    assert measure(track).directedness > 0.97


def test_a_distant_animal_that_comes_and_goes_does_not_move_the_centroid():
    track = carried(np.vstack([RECTANGLE, [500, 500], [-900, 0]]), (30, 0))
    track[:20, 4] = track[40:, 4] = track[35:, 5] = track[10:14] = np.nan
    assert measure(track, [[1, 0]] * 6) == pytest.approx((4, 0.5, 5, 1, 0.75, 0, 1))


def test_speed_needs_positions_that_span_half_the_interval():
    track = carried(RECTANGLE, (30, 0))
    track[:30] = np.nan
    assert measure(track).speed_m_s == pytest.approx(0.5)
    track[30] = np.nan
    assert np.isnan([measure(track).speed_m_s, measure(track).tilt, measure(track).directedness]).all()


def test_slow_collars_have_speed_and_tilt_but_no_directedness():
    ends_only = carried(RECTANGLE, (0, 30))
    ends_only[1:-1] = np.nan
    for track in (ends_only, carried(RECTANGLE, (0, 30), instants=2)):
        assert measure(track) == pytest.approx((4, 0.5, 5, np.nan, 0.75, 1, np.nan), nan_ok=True)


def test_what_is_undefined_is_nan():
    still = measure(carried(RECTANGLE, (0, 0)))
    assert still == pytest.approx((4, 0, 5, np.nan, 0.75, np.nan, np.nan), nan_ok=True)
    assert np.isnan(measure(carried(RECTANGLE, (0.9, 0))).directedness)
    round_group = measure(carried(SQUARE, (30, 0)))
    assert (round_group.elongation, round_group.tilt) == pytest.approx((0, np.nan), nan_ok=True)
    assert np.isnan(measure(carried(RECTANGLE[:2], (30, 0))).elongation)
    assert measure(np.full((61, 4, 2), np.nan)) == pytest.approx((0, np.nan, 5, *[np.nan] * 4), nan_ok=True)


def test_polarisation_leaves_out_animals_with_no_heading():
    track, none = carried(RECTANGLE, (30, 0)), [np.nan, np.nan]
    assert measure(track, [[1, 0], [0, 1], none, none]).polarisation == pytest.approx(0.5**0.5)
    assert measure(track, [[1, 0], [-1, 0], [0, 1], [0, -1]]).polarisation == 0
    assert np.isnan(measure(track, [[1, 0], none, none, none]).polarisation)


def test_heading_is_from_the_latest_fix_five_metres_away():
    turned, dawdled, absent = [[0, 50], [-3, -4], [1, 0]], [[4.9, 0], [0, 1]], [[90, 90]]
    current = np.array([[0, 0], [0, 0], [0, 0], [np.nan, np.nan]])
    found = headings(np.array([0, 3, 5, 5, 6]), np.array(turned + dawdled + absent), current)
    np.testing.assert_allclose(found, [[0.6, 0.8], *[[np.nan, np.nan]] * 3])
