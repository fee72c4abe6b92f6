"""Telling the ground from what stands on it, in rasters made from a point cloud."""

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, ndimage, spatial

from herdstream.models.kernel import Floats

WIDEST_OBJECT_M = 40.0
# A hill may fall away this steeply from its top, and still be ground.
HILL_SLOPE = 0.15
ROWS_AT_ONCE = 1024


def _nearest_filled(surface: Floats) -> Floats:
    nearest = ndimage.distance_transform_edt(
        ~np.isfinite(surface), return_distances=False, return_indices=True
    )
    return np.asarray(surface[tuple(nearest)])


def filled(surface: Floats) -> Floats:
    """Holes are bridged linearly from their rims, or outside them take the nearest height."""
    holes = ~np.isfinite(surface)
    rims = ndimage.binary_dilation(holes) & ~holes
    surface = surface.copy()
    if rims.sum() > 3:
        try:
            surface[holes] = interpolate.griddata(np.argwhere(rims), surface[rims], np.argwhere(holes))
        except spatial.QhullError:
            return _nearest_filled(surface)
    return _nearest_filled(surface)


def ground_ceiling_m(lowest_m: Floats, cell_m: float, least_height_m: float) -> Floats:
    """The height up to which a cell's points are ground, from each cell's lowest. NaN where none is.

    A progressive morphological filter: openings of growing width shave off whatever is narrower than
    themselves, and a cell that loses more in one go than a hilltop would holds no ground.
    """
    surface_m, ground = _nearest_filled(lowest_m), np.isfinite(lowest_m)
    widest = max(int(WIDEST_OBJECT_M / 2 / cell_m), 1)
    # Mirrored about its own height, a slope runs on past the edge, where it would otherwise look like a ridge.
    surface_m = np.pad(surface_m, widest, "reflect", reflect_type="odd")
    inner = np.s_[widest:-widest, widest:-widest]
    for reach in range(1, widest + 1):
        opened_m = ndimage.grey_opening(surface_m, size=2 * reach + 1)
        ground &= (surface_m - opened_m)[inner] <= least_height_m + min(HILL_SLOPE * reach * cell_m, 1.0)
        surface_m = opened_m
    rise_m = np.abs(np.gradient(np.pad(filled(np.where(ground, lowest_m, np.nan)), 1, "edge"))).sum(axis=0)
    return np.where(ground, lowest_m + rise_m[1:-1, 1:-1] + least_height_m, np.nan)


def height_at(surface: Floats, cells: Floats) -> Floats:
    """Between the cells' centres, at [point, (row, column)] from the corner."""
    return np.asarray(ndimage.map_coordinates(surface, cells.T - 0.5, order=1, mode="nearest"))


def drop_small_objects(covered: NDArray[np.uint8], least_cells: int) -> None:
    """In place, a strip at a time. Cells that touch at a corner are one object, as in the paper."""
    for first in range(0, len(covered), ROWS_AT_ONCE):
        # An object that reaches the edge of this margin is large enough already.
        top = max(first - least_cells, 0)
        objects, _ = ndimage.label(covered[top : first + ROWS_AT_ONCE + least_cells], np.ones((3, 3)))
        small = np.bincount(objects.ravel()) < least_cells
        covered[first : first + ROWS_AT_ONCE][small[objects[first - top :][:ROWS_AT_ONCE]]] = 0
