"""Θ ~ MatrixNormal(T Z, ρ C + (1 − ρ) I, Σ), and draws of Z, Σ and ρ given Θ.

Everything is done in the eigenbasis of C, where species are independent, so no Kronecker product is formed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from herdstream.models.kernel import Floats

RHO_GRID = np.linspace(0, 1, 101)
RHO_PRIOR = np.where(RHO_GRID == 0, 0.5, 0.005)


class Community(NamedTuple):
    effects: Floats  # Z [trait, parameter]
    covariance: Floats  # Σ [parameter, parameter]
    rho: float


@dataclass(frozen=True)
class Hierarchy:
    """The defaults are the priors of Ovaskainen et al.'s code."""

    traits: Floats  # T [species, trait], with any intercept
    correlation: Floats | None = None  # C. Without it ρ is 0.
    effect_variance: float = 100.0
    # Σ is inverse Wishart with the identity as its scale, and this many more degrees of freedom than rows.
    extra_freedom: float = 0.0

    @cached_property
    def _eigen(self) -> tuple[Floats, Floats | None]:
        if self.correlation is None:
            return np.ones(len(self.traits)), None
        values, vectors = np.linalg.eigh(self.correlation)
        # Rounding can leave twins with an eigenvalue just below zero.
        return np.maximum(values, 1e-9), vectors

    def rotate(self, rows: Floats) -> Floats:
        vectors = self._eigen[1]
        return rows if vectors is None else vectors.T @ rows

    def rotate_back(self, rows: Floats) -> Floats:
        vectors = self._eigen[1]
        return rows if vectors is None else vectors @ rows

    def variances(self, rho: float) -> Floats:
        """The eigenvalues of ρ C + (1 − ρ) I, smallest first."""
        return rho * self._eigen[0] + (1 - rho)

    @cached_property
    def _rotated_traits(self) -> Floats:
        return self.rotate(self.traits)

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """For each ρ, the inverse eigenvalues and the log determinant."""
        variances = np.array([self.variances(rho) for rho in RHO_GRID])
        return 1 / variances, np.log(variances).sum(axis=1)

    def draw_community(self, theta: Floats, now: Community, rng: Generator) -> Community:
        """Z given the rest, then ρ with Σ integrated out, since the two trade against each other, then Σ."""
        rotated = self.rotate(theta)
        effects = self._draw_effects(rotated, now, rng)
        residuals = rotated - self._rotated_traits @ effects
        species, size = theta.shape
        freedom = size + self.extra_freedom + species
        if self.correlation is None:
            return Community(
                effects, inverse_wishart(freedom, np.eye(size) + residuals.T @ residuals, rng), 0.0
            )
        weights, log_determinants = self._grid
        squares = (residuals[:, :, None] * residuals[:, None]).reshape(species, -1)
        scales = np.eye(size) + (weights @ squares).reshape(-1, size, size)
        log_odds = np.log(RHO_PRIOR) - (size * log_determinants + freedom * np.linalg.slogdet(scales)[1]) / 2
        cumulative = np.exp(log_odds - log_odds.max()).cumsum()
        index = cumulative.searchsorted(rng.random() * cumulative[-1])
        return Community(effects, inverse_wishart(freedom, scales[index], rng), float(RHO_GRID[index]))

    def _draw_effects(self, rotated: Floats, now: Community, rng: Generator) -> Floats:
        weighted = self._rotated_traits.T / self.variances(now.rho)
        by_trait, trait_axes = np.linalg.eigh(weighted @ self._rotated_traits)
        by_parameter, parameter_axes = np.linalg.eigh(now.covariance)
        precision = np.maximum(by_trait, 0)[:, None] / by_parameter + 1 / self.effect_variance
        pull = trait_axes.T @ (weighted @ rotated) @ parameter_axes / by_parameter
        drawn = (pull + np.sqrt(precision) * rng.standard_normal(pull.shape)) / precision
        effects: Floats = trait_axes @ drawn @ parameter_axes.T
        return effects

    def draw_centres(self, theta: Floats, now: Community, rng: Generator) -> tuple[Floats, float]:
        """Split off what relatives share, which leaves each species an independent N(centre, share × Σ)."""
        expected = self.traits @ now.effects
        if now.rho == 0:
            return expected, 1.0
        variances = self.variances(now.rho)
        share = float(variances[0])
        common = (1 - share / variances)[:, None]
        noise = rng.standard_normal(theta.shape) @ np.linalg.cholesky(now.covariance).T
        shared = common * self.rotate(theta - expected) + np.sqrt(share * common) * noise
        return expected + self.rotate_back(shared), share

    def draw_species(self, now: Community, rng: Generator) -> Floats:
        """Θ from the hierarchy alone."""
        expected = self.traits @ now.effects
        noise = rng.standard_normal(expected.shape) @ np.linalg.cholesky(now.covariance).T
        return expected + self.rotate_back(np.sqrt(self.variances(now.rho))[:, None] * noise)

    def draw_new_species(
        self, theta: Floats, now: Community, traits: Floats, kinship: Floats, rng: Generator
    ) -> Floats:
        """Species without data, each given the fitted ones. `kinship` is [new, fitted], 0 where unknown."""
        related = now.rho * self.rotate(kinship.T).T
        weights = related / self.variances(now.rho)
        mean = traits @ now.effects + weights @ self.rotate(theta - self.traits @ now.effects)
        share = np.maximum(1 - (weights * related).sum(axis=1, keepdims=True), 0)
        noise = rng.standard_normal(mean.shape) @ np.linalg.cholesky(now.covariance).T
        drawn: Floats = mean + np.sqrt(share) * noise
        return drawn


def inverse_wishart(freedom: float, scale: Floats, rng: Generator) -> Floats:
    """By Bartlett's decomposition. SciPy's takes several times as long as the rest of a sweep."""
    size = len(scale)
    bartlett = np.tril(rng.standard_normal((size, size)))
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(freedom - np.arange(size))))
    root = np.linalg.solve(bartlett, np.linalg.cholesky(scale).T)
    return root.T @ root
