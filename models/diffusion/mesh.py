"""A landscape of two habitats in linear finite elements.

Density is k(x) v(x), where k is 1 in the first habitat and the preference in the second, so v is continuous.
Every matrix is then the first habitat's plus k times the second's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from herdstream.models.kernel import Floats, Ints

Sparse = Any


def factorise(matrix: Sparse, ordering: str) -> Any:
    """Without pivoting, which makes it L D Lᵀ for a symmetric positive definite matrix."""
    return splu(matrix.tocsc(), ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})


@dataclass(frozen=True)
class Mesh:
    nodes_m: Floats  # [node, 2]
    triangles: Ints  # [triangle, 3]
    shares: Floats  # [habitat, triangle]
    # The integral of each node's hat function over each habitat, and over the part of it that a trap draws from.
    areas_m2: Floats  # [habitat, node]
    trap_areas_m2: tuple[Sparse, Sparse]  # [habitat][trap, node]

    @classmethod
    def with_trap_nodes(cls, nodes_m: Floats, triangles: Ints, habitats: Ints, traps: Ints) -> Self:
        """Each triangle is of habitat 0 or 1, and each node belongs wholly to a trap, or with -1 to none."""
        shares = np.array([habitats == 0, habitats == 1], float)
        thirds = shares * triangle_areas_m2(nodes_m, triangles) / 3
        areas = np.array(
            [np.bincount(triangles.ravel(), each.repeat(3), len(nodes_m)) for each in thirds], float
        )
        owned = np.flatnonzero(traps >= 0)
        first, second = (
            sparse.csr_array((each[owned], (traps[owned], owned)), (traps.max() + 1, len(nodes_m)))
            for each in areas
        )
        return cls(nodes_m, triangles, shares, areas, (first, second)).renumbered()

    def renumbered(self) -> Self:
        """In the order that keeps the factors of its matrices sparse."""
        links = sum(abs(each) for each in self.stiffness) + sparse.eye_array(len(self.nodes_m))
        places = factorise(links + sparse.diags_array(links.sum(axis=1)), "MMD_AT_PLUS_A").perm_c
        order = np.argsort(places)
        first, second = (each[:, order] for each in self.trap_areas_m2)
        triangles = places[self.triangles].astype(np.int64)
        return type(self)(
            self.nodes_m[order], triangles, self.shares, self.areas_m2[:, order], (first, second)
        )

    @cached_property
    def has_two_habitats(self) -> bool:
        return bool(self.shares.any(axis=1).all())

    @property
    def _drawn_m2(self) -> Sparse:
        return self.trap_areas_m2[0] + self.trap_areas_m2[1]

    @property
    def catchments_m2(self) -> Floats:
        areas: Floats = self._drawn_m2.sum(axis=1)
        return areas

    @cached_property
    def traps_m(self) -> Floats:
        centres: Floats = self._drawn_m2 @ self.nodes_m / self.catchments_m2[:, None]
        return centres

    def distances_m(self, traps: Ints, others: Ints) -> Floats:
        distances: Floats = np.linalg.norm(self.traps_m[traps] - self.traps_m[others], axis=1)
        return distances

    @property
    def trap_pieces(self) -> Ints:
        """Traps have the same number if triangles join them."""
        pieces: Ints = connected_components(sum(self.mass))[1][self._drawn_m2.argmax(axis=1)]
        return pieces

    def with_preference(self, theta: Floats) -> Floats:
        """In one habitat there is no preference to estimate, and its column of zeros is put in here."""
        return theta if self.has_two_habitats else np.insert(theta, 0, 0, axis=-1)

    def _assembled(self, form: Any) -> list[Sparse]:
        corners = np.ascontiguousarray((self.nodes_m - self.nodes_m.mean(axis=0)).T)
        basis = skfem.Basis(skfem.MeshTri(corners, self.triangles.T.copy()), skfem.ElementTriP1())
        weighted = skfem.BilinearForm(lambda u, v, given: given.share * form(u, v))
        return [
            sparse.csr_array(weighted.assemble(basis, share=each[:, None] * np.ones_like(basis.dx)))
            for each in self.shares
        ]

    @cached_property
    def mass(self) -> list[Sparse]:
        return self._assembled(lambda u, v: u * v)

    @cached_property
    def stiffness(self) -> list[Sparse]:
        return self._assembled(lambda u, v: (u.grad * v.grad).sum(axis=0))

    @cached_property
    def positive_stiffness(self) -> list[Sparse]:
        """Without the backward flows opposite obtuse angles, which can make a density negative."""
        flows = [-each.multiply(each < -1e-9) for each in self.stiffness]
        return [sparse.diags_array(each.sum(axis=1)) - each for each in flows]

    @property
    def added_flow(self) -> float:
        """By what share `positive_stiffness` speeds diffusion up, over the whole mesh."""
        centred = self.nodes_m - self.nodes_m.mean(axis=0)
        kept, whole = (
            np.sum(centred * (sum(each) @ centred)) for each in (self.positive_stiffness, self.stiffness)
        )
        return float(kept / whole - 1)


def triangle_areas_m2(nodes_m: Floats, triangles: Ints) -> Floats:
    (x1, y1), (x2, y2) = (nodes_m[triangles[:, 1:]] - nodes_m[triangles[:, :1]]).transpose(1, 2, 0)
    areas: Floats = np.abs(x1 * y2 - x2 * y1) / 2
    return areas
