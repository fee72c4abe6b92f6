import numpy as np
import pyproj
import pytest

from herdstream.models.geodesy import around_centre_m


@pytest.mark.parametrize(("lon", "lat"), [(15.8, -22.4), (180, 65), (6, 52), (0, 0), (-70, 89.9)])
def test_the_plane_agrees_with_geodesics(lon, lat):
    bearings = np.arange(0, 360, 45.0)
    lons, lats, _ = pyproj.Geod(ellps="WGS84").fwd([lon] * 8, [lat] * 8, bearings, [5000.0] * 8)
    positions = np.column_stack([lons, lats])
    expected_m = 5000 * np.column_stack([np.sin(np.radians(bearings)), np.cos(np.radians(bearings))])
    assert around_centre_m(positions, planar=False) == pytest.approx(expected_m, abs=0.01)
