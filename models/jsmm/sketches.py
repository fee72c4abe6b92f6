"""A quadratic sketch of each species' log-likelihood, learnt from the values that a chain has seen.

Sketches only shape proposals. A poor one slows a chain down, and does not change what it converges to.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from herdstream.models.kernel import Floats

RIDGE = 1e-6


@dataclass
class Sketches:
    """slope · θ − θᵀ curvature θ / 2, for each species."""

    slope: Floats
    curvature: Floats

    @classmethod
    def flat(cls, species: int, size: int) -> Self:
        return cls(np.zeros((species, size)), np.zeros((species, size, size)))

    def at(self, theta: Floats) -> Floats:
        values: Floats = (theta * (self.slope - times(self.curvature, theta) / 2)).sum(axis=1)
        return values

    def learn(self, theta: Floats, values: Floats, weights: Floats) -> None:
        """Weighted least squares on [trial, species, ...]. A species with too few good trials is left alone."""
        size = theta.shape[2]
        rows, columns = np.triu_indices(size)
        for species in np.flatnonzero((weights > 0.01).sum(axis=0) >= 1.5 * (1 + size + len(rows))):
            used = weights[:, species] > 0
            points, weight = theta[used, species], weights[used, species] / weights[used, species].sum()
            centre = weight @ points
            spread = (points - centre).T * weight @ (points - centre)
            variances, axes = np.linalg.eigh(spread)
            whiten = axes / np.sqrt(np.maximum(variances, 1e-18))
            z = (points - centre) @ whiten
            design = np.column_stack([np.ones(len(z)), z, z[:, rows] * z[:, columns]])
            seen = values[used, species]
            fitted = np.linalg.solve(
                design.T * weight @ design + RIDGE * np.eye(design.shape[1]),
                design.T @ (weight * (seen - weight @ seen)),
            )
            half = np.zeros((size, size))
            half[rows, columns] = -fitted[1 + size :]
            bends, directions = np.linalg.eigh(half + half.T)
            directions = whiten @ directions
            self.curvature[species] = directions * np.maximum(bends, 0) @ directions.T
            self.slope[species] = whiten @ fitted[1 : 1 + size] + self.curvature[species] @ centre


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each species' matrix times its vector."""
    return (matrices @ vectors[:, :, None])[:, :, 0]
