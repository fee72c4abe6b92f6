"""The shapes of a GeoJSON file, a GeoPackage or a shapefile, on a study's plane."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.habitat.plane import LON_LAT, Plane, check_comparable, reproject

GEOJSON = (".geojson", ".json")
SUFFIXES = (*GEOJSON, ".gpkg", ".shp")

Shapes = NDArray[Any]


class Features(NamedTuple):
    path: Path
    plane: Plane
    shapes: Shapes
    fields: dict[str, NDArray[Any]]


def read_features(source: Path | str, plane: Plane | None) -> Features:
    """One of several layers is named as in `map.gpkg:roads`. With no plane, it is one around the shapes."""
    with needs_extra("habitat"):
        import pyogrio

    path, layer = file_and_layer(source)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: lines and polygons are read from {', '.join(SUFFIXES)} files")
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path.resolve()) if geometry]
        if layer not in layers and (layer or len(layers) > 1):
            raise InputError(f"{path} has the layers {', '.join(layers)}; name one, as {path}:{layers[0]}")
        about, _, binary, columns = pyogrio.raw.read(path.resolve(), layer=layer, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, IndexError) as error:
        raise InputError(f"{path} cannot be read as a map layer: {error}") from None
    shapes = shapely.from_wkb(np.array([], object) if binary is None else binary, on_invalid="ignore")
    corners, crs = shapely.get_coordinates(shapes), about["crs"]
    # GeoJSON counts as lon and lat unless it says otherwise, but is often used for plain metres.
    if path.suffix.lower() in GEOJSON and crs == LON_LAT and (abs(corners) > (360, 90)).any():
        crs = None
    own = plane or (Plane.around(reproject(corners, crs, LON_LAT)) if crs and len(corners) else Plane())
    if len(corners):
        check_comparable(str(path), crs, own.crs)
    shapes = shapely.transform(shapes, lambda xy: reproject(xy, crs, own.crs))
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{path} has coordinates that are impossible in its coordinate system, {crs}")
    return Features(path, own, shapes, dict(zip(about["fields"], columns, strict=True)))


def file_and_layer(source: Path | str) -> tuple[Path, str | None]:
    file, colon, layer = str(source).rpartition(":")
    return (Path(file), layer) if colon and file.lower().endswith(".gpkg") else (Path(source), None)
