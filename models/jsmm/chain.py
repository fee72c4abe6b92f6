"""One Markov chain. A sweep calls the likelihood for all species at once, twice as a rule.

The first call moves every species on its own. The second moves Z or Σ together with the species, each following
as far as its data allow: Gibbs steps alone crawl when most species have few data. Proposals are shaped by the
Gaussian that the sketches imply, and accepted by the exact likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from herdstream.models.jsmm.hierarchy import RHO_GRID, Community, Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood, Unusable
from herdstream.models.jsmm.sketches import Sketches, times
from herdstream.models.kernel import Floats

WANTED_ACCEPTANCE = 0.35
# Proposals have Student's tails, since a likelihood of few steps is often flat on one side.
TAIL_FREEDOM = 8
TRIALS_KEPT = 256
FIRST_LESSON = 50
START_SCATTER = 0.5
HIGH_RHOS = RHO_GRID[-11:]


class _Gaussian(NamedTuple):
    """Each species given the community, if its sketch were its likelihood."""

    centres: Floats
    prior_precision: Floats
    mean: Floats
    covariance: Floats
    root: Floats

    @classmethod
    def of(cls, centres: Floats, prior_covariance: Floats, sketches: Sketches) -> Self:
        precision = np.linalg.inv(prior_covariance)
        covariance = np.linalg.inv(precision + sketches.curvature)
        mean = times(covariance, centres @ precision + sketches.slope)
        return cls(
            centres,
            np.asarray(precision, float),
            mean,
            covariance,
            np.asarray(np.linalg.cholesky(covariance), float),
        )

    def standardised(self, theta: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.root, (theta - self.mean)[:, :, None])[:, :, 0], float)

    def log_prior(self, theta: Floats) -> float:
        """The hierarchy's density of the standardised values, but for the determinant of Σ."""
        residuals = theta - self.centres
        stretch = np.log(np.einsum("spp->sp", self.root)).sum()
        return float(stretch - (residuals @ self.prior_precision * residuals).sum() / 2)


@dataclass
class Chain:
    """Plain arrays, so that it can be saved and taken up again."""

    sweeps: int
    theta: Floats
    shared: Floats
    values: Floats
    effects: Floats
    covariance: Floats
    rho: float
    sketches: Sketches
    # Logarithms of step sizes: of each species, of Z, of each axis of Σ, and of each shared parameter.
    species_steps: Floats
    effects_step: float
    spread_steps: Floats
    shared_steps: Floats
    # The newest proposals [trial, species, θ then log-likelihood then weight], in a ring.
    trials: Floats

    @classmethod
    def start(cls, likelihood: Likelihood, hierarchy: Hierarchy, rng: Generator) -> Self:
        species, size = likelihood.shape
        given = np.broadcast_to(np.asarray(likelihood.start, float), (species, size))
        shared, shared_sd = likelihood.shared_prior
        shared = shared + np.minimum(shared_sd, 1) * START_SCATTER * rng.standard_normal(len(shared))
        theta = given + START_SCATTER * (rng.standard_normal(given.shape) + rng.standard_normal(size))
        theta = np.where(np.isfinite(likelihood.at(theta, shared))[:, None], theta, given)
        values = likelihood.at(theta, shared)
        for index in np.flatnonzero(np.isinf(values)).tolist():
            raise Unusable(f"the data of {likelihood.species[index]} are impossible at the starting values")
        return cls(
            0,
            theta,
            shared,
            values,
            np.asarray(np.linalg.lstsq(hierarchy.traits, theta, rcond=None)[0], float),
            np.eye(size),
            0.0,
            Sketches.flat(species, size),
            np.full(species, -1.0),
            -2.0,
            np.full(size, -2.0),
            np.full(len(shared), -1.0),
            np.zeros((TRIALS_KEPT, species, size + 2)),
        )

    @property
    def community(self) -> Community:
        return Community(self.effects, self.covariance, self.rho)

    def sweep(self, likelihood: Likelihood, hierarchy: Hierarchy, rng: Generator) -> None:
        self.effects, self.covariance, self.rho = hierarchy.draw_community(self.theta, self.community, rng)
        centres, share = hierarchy.draw_centres(self.theta, self.community, rng)
        gaussian = _Gaussian.of(centres, share * self.covariance, self.sketches)
        for names in likelihood.leaps:
            self._leap(likelihood, gaussian, list(map(likelihood.parameters.index, names)), rng)
        self._move_species(likelihood, gaussian, rng)
        if self.sweeps % 3:
            self._move_spread(likelihood, hierarchy, gaussian, share, rng)
        else:
            self._move_effects(likelihood, hierarchy, gaussian, rng)
        if self.rho >= HIGH_RHOS[0]:
            self._move_high_rho(likelihood, hierarchy, rng)
        if len(self.shared):
            self._move_shared(likelihood, rng)
        self.sweeps += 1
        self._learn_when_due()

    def _tuned(self, accepted: Floats | float) -> Floats | float:
        """The change in a log step size. It fades, so the chain converges to the posterior all the same."""
        return (accepted - WANTED_ACCEPTANCE) * float((1 + self.sweeps / FIRST_LESSON) ** -0.8)

    def _learn_when_due(self) -> None:
        """Each time the chain has doubled in length, and once between."""
        lessons, rest = divmod(self.sweeps, FIRST_LESSON)
        if not rest and lessons // (lessons & -lessons) in (1, 3):
            newest = self.trials[
                (self.sweeps - 1 - np.arange(min(TRIALS_KEPT, self.sweeps * 3 // 4))) % TRIALS_KEPT
            ]
            self.sketches.learn(newest[..., :-2], newest[..., -2], newest[..., -1])

    def _move_species(self, likelihood: Likelihood, gaussian: _Gaussian, rng: Generator) -> None:
        species, size = self.theta.shape
        z = gaussian.standardised(self.theta)
        squared = (z**2).sum(axis=1)
        step = np.exp(self.species_steps)
        width = np.sqrt((TAIL_FREEDOM + squared) / rng.chisquare(TAIL_FREEDOM + size, species))
        new_z = np.sqrt(1 - step**2)[:, None] * z + (step * width)[:, None] * rng.standard_normal(z.shape)
        new_squared = (new_z**2).sum(axis=1)
        theta = gaussian.mean + times(gaussian.root, new_z)
        values = likelihood.at(theta, self.shared)
        gain = self._misfit_gain(theta, values) - (new_squared - squared) / 2
        tails = (TAIL_FREEDOM + size) / 2 * np.log((TAIL_FREEDOM + new_squared) / (TAIL_FREEDOM + squared))
        chance = np.exp(np.minimum(gain + tails, 0))
        self.trials[self.sweeps % TRIALS_KEPT] = np.column_stack([theta, values, np.sqrt(chance)])
        accepted = rng.random(species) < chance
        self.theta = np.where(accepted[:, None], theta, self.theta)
        self.values = np.where(accepted, values, self.values)
        self.species_steps = np.minimum(self.species_steps + self._tuned(chance), 0)

    def _leap(self, likelihood: Likelihood, gaussian: _Gaussian, group: list[int], rng: Generator) -> None:
        """The proposal is the hierarchy's own conditional, so the likelihood alone decides."""
        covariance = np.linalg.inv(gaussian.prior_precision[np.ix_(group, group)])
        pull = (gaussian.centres - self.theta) @ gaussian.prior_precision[:, group] @ covariance
        theta = self.theta.copy()
        theta[:, group] += pull + rng.standard_normal(pull.shape) @ np.linalg.cholesky(covariance).T
        values = likelihood.at(theta, self.shared)
        accepted = -rng.standard_exponential(len(values)) < values - self.values
        self.theta = np.where(accepted[:, None], theta, self.theta)
        self.values = np.where(accepted, values, self.values)

    def _misfit_gain(self, theta: Floats, values: Floats) -> Floats:
        """How much more the likelihood exceeds its sketch at a proposal than here."""
        return values - self.values - self.sketches.at(theta) + self.sketches.at(self.theta)

    def _move_effects(
        self, likelihood: Likelihood, hierarchy: Hierarchy, gaussian: _Gaussian, rng: Generator
    ) -> None:
        traits, (count, size) = hierarchy.traits, self.effects.shape
        following = gaussian.covariance @ gaussian.prior_precision
        information = (self.sketches.curvature @ following).reshape(len(traits), -1)
        pairs = (traits[:, :, None] * traits[:, None]).reshape(len(traits), -1)
        precision = (pairs.T @ information).reshape(count, count, size, size).swapaxes(1, 2)
        precision = precision.reshape(count * size, -1) + np.eye(count * size) / hierarchy.effect_variance
        slope = traits.T @ (gaussian.mean - gaussian.centres) @ gaussian.prior_precision
        slope -= self.effects / hierarchy.effect_variance
        step = np.exp(self.effects_step)
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(count * size)
        change = np.linalg.solve(precision, (1 - np.sqrt(1 - step**2)) * slope.ravel() + step * noise)
        change = change.reshape(count, size)
        theta = self.theta + times(following, traits @ change)
        values = likelihood.at(theta, self.shared)
        chance = float(np.exp(min(self._misfit_gain(theta, values).sum(), 0)))
        if rng.random() < chance:
            self.theta, self.values, self.effects = theta, values, self.effects + change
        self.effects_step = min(self.effects_step + float(self._tuned(chance)), 0.0)

    def _move_spread(
        self, likelihood: Likelihood, hierarchy: Hierarchy, gaussian: _Gaussian, share: float, rng: Generator
    ) -> None:
        """Stretch Σ along one of its own axes."""
        species, size = self.theta.shape
        variances, axes = np.linalg.eigh(self.covariance)
        steps = np.exp(self.spread_steps)
        # The axes that can take the longest steps are those on which Gibbs steps are slowest.
        index = (steps**2).cumsum().searchsorted(rng.random() * (steps**2).sum())
        log_stretch = steps[index] * (0.95 * rng.choice((-1, 1)) + 0.3 * rng.standard_normal())
        old, new = variances[index], variances[index] * np.exp(2 * log_stretch)
        along, others = np.outer(axes[:, index], axes[:, index]), np.delete(variances, index)
        covariance = self.covariance + (new - old) * along
        kin = gaussian.centres - hierarchy.traits @ self.effects
        moved = _Gaussian.of(
            gaussian.centres + np.expm1(log_stretch) * kin @ along, share * covariance, self.sketches
        )
        theta = moved.mean + times(moved.root, gaussian.standardised(self.theta))
        values = likelihood.at(theta, self.shared)
        gain = (values - self.values).sum() + moved.log_prior(theta) - gaussian.log_prior(self.theta)
        # The inverse Wishart, the species' determinants, and the Jacobian of a step in a log eigenvalue.
        gain += (1 / old - 1 / new) / 2 - (2 * size + hierarchy.extra_freedom + species - 1) * log_stretch
        gain += np.log(np.abs((new - others) / (old - others))).sum()
        # An axis has its step by its rank, so the way back is as likely only if that stays.
        chance = float(np.exp(min(gain, 0))) * (others.searchsorted(new) == index)
        if rng.random() < chance:
            self.theta, self.values, self.covariance = theta, values, covariance
        self.spread_steps[index] += self._tuned(chance)

    def _move_high_rho(self, likelihood: Likelihood, hierarchy: Hierarchy, rng: Generator) -> None:
        """Near 1, ρ holds close relatives together and they hold it there, so both must move at once."""
        rho, expected = float(rng.choice(HIGH_RHOS)), hierarchy.traits @ self.effects
        stretch = np.sqrt(hierarchy.variances(rho) / hierarchy.variances(self.rho))
        theta = expected + hierarchy.rotate_back(stretch[:, None] * hierarchy.rotate(self.theta - expected))
        values = likelihood.at(theta, self.shared)
        if -rng.exponential() < (values - self.values).sum():
            self.theta, self.values, self.rho = theta, values, rho

    def _move_shared(self, likelihood: Likelihood, rng: Generator) -> None:
        """A random walk in one of them, by turns."""
        index, (mean, sd) = self.sweeps % len(self.shared), likelihood.shared_prior
        shared = self.shared.copy()
        shared[index] += np.exp(self.shared_steps[index]) * rng.standard_normal()
        values = likelihood.at(self.theta, shared)
        prior_gain = (((self.shared - mean) ** 2 - (shared - mean) ** 2) / (2 * sd**2)).sum()
        chance = float(np.exp(min((values - self.values).sum() + prior_gain, 0)))
        if rng.random() < chance:
            # Earlier trials are carried to the new level, or the sketches would take the change for noise.
            self.trials[..., -2] += values - self.values
            self.shared, self.values = shared, values
        self.shared_steps[index] += self._tuned(chance)
