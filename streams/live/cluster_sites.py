"""The sites of a space-use model on the map: polygons, or the cells of a square grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely

from herdstream.models.clusters.membership import UNSEEN
from herdstream.models.kernel import Floats, Ints
from herdstream.records.habitat.features import Shapes
from herdstream.records.habitat.plane import Plane

ELSEWHERE = "elsewhere"
# Loosely, the land that an animal could be on when it is at no site. It lets unlike maps be compared.
ELSEWHERE_M2 = 1e10
_POINTS_AT_ONCE = 200_000


def cell_keys(xy: Floats, cell_m: float) -> Ints:
    cells = np.clip(np.floor(xy / cell_m), -(2**30), 2**30).astype(np.int64)
    return np.asarray((cells[:, 0] << 32) + cells[:, 1])


@dataclass(frozen=True)
class SiteMap:
    plane: Plane
    names: list[str]
    # On the plane. The site that stands for all land outside the polygons has None.
    shapes: Shapes
    cell_m: float | None = None

    @classmethod
    def grid(cls, plane: Plane, xy: Floats, cell_m: float) -> "SiteMap":
        """The cells that hold some points, from west to east."""
        first = np.unique(cell_keys(xy, cell_m), return_index=True)[1]
        cells = np.floor(xy[first] / cell_m)
        names = [f"E{east:.0f}N{north:.0f}" for east, north in cells - cells.min(axis=0)]
        return cls(plane, names, shapely.box(*(cells.T * cell_m), *((cells.T + 1) * cell_m)), cell_m)

    def take(self, sites: Ints) -> "SiteMap":
        return SiteMap(self.plane, [self.names[site] for site in sites], self.shapes[sites], self.cell_m)

    @cached_property
    def centres(self) -> Floats:
        middles = shapely.point_on_surface(self.shapes)
        return np.column_stack([shapely.get_x(middles), shapely.get_y(middles)])

    @cached_property
    def areas_m2(self) -> Floats:
        """With one more at the end, for UNSEEN."""
        return np.asarray(np.nan_to_num(np.append(shapely.area(self.shapes), np.nan), nan=ELSEWHERE_M2))

    @cached_property
    def _tree(self) -> Any:
        shapely.prepare(self.shapes)
        return shapely.STRtree(self.shapes)

    def locate(self, xy: Floats) -> Ints:
        """Where polygons overlap, the smallest wins, as a waterhole does in a paddock."""
        if self.cell_m is not None:
            cells = pd.Index(cell_keys(self.centres, self.cell_m))
            return np.asarray(cells.get_indexer(pd.Index(cell_keys(xy, self.cell_m))), np.int64)
        outside = np.flatnonzero(shapely.is_missing(self.shapes))
        found = np.full(len(xy), outside[0] if len(outside) else UNSEEN)
        for first in range(0, len(xy), _POINTS_AT_ONCE):
            part = xy[first : first + _POINTS_AT_ONCE]
            point, site = self._tree.query(shapely.points(part))
            inside = np.flatnonzero(shapely.intersects_xy(self.shapes[site], part[point]))
            inside = inside[np.lexsort([site[inside], self.areas_m2[site[inside]]])]
            placed, smallest = np.unique(point[inside], return_index=True)
            found[first + placed] = site[inside[smallest]]
        return found

    def features(self, properties: list[dict[str, Any]]) -> dict[str, Any]:
        """A GeoJSON FeatureCollection, given properties for each site."""
        outlines = shapely.transform(self.shapes, lambda xy: self.plane.to_lon_lat(xy).round(7))
        features = [
            {"type": "Feature", "geometry": shapely.geometry.mapping(outline), "properties": own}
            for outline, own in zip(outlines, properties, strict=True)
            if outline is not None
        ]
        return {"type": "FeatureCollection", "features": features}
