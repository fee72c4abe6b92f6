"""Several chains, run in blocks of sweeps. Where a run is stopped has no bearing on its draws."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from herdstream.models.jsmm.chain import Chain
from herdstream.models.jsmm.hierarchy import Hierarchy
from herdstream.models.jsmm.likelihood import Likelihood
from herdstream.models.jsmm.posterior import Posterior
from herdstream.models.kernel import Floats

BLOCK_SWEEPS = 25
# A chain that has this many draws drops every other one, so memory is bounded.
MOST_DRAWS = 2400
WARM_UP_SWEEPS, WARM_UP_SHARE = 200, 0.15


@dataclass
class Run:
    """Plain arrays, so that it can be saved and taken up again."""

    seed: int
    chains: list[Chain]
    # Of each chain, a flat row after sweeps `thinning`, 2 × `thinning`, and so on.
    draws: list[list[Floats]]
    thinning: int = 1

    @classmethod
    def start(cls, likelihood: Likelihood, hierarchy: Hierarchy, chains: int, seed: int) -> Self:
        started = [
            Chain.start(likelihood, hierarchy, np.random.default_rng([seed, number, 0, 1]))
            for number in range(chains)
        ]
        return cls(seed, started, [[] for _ in started])

    @property
    def sweeps(self) -> int:
        return self.chains[0].sweeps

    def advance(self, likelihood: Likelihood, hierarchy: Hierarchy, until_sweeps: int) -> Iterator[int]:
        """Gives the sweeps done after each block, when the run is in a state to be saved."""

        def block(number: int) -> None:
            chain = self.chains[number]
            rng = np.random.default_rng([self.seed, number, chain.sweeps])
            for _ in range(BLOCK_SWEEPS):
                chain.sweep(likelihood, hierarchy, rng)
                if chain.sweeps % self.thinning == 0:
                    parts = (chain.theta, chain.effects, chain.covariance, chain.rho, chain.shared)
                    self.draws[number].append(np.concatenate(parts, axis=None))

        with ThreadPoolExecutor(min(len(self.chains), os.cpu_count() or 1)) as threads:
            while self.sweeps < until_sweeps:
                list((threads.map if likelihood.threaded else map)(block, range(len(self.chains))))
                if len(self.draws[0]) >= MOST_DRAWS:
                    self.draws, self.thinning = [each[1::2] for each in self.draws], 2 * self.thinning
                yield self.sweeps

    def posterior(self) -> Posterior:
        """Without the warm-up, which grows with the run, so that a slow start is left behind in the end."""
        warm_up = max(min(WARM_UP_SWEEPS, self.sweeps // 2), round(WARM_UP_SHARE * self.sweeps))
        flat = np.array([each[warm_up // self.thinning :] for each in self.draws])
        chain = self.chains[0]
        shapes = [chain.theta.shape, chain.effects.shape, chain.covariance.shape, (), chain.shared.shape]
        parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes[:-1]]), axis=2)
        return Posterior(
            *(part.reshape(*flat.shape[:2], *shape) for part, shape in zip(parts, shapes, strict=True))
        )


def sample(
    likelihood: Likelihood, hierarchy: Hierarchy, sweeps: int, *, chains: int = 4, seed: int = 0
) -> Posterior:
    """A run of a fixed length, with no check of convergence."""
    run = Run.start(likelihood, hierarchy, chains, seed)
    for _ in run.advance(likelihood, hierarchy, sweeps):
        pass
    return run.posterior()
