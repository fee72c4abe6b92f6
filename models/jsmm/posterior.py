"""Draws from the posterior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from herdstream.models.jsmm.hierarchy import Community
from herdstream.models.kernel import Floats


class Posterior(NamedTuple):
    """Each array starts with [chain, draw], or after `pooled` with [draw]."""

    theta: Floats  # [..., species, parameter]
    effects: Floats  # [..., trait, parameter]
    covariance: Floats  # [..., parameter, parameter]
    rho: Floats
    shared: Floats  # [..., shared parameter]

    def pooled(self, most: int | None = None) -> "Posterior":
        """The chains end to end, evenly thinned to at most this many draws."""
        count = self.rho.size
        kept = np.linspace(0, count - 1, min(most or count, count)).round().astype(int)
        return Posterior(*(each.reshape(count, *each.shape[2:])[kept] for each in self))

    def flat(self) -> Floats:
        """[chain, draw, quantity]: Θ, Z, the shared parameters, ρ, and the upper triangle of Σ."""
        rows, columns = np.triu_indices(self.covariance.shape[-1])
        parts = (self.theta, self.effects, self.shared, self.rho, self.covariance[..., rows, columns])
        return np.concatenate(
            [each.reshape(*self.rho.shape, each.size // self.rho.size) for each in parts], axis=-1
        )

    def each_draw(self) -> Iterator[tuple[Floats, Community]]:
        """Of pooled draws."""
        for theta, effects, covariance, rho in zip(*self[:4], strict=True):
            yield theta, Community(effects, covariance, float(rho))
