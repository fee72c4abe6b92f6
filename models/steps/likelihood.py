"""The conditional logit's likelihood, and Newton's method on many models of the same strata at once."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints, kernel

# Strata are stored side by side in blocks, so that the inner loops vectorise and a block stays in the cache.
LANES = 64
MOST_ITERATIONS = 100
ABSENT = -1


@dataclass(frozen=True)
class Strata:
    """Sets of options, of which one was chosen."""

    values: Floats  # [row, term]
    rows: Ints  # [stratum, option]: rows of `values`. The chosen option comes first, and ABSENT pads.

    @classmethod
    def of_options(cls, values: Floats) -> Self:
        """From [stratum, option, term], chosen first. An alternative with a NaN is absent."""
        strata, options, terms = values.shape
        rows = np.arange(strata * options).reshape(strata, options)
        rows[~np.isfinite(values.sum(axis=2))] = ABSENT
        return cls(np.ascontiguousarray(values, np.float64).reshape(strata * options, terms), rows)

    @classmethod
    def of_rows(cls, stratum: Ints, chosen: Bools, values: Floats) -> Self:
        """From a long table, in any order, with one chosen row in each stratum."""
        _, number, sizes = np.unique(stratum, return_inverse=True, return_counts=True)
        if (np.bincount(number, chosen) != 1).any():
            raise ValueError("each stratum needs exactly one chosen row")
        order = np.argsort(2 * number + ~chosen, kind="stable")
        rows = np.full((len(sizes), sizes.max()), ABSENT)
        rows[np.arange(sizes.max()) < sizes[:, None]] = order
        return cls(np.ascontiguousarray(values, np.float64), rows)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, strata: Ints | Bools) -> "Strata":
        return Strata(self.values, self.rows[strata])

    def only(self, terms: Bools) -> "Strata":
        return Strata(np.ascontiguousarray(self.values[:, terms]), self.rows)

    def utilities(self, coefficients: Floats) -> Floats:
        return np.where(self.rows == ABSENT, -np.inf, (self.values @ coefficients)[self.rows])

    def losses(self, coefficients: Floats) -> Floats:
        """Minus the log of the probability of each chosen option."""
        return -log_probabilities(self.utilities(coefficients))[:, 0]


def log_probabilities(utilities: Floats) -> Floats:
    shifted = utilities - utilities.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


class Surface(NamedTuple):
    """The log likelihood about some coefficients, with a first axis for the models."""

    log_likelihood: Floats
    gradient: Floats
    information: Floats


class Optimum(NamedTuple):
    coefficients: Floats
    log_likelihood: Floats
    information: Floats
    last_step: Floats
    converged: Bools


class Likelihood:
    """Works on terms scaled to a unit spread within strata. Divide its coefficients by `scales`."""

    def __init__(self, strata: Strata) -> None:
        blocks, width = -(-len(strata) // LANES), (strata.rows.shape[1] - 1) * LANES
        self.terms = strata.values.shape[1]
        self._differences = np.zeros((blocks, self.terms, width))
        self._present = np.zeros((blocks, width))
        _pack(strata.values, np.ascontiguousarray(strata.rows), self._differences, self._present)
        squares = np.einsum("btw,btw->t", self._differences, self._differences)
        spreads = np.sqrt(squares / max(self._present.sum(), 1))
        # Rounding leaves a trace of variation in a term that has none, such as a constant that was interpolated.
        sizes = np.abs(strata.values[strata.rows[:100, 0]]).max(axis=0, initial=0)
        self.varies: Bools = spreads > 1e-10 * sizes
        self.scales: Floats = np.where(self.varies, spreads, 1.0)
        self._differences *= (self.varies / self.scales)[:, None]

    def surface(self, coefficients: Floats, used: Bools) -> Surface:
        """For [model, term] coefficients. What is not `used` counts as zero, and has no derivatives."""
        models = len(coefficients)
        found = Surface(
            np.zeros(models), np.zeros((models, self.terms)), np.zeros((models, *[self.terms] * 2))
        )
        _accumulate(
            self._differences,
            self._present,
            np.ascontiguousarray(coefficients),
            np.ascontiguousarray(used),
            *found,
        )
        return found

    def at_zero(self) -> Surface:
        return self.surface(np.zeros((1, self.terms)), self.varies[None])

    def maximise(
        self, used: Bools, start: Floats | None = None, *, tolerance: float = 1e-9, ridge: float = 1e-12
    ) -> Optimum:
        """Each model stops once a step would add under `tolerance`, and takes that step on trust."""
        models = len(used)
        best = np.zeros(used.shape)
        steps = np.zeros(used.shape) if start is None else np.where(used, start, 0.0)
        heights, information = np.full(models, -np.inf), np.zeros((models, self.terms, self.terms))
        converged = np.zeros(models, bool)
        for _ in range(MOST_ITERATIONS):
            going = np.flatnonzero(~converged)
            if not len(going):
                break
            tried = best[going] + steps[going]
            found = self.surface(tried, used[going])
            height = found.log_likelihood - ridge / 2 * (tried**2).sum(axis=1)
            rose = height >= heights[going] - 1e-11 * np.abs(height)
            steps[going[~rose]] /= 4
            moved = going[rose]
            best[moved], heights[moved], information[moved] = (
                tried[rose],
                height[rose],
                found.information[rose],
            )
            gradient = found.gradient[rose] - ridge * tried[rose]
            step = solve_within(information[moved], gradient, used[moved], ridge)
            gain = (step * gradient).sum(axis=1) / 2
            converged[moved] = done = gain < tolerance
            heights[moved] += np.where(done, gain, 0.0)
            # Where the surface is all but flat, Newton's step is far too long.
            steps[moved] = step / np.maximum(np.abs(step).max(axis=1, keepdims=True, initial=0) / 50, 1)
        return Optimum(best + steps * converged[:, None], heights, information, steps, converged)


def solve_within(information: Floats, right: Floats, used: Bools, ridge: float) -> Floats:
    """Solve each model's system among its used terms. The others get zero."""
    matrix = information * (used[:, :, None] & used[:, None, :])
    diagonal = np.arange(used.shape[1])
    matrix[:, diagonal, diagonal] *= 1 + 1e-14
    matrix[:, diagonal, diagonal] += np.where(used, ridge, 1.0)
    return np.asarray(np.linalg.solve(matrix, (right * used)[:, :, None])[:, :, 0], np.float64)


@kernel()
def _pack(values: Floats, rows: Ints, differences: Floats, present: Floats) -> None:
    """Only each alternative's difference from the chosen option matters."""
    for stratum in range(len(rows)):
        block, chosen = stratum // LANES, rows[stratum, 0]
        for option in range(1, rows.shape[1]):
            row, place = rows[stratum, option], (option - 1) * LANES + stratum % LANES
            if row != ABSENT and chosen != ABSENT:
                present[block, place] = 1.0
                for term in range(values.shape[1]):
                    differences[block, term, place] = values[row, term] - values[chosen, term]


@kernel(fastmath=True)
def _accumulate(
    differences: Floats,
    present: Floats,
    coefficients: Floats,
    used: Bools,
    log_likelihood: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    blocks, terms, width = differences.shape
    share, weighted = np.empty(width), np.empty(width)
    totals, means = np.empty(LANES), np.empty((terms, LANES))
    for block in range(blocks):
        columns = differences[block]
        for model in range(len(coefficients)):
            for place in range(width):
                share[place] = 0.0
            for term in range(terms):
                if used[model, term]:
                    coefficient = coefficients[model, term]
                    for place in range(width):
                        share[place] += coefficient * columns[term, place]
            for place in range(width):
                share[place] = math.exp(min(share[place], 500.0)) * present[block, place]
            for lane in range(LANES):
                total = 1.0
                for option in range(width // LANES):
                    total += share[option * LANES + lane]
                log_likelihood[model] -= math.log(total)
                totals[lane] = 1 / total
            for option in range(width // LANES):
                shares = share[option * LANES :]
                for lane in range(LANES):
                    shares[lane] *= totals[lane]
            for term in range(terms):
                if not used[model, term]:
                    continue
                total = 0.0
                for place in range(width):
                    weighted[place] = share[place] * columns[term, place]
                    total += weighted[place]
                gradient[model, term] -= total
                for lane in range(LANES):
                    means[term, lane] = 0.0
                for option in range(width // LANES):
                    shares = weighted[option * LANES :]
                    for lane in range(LANES):
                        means[term, lane] += shares[lane]
                for other in range(term + 1):
                    if used[model, other]:
                        total = 0.0
                        for place in range(width):
                            total += weighted[place] * columns[other, place]
                        for lane in range(LANES):
                            total -= means[term, lane] * means[other, lane]
                        information[model, term, other] += total
                        information[model, other, term] = information[model, term, other]
