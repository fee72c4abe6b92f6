"""A LAS or LAZ point cloud, turned into rasters of vegetation and of the ground's elevation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj

from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps import terrain
from herdstream.records.errors import InputError
from herdstream.records.extras import needs_extra
from herdstream.records.habitat.grids import NO_BYTE, Grid, Placement, Window

with needs_extra("habitat"):
    import laspy

CELL_M = 0.2
# In a sparser cloud the cells grow, or a bush would fall apart into specks.
POINTS_PER_CELL = 4
CELLS_TO_A_GROUND_CELL = 5
LEAST_HEIGHT_M = 0.3
LEAST_OBJECT_M2 = 2.0
MOST_CELLS = 1_000_000_000
POINTS_AT_ONCE = 1_000_000
GROUND, NOISE = 2, (7, 18)


class Survey(NamedTuple):
    vegetation: Grid
    elevation: Grid
    note: str


@dataclass(frozen=True)
class _Cloud:
    path: Path
    crs: str | None
    west: float
    north: float
    unit_m: float
    size_m: tuple[float, float]  # South, then east.

    def points(self) -> Iterator[tuple[Floats, Floats, Ints]]:
        """Metres (south, east) of the corner, heights in metres, and classes."""
        with laspy.open(self.path) as file:
            for chunk in file.chunk_iterator(POINTS_AT_ONCE):
                classes = np.asarray(chunk.classification)
                at_m = (
                    np.column_stack([self.north - np.asarray(chunk.y), np.asarray(chunk.x) - self.west])
                    * self.unit_m
                )
                good = ~np.isin(classes, NOISE) & ~np.asarray(chunk.withheld, bool)
                good &= ((at_m >= 0) & (at_m <= self.size_m)).all(axis=1)
                yield at_m[good], np.asarray(chunk.z)[good] * self.unit_m, classes[good]

    def shape(self, cell_m: float) -> tuple[int, int]:
        return int(self.size_m[0] / cell_m) + 1, int(self.size_m[1] / cell_m) + 1

    def grid(self, values: Any, cell_m: float) -> Grid:
        per = self.unit_m / cell_m
        to_cell = (per, 0.0, -self.west * per, 0.0, -per, self.north * per)
        return Grid(Placement(self.crs, to_cell, Window(0, 0, *values.shape)), values[None])


def read_point_cloud(path: Path | str) -> Survey:
    """The file is read a few times over, a part at a time, so only the rasters must fit in memory."""
    try:
        return _survey(_open(Path(path)))
    except InputError:
        raise
    except (laspy.LaspyException, OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as a LAS or LAZ file: {error}") from None


def _open(path: Path) -> _Cloud:
    with laspy.open(path) as file:
        header = file.header
    crs: pyproj.CRS | None = header.parse_crs()
    if crs is not None and crs.is_geographic:
        raise InputError(f"{path} is in degrees; save it in a projected coordinate system")
    unit_m = crs.axis_info[0].unit_conversion_factor if crs else 1.0
    west, north = math.floor(header.mins[0]), math.ceil(header.maxs[1])
    size_m = ((north - header.mins[1] + 0.01) * unit_m, (header.maxs[0] - west + 0.01) * unit_m)
    if not header.point_count:
        raise InputError(f"{path} holds no points")
    if (area_m2 := size_m[0] * size_m[1]) > MOST_CELLS * CELL_M**2:
        raise InputError(
            f"{path} spans {area_m2 / 1e6:,.0f} km², over the limit of {MOST_CELLS * CELL_M**2 / 1e6:.0f}; clip it"
        )
    return _Cloud(path, crs.to_2d().to_wkt() if crs else None, west, north, unit_m, size_m)


def _cells(at_m: Floats, cell_m: float) -> tuple[Ints, ...]:
    return tuple((at_m / cell_m).astype(np.int64).T)


def _survey(cloud: _Cloud) -> Survey:
    plot_m, points, ground_points = 4.0, 0, 0
    surveyed = np.zeros(cloud.shape(plot_m), bool)
    for at_m, _, classes in cloud.points():
        surveyed[_cells(at_m, plot_m)] = True
        points, ground_points = points + len(classes), ground_points + int((classes == GROUND).sum())
    if not points:
        raise InputError(f"{cloud.path} holds only noise")
    cell_m = max(CELL_M, round(math.sqrt(POINTS_PER_CELL * surveyed.sum() * plot_m**2 / points), 1))
    coarse_m = cell_m * CELLS_TO_A_GROUND_CELL
    ground_m, known = _ground_m(cloud, coarse_m, classified=ground_points > 0)

    covered = np.zeros(np.multiply(known.shape, CELLS_TO_A_GROUND_CELL), np.uint8)
    for at_m, height_m, classes in cloud.points():
        above = (height_m - terrain.height_at(ground_m, at_m / coarse_m) > LEAST_HEIGHT_M) & (
            classes != GROUND
        )
        covered[_cells(at_m[above], cell_m)] = 1
    terrain.drop_small_objects(covered, math.ceil(LEAST_OBJECT_M2 / cell_m**2 - 1e-6))
    by_ground_cell = covered.reshape(len(known), CELLS_TO_A_GROUND_CELL, -1, CELLS_TO_A_GROUND_CELL)
    np.copyto(by_ground_cell, NO_BYTE, where=~known[:, None, :, None])
    return Survey(
        cloud.grid(covered, cell_m),
        cloud.grid(np.where(known, ground_m, np.nan).astype(np.float32), coarse_m),
        f"The point cloud's {points:,} points gave vegetation at {cell_m:g} m and elevation at {coarse_m:g} m. "
        + (
            "The ground is the file's own class."
            if ground_points
            else "A morphological filter found the ground."
        ),
    )


def _ground_m(cloud: _Cloud, cell_m: float, *, classified: bool) -> tuple[Floats, Any]:
    """The mean height of each cell's ground points, filled in under cover; and which cells were surveyed."""
    shape = cloud.shape(cell_m)
    ceiling_m = None
    if not classified:
        lowest_m = np.full(shape, np.inf)
        for at_m, height_m, _ in cloud.points():
            np.minimum.at(lowest_m, _cells(at_m, cell_m), height_m)
        ceiling_m = terrain.ground_ceiling_m(lowest_m, cell_m, LEAST_HEIGHT_M)
    totals_m, counts, known = np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)
    for at_m, height_m, classes in cloud.points():
        cells = _cells(at_m, cell_m)
        known[cells] = True
        ground = classes == GROUND if ceiling_m is None else height_m <= ceiling_m[cells]
        np.add.at(totals_m, cells, height_m * ground)
        np.add.at(counts, cells, 1.0 * ground)
    return terrain.filled(totals_m / np.where(counts, counts, np.nan)), known
