"""A mesh from traps and any map of two habitats.

A square is cut into right isosceles triangles, which are halved near traps and along habitat edges. No angle is
obtuse, so no density turns negative, and no map is too ragged. Triangles do not follow the edges or the rims of the
traps: each takes its share of what lies in it, so areas are right.
"""

from collections.abc import Callable

import numpy as np
import skfem
from scipy import sparse
from scipy.spatial import KDTree

from herdstream.models.diffusion.mesh import Mesh, triangle_areas_m2
from herdstream.models.kernel import Bools, Floats

# A triangle's short side is at most this share of its distance from the nearest trap, down to this many radii.
OPEN_GRADING, EDGE_GRADING, FINEST_RADII = 0.5, 0.25, 0.7
# The reflecting border lies this many widths of the array of traps beyond it, and at least this many radii.
MARGIN_WIDTHS, LEAST_MARGIN_RADII = 1.5, 50
PROBES_ALONG, SAMPLES_ALONG = 3, 8

# Whether each point [..., 2] is in the second habitat.
Cover = Callable[[Floats], Bools]


class TooManyNodes(ValueError):
    pass


def _sample_weights(along: int) -> Floats:
    """[point, corner]: the centres of along² equal parts of a triangle."""
    upright = [(i + 1 / 3, j + 1 / 3) for i in range(along) for j in range(along - i)]
    inverted = [(i + 2 / 3, j + 2 / 3) for i in range(along) for j in range(along - i - 1)]
    places = np.array(upright + inverted) / along
    return np.column_stack([places, 1 - places.sum(axis=1)])


def build_mesh(traps_m: Floats, radius_m: float, cover: Cover, detail: float, most_nodes: int) -> Mesh:
    """Where the circles of two traps overlap, a place belongs to the nearer."""
    width_m, finest_m = np.ptp(traps_m, axis=0).max(), FINEST_RADII * radius_m / detail
    wanted_m = width_m + 2 * max(MARGIN_WIDTHS * width_m, LEAST_MARGIN_RADII * radius_m)
    coarsest_m = finest_m * 2 ** np.floor(np.log2(wanted_m / 6 / finest_m))
    cells = np.ceil(wanted_m / coarsest_m)
    ticks = (np.arange(cells + 1) - cells / 2) * coarsest_m
    centre, traps = (traps_m.min(axis=0) + traps_m.max(axis=0)) / 2, KDTree(traps_m)
    grid = skfem.MeshTri.init_tensor(ticks, ticks)
    while True:
        nodes_m, triangles = grid.p.T + centre, grid.t.T.astype(np.int64)
        if len(nodes_m) > most_nodes:
            raise TooManyNodes
        sides_m = np.sqrt(2 * triangle_areas_m2(nodes_m, triangles))
        distances_m = traps.query(nodes_m[triangles].mean(axis=1))[0] / detail
        can_split = sides_m > 1.01 * finest_m
        is_coarse = can_split & (sides_m > OPEN_GRADING * distances_m)
        unsure = can_split & ~is_coarse & (sides_m > EDGE_GRADING * distances_m)
        is_second = cover(_sample_weights(PROBES_ALONG) @ nodes_m[triangles[unsure]])
        is_coarse[unsure] = is_second.any(axis=1) & ~is_second.all(axis=1)
        if not is_coarse.any():
            break
        grid = grid.refined(np.flatnonzero(is_coarse))

    weights = _sample_weights(SAMPLES_ALONG)
    points = weights @ nodes_m[triangles]
    is_second, (distances_m, nearest) = cover(points), traps.query(points, distance_upper_bound=radius_m)
    part_m2 = triangle_areas_m2(nodes_m, triangles)[:, None] / len(weights)
    areas, trap_areas = [], []
    for is_own in (~is_second, is_second):
        areas.append(np.bincount(triangles.ravel(), (is_own @ weights * part_m2).ravel(), len(nodes_m)))
        triangle, point = np.nonzero(is_own & np.isfinite(distances_m))
        places = nearest[triangle, point].repeat(3), triangles[triangle].ravel()
        drawn = (part_m2[triangle] * weights[point]).ravel()
        trap_areas.append(sparse.csr_array((drawn, places), (len(traps_m), len(nodes_m))))
    shares = np.array([1 - is_second.mean(axis=1), is_second.mean(axis=1)])
    return Mesh(nodes_m, triangles, shares, np.array(areas), (trap_areas[0], trap_areas[1])).renumbered()
