"""The part of a fine vegetation raster that a study needs, held as bits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from herdstream.models.kernel import Floats
from herdstream.models.steps.cover import BLOCK, Cover, pack
from herdstream.records.habitat.grids import Placement, Raster, Window
from herdstream.records.habitat.plane import Plane

CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Vegetation:
    placement: Placement
    cover: Cover

    @classmethod
    def read(cls, raster: Raster, window: Window, plane: Plane, centre: Floats) -> Self:
        """A cell above zero is covered."""
        covered, known = np.zeros((2, -(-window.rows // BLOCK), -(-window.columns // BLOCK), BLOCK), np.uint8)
        at_once = max(CELLS_AT_ONCE // max(window.columns, 1) // BLOCK, 1)
        for first in range(0, len(covered), at_once):
            rows = min(at_once * BLOCK, window.rows - first * BLOCK)
            values = raster.read(window._replace(row=window.row + first * BLOCK, rows=rows))
            covered[first : first + at_once], known[first : first + at_once] = (
                pack(values > 0),
                pack(values == values),
            )
        cells = raster.placement.locate(centre + np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]), plane.crs)
        width_m, height_m = np.linalg.norm(np.linalg.inv(cells[1:] - cells[0]), axis=1).tolist()
        return cls(replace(raster.placement, window=window), Cover(covered, known, (width_m, height_m)))

    def locate(self, points: Floats, plane: Plane) -> Floats:
        window = self.placement.window
        return np.asarray(self.placement.locate(points, plane.crs) - (window.column, window.row))

    def shrunk(self, most_cells: int, centre: Floats, plane: Plane) -> "Vegetation":
        blocks = Window(0, 0, *self.cover.covered.shape[:2])
        row, column, rows, columns = blocks.shrunk(most_cells // BLOCK**2, self.locate(centre, plane) / BLOCK)
        kept, whole = np.s_[row : row + rows, column : column + columns], self.placement.window
        window = Window(whole.row + row * BLOCK, whole.column + column * BLOCK, rows * BLOCK, columns * BLOCK)
        covered, known = (np.ascontiguousarray(each[kept]) for each in (self.cover.covered, self.cover.known))
        return Vegetation(replace(self.placement, window=window), Cover(covered, known, self.cover.cell_m))
