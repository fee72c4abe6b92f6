"""Roads and paths: what lies within a set distance of some lines or areas."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from herdstream.models.kernel import Bools, Floats
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.habitat.plane import Plane, check_comparable, reproject

REACH_M = {"road": 3.0, "path": 1.0}
SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")

Shapes = NDArray[Any]


class Lines:
    """`parts` are single segments and polygons on the study's plane, so that the index's boxes are tight."""

    def __init__(self, parts: Shapes, reach_m: float) -> None:
        self.parts, self.reach_m = parts, reach_m
        self._tree = shapely.STRtree(parts)

    @classmethod
    def of_shapes(cls, shapes: Shapes, reach_m: float) -> Self:
        while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
            shapes = shapely.get_parts(shapes)
        dimensions = shapely.get_dimensions(shapes)
        corners, line = shapely.get_coordinates(shapes[dimensions == 1], return_index=True)
        ends = np.stack([corners[:-1], corners[1:]], axis=1)[line[:-1] == line[1:]]
        return cls(
            np.concatenate([shapely.linestrings(ends), shapely.make_valid(shapes[dimensions == 2])]), reach_m
        )

    def hold(self, points: Floats) -> Bools:
        return self.reach(shapely.points(points.reshape(-1, 2))).reshape(points.shape[:-1])

    def reach(self, shapes: Shapes) -> Bools:
        found = np.zeros(len(shapes), bool)
        found[self._tree.query(shapes, "dwithin", self.reach_m)[0]] = True
        return found

    def share_of(self, area: Any) -> float:
        """Of a polygon's area."""
        near = self.parts[self._tree.query(area, "dwithin", self.reach_m)]
        covered = shapely.union_all(shapely.buffer(near, self.reach_m, quad_segs=2))
        return float(covered.intersection(area).area / area.area) if area.area else np.nan

    def nearest(self, centre: Floats, most: int) -> "Lines":
        if len(self.parts) <= most:
            return self
        return Lines(
            self.parts[np.argsort(shapely.distance(self.parts, shapely.Point(centre)))[:most]], self.reach_m
        )


def read_lines(source: Path | str, plane: Plane, reach_m: float) -> Lines:
    """From GeoJSON, a shapefile or a GeoPackage, whose layer is named as in `map.gpkg:roads` if it has several."""
    with needs_extra("habitat"):
        import pyogrio

    path, layer = file_and_layer(source)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: roads and paths are read from {', '.join(SUFFIXES)} files")
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path.resolve()) if geometry]
        if layer not in layers and (layer or len(layers) > 1):
            raise InputError(f"{path} has the layers {', '.join(layers)}; name one, as {path}:{layers[0]}")
        about, _, binary, _ = pyogrio.raw.read(path.resolve(), layer=layer, columns=[], force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, IndexError) as error:
        raise InputError(f"{path} cannot be read as a map layer: {error}") from None
    shapes = shapely.from_wkb(np.array([], object) if binary is None else binary, on_invalid="ignore")
    crs = about["crs"]
    # GeoJSON counts as lon and lat unless it says otherwise, but is often used for plain metres.
    if (
        path.suffix.lower() in SUFFIXES[:2]
        and plane.crs is None
        and (abs(shapely.get_coordinates(shapes)) > 180).any()
    ):
        crs = None
    check_comparable(str(path), crs, plane.crs)
    shapes = shapely.transform(shapes, lambda xy: reproject(xy, crs, plane.crs))
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{path} has coordinates that are impossible in its coordinate system, {crs}")
    lines = Lines.of_shapes(shapes, reach_m)
    if not len(lines.parts):
        raise InputError(f"{path} holds no lines or areas")
    return lines


def file_and_layer(source: Path | str) -> tuple[Path, str | None]:
    file, colon, layer = str(source).rpartition(":")
    return (Path(file), layer) if colon and file.lower().endswith(".gpkg") else (Path(source), None)
