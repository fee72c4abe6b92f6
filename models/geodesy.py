"""Positions in metres.

There is no fixed projection. An animal's steps are measured around its own position, and a herd's shape
around its centre at that moment, each with true distances from that point. So zone edges, the antimeridian
and studies that span a continent need no care. Setting up a pyproj projection for each animal and minute
would cost far more than the measures themselves.
"""

import math

import numpy as np

from herdstream.models.kernel import Floats, Ints, kernel

WGS84_RADIUS_M = 6_378_137.0
WGS84_ECCENTRICITY_SQUARED = 6.69437999014e-3
MEAN_RADIUS_M = 6_371_008.8


def to_space(positions: Floats, planar: bool) -> Floats:
    """Points in three dimensions, in metres, from lon/lat or from x/y."""
    return np.column_stack([positions, np.zeros(len(positions))]) if planar else _earth_centred(positions)


def centre_of(positions: Floats, planar: bool) -> Floats:
    """The mean of some positions, of which one must be known, in their own coordinates."""
    x_m, y_m, z_m = to_space(positions[~np.isnan(positions[:, 0])], planar).mean(axis=0)
    if planar:
        return np.array([x_m, y_m])
    return np.degrees(
        [math.atan2(y_m, x_m), math.atan2(z_m, math.hypot(x_m, y_m) * (1 - WGS84_ECCENTRICITY_SQUARED))]
    )


def metres_from(
    origins: Floats, positions: Floats, planar: bool, origin_of_row: Ints | None = None
) -> Floats:
    """East and north of each position from its origin, which by default is the one in the same row."""
    rows = np.arange(len(positions)) if origin_of_row is None else origin_of_row
    if planar:
        return np.subtract(positions, origins[rows])
    return _east_and_north(origins, _earth_centred(origins), _earth_centred(positions), rows)


def around_centre_m(positions: Floats, planar: bool, centre: Floats | None = None) -> Floats:
    centre = centre_of(positions, planar) if centre is None else centre
    return metres_from(centre[None], positions, planar, np.zeros(len(positions), np.int64))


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


@kernel()
def _east_and_north(origins: Floats, origins_m: Floats, points_m: Floats, origin_of_row: Ints) -> Floats:
    axes = np.empty((len(origins), 4))
    for origin in range(len(origins)):
        lon, lat = math.radians(origins[origin, 0]), math.radians(origins[origin, 1])
        axes[origin, 0], axes[origin, 1] = math.sin(lon), math.cos(lon)
        axes[origin, 2], axes[origin, 3] = math.sin(lat), math.cos(lat)
    found_m = np.empty((len(points_m), 2))
    for row, origin in enumerate(origin_of_row):
        x_m = points_m[row, 0] - origins_m[origin, 0]
        y_m = points_m[row, 1] - origins_m[origin, 1]
        z_m = points_m[row, 2] - origins_m[origin, 2]
        east_m = axes[origin, 1] * y_m - axes[origin, 0] * x_m
        north_m = axes[origin, 3] * z_m - axes[origin, 2] * (axes[origin, 1] * x_m + axes[origin, 0] * y_m)
        chord_m = math.sqrt(x_m**2 + y_m**2 + z_m**2)
        stretch = 1.0
        if chord_m > 100:
            arc_m = 2 * MEAN_RADIUS_M * math.asin(min(chord_m / (2 * MEAN_RADIUS_M), 1.0))
            stretch = arc_m / max(math.hypot(east_m, north_m), 1e-9)
        found_m[row, 0], found_m[row, 1] = east_m * stretch, north_m * stretch
    return found_m
