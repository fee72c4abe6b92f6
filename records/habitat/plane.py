"""A flat map in metres for a whole study, and the way from it to any layer's coordinates."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pyproj

from herdstream.models.geodesy import MEAN_RADIUS_M, centre_of
from herdstream.models.kernel import Floats
from herdstream.records.errors import InputError

LON_LAT = "EPSG:4326"


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"a layer's coordinate system cannot be related to the fixes': {error}") from None


def reproject(xy: Floats, source: str | None, target: str | None) -> Floats:
    """Points [..., 2] in another system, NaN where it has no place for them. None stands for the other one."""
    if source is None or target is None or source == target or not xy.size:
        return xy
    x, y = xy.reshape(-1, 2).T
    moved = np.column_stack(_transformer(source, target).transform(x, y)).reshape(xy.shape)
    return np.where(np.isfinite(moved), moved, np.nan)


def check_comparable(layer: str, layer_crs: str | None, fixes_crs: str | None) -> None:
    """Refuse a layer and fixes that cannot be laid over each other."""
    if layer_crs is None and fixes_crs is not None:
        raise InputError(
            f"{layer} states no coordinate system, so lon and lat cannot be placed on it. "
            "Give it one, for example with gdal_edit -a_srs or in QGIS."
        )
    if layer_crs is not None and fixes_crs is None and pyproj.CRS(layer_crs).is_geographic:
        raise InputError(
            f"{layer} is in degrees and the fixes have only x and y: give their system with --crs"
        )


@dataclass(frozen=True)
class Plane:
    """A stereographic projection about the study's centre, or with no `crs` the fixes' own x and y.

    Habitat, trails and sleep sites need coordinates that stay put, which models/geodesy.py does not give.
    """

    crs: str | None = None

    @classmethod
    def around(cls, lon_lat: Floats) -> Self:
        lon, lat = centre_of(lon_lat, planar=False)
        return cls(f"+proj=sterea +lat_0={lat:.2f} +lon_0={lon:.2f} +datum=WGS84 +units=m +type=crs")

    def from_lon_lat(self, lon_lat: Floats) -> Floats:
        return reproject(lon_lat, LON_LAT, self.crs)

    def to_lon_lat(self, xy: Floats) -> Floats:
        return reproject(xy, self.crs, LON_LAT)

    def stretch(self, xy: Floats) -> Floats:
        """Metres on the plane to a metre on the ground: 1.006 at 1,000 km from the centre. Angles are true."""
        squared_m2: Floats = (xy**2).sum(axis=-1)
        return 1 + squared_m2 * (0.0 if self.crs is None else 1 / (2 * MEAN_RADIUS_M) ** 2)
