"""Roads and paths: what lies within a set distance of some lines or areas."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from herdstream.models.kernel import Bools, Floats
from herdstream.records.errors import InputError
from herdstream.records.habitat.features import Shapes, read_features
from herdstream.records.habitat.plane import Plane

REACH_M = {"road": 3.0, "path": 1.0}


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
    layer = read_features(source, plane)
    lines = Lines.of_shapes(layer.shapes, reach_m)
    if not len(lines.parts):
        raise InputError(f"{layer.path} holds no lines or areas")
    return lines
