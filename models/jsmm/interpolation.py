"""Lagrange interpolation on evenly spaced logarithms, of distances and of step scales."""

from functools import cache

import numpy as np

from herdstream.models.kernel import Floats

# With these, exp(−d/α) is right to about twelve decimal places.
POINTS, SPACING = 8, 0.05


@cache
def _coefficients(points: int) -> Floats:
    nodes = np.arange(points, dtype=float) + 1 - points // 2
    return np.linalg.inv(np.vander(nodes, increasing=True)).T


def lagrange_weights(fraction: Floats, points: int = POINTS) -> Floats:
    """[node, value], for values that lie this far between the two middle nodes."""
    return _coefficients(points) @ np.vander(fraction, points, increasing=True).T
