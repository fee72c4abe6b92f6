"""Positions in metres.

A herd has no fixed projection. Each computation takes the plane that touches the Earth where the herd is
at that moment, so zone edges, the antimeridian and long migrations need no care. Setting up a pyproj
projection for each herd and minute would cost more than the measures themselves.
"""

import math

import numpy as np

from herdstream.models.kernel import Floats, kernel

WGS84_RADIUS_M = 6_378_137.0
WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3


def to_space(positions: Floats, planar: bool) -> Floats:
    """Points in three dimensions, in metres, from lon/lat or from x/y."""
    return np.column_stack([positions, np.zeros(len(positions))]) if planar else _earth_centred(positions)


class LocalPlane:
    """East and north in metres around the centre of some positions, of which one must be known."""

    def __init__(self, positions: Floats, planar: bool) -> None:
        self._planar = planar
        if not planar:
            self._centre_m = _earth_centred(positions[~np.isnan(positions[:, 0])]).mean(axis=0)
            x_m, y_m, z_m = self._centre_m
            lon = math.atan2(y_m, x_m)
            lat = math.atan2(z_m, math.hypot(x_m, y_m) * (1 - WGS84_ECCENTRICITY_SQUARED))
            east = (-math.sin(lon), math.cos(lon), 0.0)
            north = (-math.sin(lat) * math.cos(lon), -math.sin(lat) * math.sin(lon), math.cos(lat))
            self._axes = np.array([east, north]).T

    def to_metres(self, positions: Floats) -> Floats:
        return positions if self._planar else (_earth_centred(positions) - self._centre_m) @ self._axes


@kernel()
def _earth_centred(lon_lat: Floats) -> Floats:
    points_m = np.empty((len(lon_lat), 3))
    for row in range(len(lon_lat)):
        lon, lat = math.radians(lon_lat[row, 0]), math.radians(lon_lat[row, 1])
        radius_m = WGS84_RADIUS_M / math.sqrt(1 - WGS84_ECCENTRICITY_SQUARED * math.sin(lat) ** 2)
        points_m[row, 0] = radius_m * math.cos(lat) * math.cos(lon)
        points_m[row, 1] = radius_m * math.cos(lat) * math.sin(lon)
        points_m[row, 2] = radius_m * (1 - WGS84_ECCENTRICITY_SQUARED) * math.sin(lat)
    return points_m
