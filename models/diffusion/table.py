"""The likelihood interpolated from a table, for a sampler that asks for it a hundred thousand times.

The chance of a leg depends on the parameters and not on the species, so one solution of the equation serves all.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from joblib import cpu_count
from scipy import ndimage, sparse
from scipy.special import expit, log_expit

from herdstream.models.diffusion.lattice import Lattice, Weights
from herdstream.models.diffusion.likelihood import Diffusion
from herdstream.models.diffusion.trapping import Legs
from herdstream.models.kernel import Floats, Floats32, Ints, kernel

NEAR_NODES, FEWER_NODES = 6, 4
DOUBTFUL = 0.02
LEAST_MET = 1e-30
MOST_SEEN = 1 - 1e-9
# A hazard matters by its size, not its logarithm, which this keeps smooth where it is next to nothing.
HAZARD_OFFSET = 1e-3


class Values(NamedTuple):
    """Each is [item, preference, spread, pair]."""

    # Of each recapture, the presence at its trap over exp(−mortality × delay). NaN where it is not positive.
    log_met: Floats32
    # The same, not as a logarithm, for a scheme that can make it negative. Otherwise it has no items.
    met: Floats32
    # Of each species, the summed hazard of the legs that ended unseen, over capture × exp(−mortality).
    log_hazard: Floats32

    @classmethod
    def solve(
        cls,
        model: Diffusion,
        legs: Legs,
        lattice: Lattice,
        on_progress: Callable[[float], object] = lambda _: None,
    ) -> Self:
        found, lost = legs.where(legs.recaptured), legs.where(~legs.recaptured)
        releases = sparse.csr_array(
            (
                np.ones(len(lost.day)),
                (lost.species, np.ravel_multi_index((lost.day, lost.trap), model.effort.shape)),
            ),
            (legs.species.max() + 1, model.effort.size),
        )
        met_pairs, lost_pairs = lattice.met_pairs, lattice.lost_pairs
        values = cls(*(np.empty(shape, np.float32) for shape in cls.shapes(model, legs, lattice)))

        def fill(cell: tuple[int, ...]) -> None:
            row, column = cell
            solved = model.solver(np.exp(lattice.log_preferences[row]), np.exp(lattice.log_spreads[column]))
            met = solved(lambda traps, step: traps.met_again(step, found, met_pairs))
            met *= np.exp(np.outer(found.delay_days, met_pairs[:, 0]))
            values.log_met[:, row, column] = np.log(np.where(met > 0, met, np.nan))
            values.met[:, row, column] = met[: len(values.met)].clip(-1e30, 1e30)
            seen = solved(lambda traps, step: traps.seen_again(step, lost_pairs, lost.day.min()))
            summed = releases @ -np.log1p(-seen.clip(0, MOST_SEEN)).reshape(model.effort.size, -1)
            scale = np.exp(lost_pairs[:, 0]) / lost_pairs[:, 1]
            values.log_hazard[:, row, column] = np.log(summed * scale + HAZARD_OFFSET)

        cells = list(np.ndindex(lattice.shape))
        threads = ThreadPoolExecutor(cpu_count())
        try:
            for done, _ in enumerate(threads.map(fill, cells), 1):
                on_progress(done / len(cells))
        finally:
            threads.shutdown(cancel_futures=True)
        return values

    @staticmethod
    def shapes(model: Diffusion, legs: Legs, lattice: Lattice) -> list[tuple[int, ...]]:
        found, each = int(legs.recaptured.sum()), (*lattice.shape, len(lattice.met_pairs))
        lost = (int(legs.species.max()) + 1, *lattice.shape, len(lattice.lost_pairs))
        return [(found, *each), (found if model.implicit_days else 0, *each), lost]


@kernel(fastmath={"contract", "reassoc"})
def _interpolate(
    table: Floats32, items: Ints, species: Ints, by_pair: Floats, rows: Weights, columns: Weights
) -> Floats:
    """Weights are by species. A pair with no weight is left out, be it NaN."""
    values, sums = np.zeros(len(items)), np.empty(table.shape[3])
    for place, item in enumerate(items):
        own = species[item]
        sums[:] = 0
        for row in range(rows.values.shape[1]):
            for column in range(columns.values.shape[1]):
                cell = table[item, rows.first[own] + row, columns.first[own] + column]
                weight = rows.values[own, row] * columns.values[own, column]
                for pair in range(len(sums)):
                    sums[pair] += weight * cell[pair]
        for pair in range(len(sums)):
            if by_pair[own, pair] != 0:
                values[place] += by_pair[own, pair] * sums[pair]
    return values


@dataclass(frozen=True)
class Table:
    model: Diffusion
    legs: Legs
    lattice: Lattice
    values: Values

    @cached_property
    def _found(self) -> Legs:
        return self.legs.where(self.legs.recaptured)

    def _near(self, theta: Floats, count: int) -> tuple[Weights, Weights]:
        log_preference, log_spread = self.lattice.placed(theta[:, 0], self.model.log_spread(theta))
        return (
            Weights.of(self.lattice.log_preferences, log_preference, count),
            Weights.of(self.lattice.log_spreads, log_spread, count),
        )

    def log_likelihood(self, theta: Floats) -> Floats:
        found, mortality, log_capture = self._found, np.exp(theta[:, 1]), log_expit(theta[:, 3])
        by_lost, by_met = self.lattice.pair_weights(mortality, expit(theta[:, 3]))
        near, species = self._near(theta, NEAR_NODES), np.arange(len(theta))
        log_met = _interpolate(self.values.log_met, np.arange(len(found.day)), found.species, by_met, *near)
        if len(self.values.met):
            self._mend_near_zeros(log_met, by_met, near, self._near(theta, FEWER_NODES))
        caught = log_met + log_capture[found.species] - mortality[found.species] * found.delay_days
        hazard = (
            np.exp(_interpolate(self.values.log_hazard, species, species, by_lost, *near)) - HAZARD_OFFSET
        )
        values: Floats = np.bincount(found.species, caught, len(theta)) - hazard * np.exp(
            log_capture - mortality
        )
        return values

    @cached_property
    def _scaled(self) -> tuple[Floats32, Floats32]:
        """The log of a smooth envelope of each chance, and the chance over its envelope, which is of order one."""
        log_size = np.log(np.abs(self.values.met).mean(axis=3, keepdims=True) + LEAST_MET)
        edges = ((0, 0), (4, 4), (4, 4), (0, 0))
        padded = np.pad(log_size, edges, "reflect", reflect_type="odd")
        log_envelope = ndimage.gaussian_filter(padded, (0, 1, 1, 0))[:, 4:-4, 4:-4].copy()
        return log_envelope, self.values.met / np.exp(log_envelope)

    def _mend_near_zeros(
        self, log_met: Floats, by_met: Floats, near: tuple[Weights, Weights], nearer: tuple[Weights, Weights]
    ) -> None:
        """The log of a chance that crosses zero is not smooth, which shows in two orders disagreeing about it."""
        species, (log_envelope, scaled) = self._found.species, self._scaled
        rougher = _interpolate(self.values.log_met, np.arange(len(log_met)), species, by_met, *nearer)
        these = np.flatnonzero(~(np.abs(log_met - rougher) < DOUBTFUL))
        log_met[these] = _interpolate(log_envelope, these, species, np.ones((len(by_met), 1)), *near)
        with np.errstate(divide="ignore"):
            log_met[these] += np.log(np.maximum(_interpolate(scaled, these, species, by_met, *near), 0))
