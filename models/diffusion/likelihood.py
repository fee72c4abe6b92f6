"""The chance of each leg, by solving the diffusion equation on the whole mesh.

A species' parameters are log preference, log mortality a day, log diffusion in m² a day, and logit capture.
`pairs` are rows of a mortality and a chance of capture, which are solved for together.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from herdstream.models.diffusion.mesh import Mesh
from herdstream.models.diffusion.stepping import PAPER_IMPLICIT_DAYS, Day, ImplicitDay, PaperDay
from herdstream.models.diffusion.trapping import NEVER, Legs, Traps
from herdstream.models.kernel import Bools, Floats, Ints

COARSE_STEPS, FINE_STEPS = 4, 8
TINY = 1e-300
STARTS_AT_ONCE = 128

Solve = Callable[[Traps, Day], Floats]


@dataclass(frozen=True)
class Diffusion(ABC):
    mesh: Mesh
    effort: Bools  # [day, trap]

    # The part of a step in which deaths are implicit. With none, all they do is a factor exp(−mortality × delay).
    implicit_days: ClassVar[float]

    @abstractmethod
    def solver(self, preference: float, spread_m2_day: float) -> Callable[[Solve], Floats]:
        """What works out any chance at these values, with the matrices factorised once."""

    def log_spread(self, theta: Floats) -> Floats:
        """Of the diffusion that the steps are given."""
        logs: Floats = theta[..., 2] - np.log1p(self.implicit_days * np.exp(theta[..., 1]))
        return logs

    def next_capture(self, theta: Floats, day: Ints, trap: Ints) -> Floats:
        """[release, delay − 1, trap]: the chance that the next capture is then and there, for one row of θ.

        A negative chance counts as none, as in the authors' code.
        """
        solved = self.solver(np.exp(theta[0]), float(np.exp(self.log_spread(theta))))
        days, pairs = len(self.effort) - 1 - day, np.tile([np.exp(theta[1]), expit(theta[3])], (len(day), 1))
        present = solved(lambda traps, step: traps.presence(step, day, trap, days, pairs))
        chances: Floats = expit(theta[3]) * np.maximum(present, 0)
        return chances

    def _outcomes(self, theta: Floats, legs: Legs) -> Iterator[tuple[Ints, Floats]]:
        """Legs with one start and one θ, and the chance of each [delay × trap] and last of none."""
        distinct, row_of = np.unique(theta, axis=0, return_inverse=True)
        keys = np.stack([row_of[legs.species], legs.day, legs.trap])
        (rows, days, traps), start_of = np.unique(keys, axis=1, return_inverse=True)
        members = np.split(np.argsort(start_of, kind="stable"), np.bincount(start_of).cumsum())
        for row in np.unique(rows):
            starts = np.flatnonzero(rows == row)
            for some in np.split(starts, range(STARTS_AT_ONCE, len(starts), STARTS_AT_ONCE)):
                for start, caught in zip(
                    some, self.next_capture(distinct[row], days[some], traps[some]), strict=True
                ):
                    yield members[start], np.append(caught, max(1 - caught.sum(), 0))

    def log_likelihood(self, theta: Floats, legs: Legs) -> Floats:
        """Of each species, by following every release to the last day."""
        return self.score_and_simulate(theta, legs, 0, np.random.default_rng(0))[0]

    def score_and_simulate(
        self, theta: Floats, legs: Legs, copies: int, rng: Generator
    ) -> tuple[Floats, list[Legs]]:
        """The log-likelihoods, and copies of the legs in which what followed each release is drawn anew."""
        traps = self.effort.shape[1]
        observed = np.where(legs.recaptured, (legs.delay_days - 1) * traps + legs.next_trap, NEVER)
        chances, drawn = np.empty(len(observed)), rng.random((copies, len(observed)))
        outcomes = np.empty(drawn.shape, np.int64)
        for these, possible in self._outcomes(theta, legs):
            chances[these] = possible[observed[these]]
            picked = possible[:-1].cumsum().searchsorted(drawn[:, these], "right")
            outcomes[:, these] = np.where(picked == len(possible) - 1, NEVER, picked)
        with np.errstate(divide="ignore"):
            values = np.bincount(legs.species, np.log(chances), len(theta)).astype(float)
        return values, [
            legs._replace(
                next_day=np.where(each == NEVER, NEVER, legs.day + 1 + each // traps),
                next_trap=np.where(each == NEVER, NEVER, each % traps),
            )
            for each in outcomes
        ]


class PaperDiffusion(Diffusion):
    """The authors' numbers.

    Their steps leave 1/16 of a released animal in its trap a day later, however fast it moves, and they can make
    densities negative.
    """

    implicit_days = PAPER_IMPLICIT_DAYS

    def solver(self, preference: float, spread_m2_day: float) -> Callable[[Solve], Floats]:
        traps, step = (
            Traps(self.mesh, self.effort, preference),
            PaperDay(self.mesh, preference, spread_m2_day),
        )
        return lambda solve: solve(traps, step)


class AccurateDiffusion(Diffusion):
    """Implicit steps of two lengths, extrapolated to none in the logarithm: second order, and still positive."""

    implicit_days = 0.0

    def solver(self, preference: float, spread_m2_day: float) -> Callable[[Solve], Floats]:
        traps = Traps(self.mesh, self.effort, preference)
        steps = [
            ImplicitDay(self.mesh, preference, spread_m2_day, each) for each in (COARSE_STEPS, FINE_STEPS)
        ]

        def extrapolated(solve: Solve) -> Floats:
            coarse, fine = (np.maximum(solve(traps, step), TINY) for step in steps)
            return np.maximum(fine * (fine / coarse), TINY)

        return extrapolated


SCHEMES: dict[str, type[Diffusion]] = {"accurate": AccurateDiffusion, "paper": PaperDiffusion}
