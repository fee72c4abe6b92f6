"""The redistribution kernel: a step ends in a cell with odds exp(β[habitat] − distance / α).

θ is log α and then β of each habitat but the first, whose β is 0.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from herdstream.models.jsmm.interpolation import POINTS, SPACING, lagrange_weights
from herdstream.models.jsmm.landscapes import Landscape
from herdstream.models.kernel import Bools, Floats, Ints, kernel

CACHE_BYTES = 256 * 2**20
MOST_CACHED_BLOCKS = 32
# Far beyond these a kernel no longer changes, and exponentials would overflow.
LOG_SCALE_LIMIT, LOG_AFFINITY_LIMIT = 30.0, 300.0


class Moves(NamedTuple):
    """Steps between places, with those of a track in a row."""

    species: Ints
    start: Floats
    end: Floats
    habitat: Ints  # At the end.
    # It is the next step of the same track.
    continues: Bools

    @property
    def length(self) -> Floats:
        return np.asarray(np.hypot(*(self.end - self.start).T))

    def take(self, rows: Ints) -> "Moves":
        """From rising row numbers."""
        continues = self.continues[rows] & (np.diff(rows, prepend=-2) == 1)
        return Moves(self.species[rows], self.start[rows], self.end[rows], self.habitat[rows], continues)


@dataclass(frozen=True)
class Kernel:
    landscape: Landscape
    # A cell's width in the unit of α.
    cell_size: float = 1.0

    def log_scale(self, theta: Floats) -> Floats:
        """log α in cell widths."""
        return np.asarray((theta[..., 0] - math.log(self.cell_size)).clip(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT))

    def log_affinity(self, theta: Floats) -> Floats:
        """β of every habitat, less the greatest."""
        beta = theta.copy()
        beta[..., 0] = 0
        return np.asarray(np.maximum(beta - beta.max(axis=-1, keepdims=True), -LOG_AFFINITY_LIMIT))

    def odds(self, theta: Floats) -> Floats:
        """Of a cell [draw, habitat, distance], to be summed over a profile."""
        falling = np.exp(-self.landscape.distances * np.exp(-self.log_scale(theta))[:, None])
        return np.exp(self.log_affinity(theta))[:, :, None] * falling[:, None]

    def log_odds(self, theta: Floats, length: Floats, habitat: Ints) -> Floats:
        """[step, draw]."""
        log_odds: Floats = self.log_affinity(theta).T[habitat] - length[:, None] * np.exp(
            -self.log_scale(theta)
        )
        return log_odds

    def log_chances(self, theta: Floats, moves: Moves) -> Floats:
        """Of the cell in which each step ended [step, draw], for draws of one species' θ."""
        profiles = self.landscape.profiles(moves.start, precise=True).reshape(len(moves.start), -1)
        totals = profiles @ self.odds(theta).reshape(len(theta), -1).T
        return self.log_odds(theta, moves.length, moves.habitat) - np.log(np.maximum(totals, 1e-300))

    def simulate(self, theta: Floats, like: Moves, rng: Generator) -> Moves:
        """Tracks with the same species, first places and numbers of steps. `theta` has a row for each step."""
        decay, affinity = np.exp(-self.log_scale(theta)), np.exp(self.log_affinity(theta))
        start, end, habitat = like.start.copy(), like.end.copy(), like.habitat.copy()
        rows, goes_on = np.flatnonzero(~like.continues), np.r_[like.continues[1:], False]
        while len(rows):
            end[rows], habitat[rows] = self.landscape.draw(start[rows], decay[rows], affinity[rows], rng)
            rows = rows[goes_on[rows]] + 1
            start[rows] = end[rows - 1]
        return Moves(like.species, start, end, habitat, like.continues)


class StepLikelihood:
    """Of each species' steps. Not for several threads.

    The steps themselves count only through their total length and the habitats they reached. What costs is
    each origin's sum over all cells. That is worked out on a fine scale of log α, in blocks of POINTS values
    as the chains come to them, and interpolated.
    """

    def __init__(self, model: Kernel, moves: Moves, species: int) -> None:
        self._model, land = model, model.landscape
        self._length = np.bincount(moves.species, moves.length, species)
        self._arrivals = np.zeros((species, land.habitats))
        np.add.at(self._arrivals, (moves.species, moves.habitat), 1)
        starts = np.column_stack([moves.species, moves.start])
        origins, departures = np.unique(starts, axis=0, return_counts=True)
        self._departures = departures.astype(float)
        self._offsets = np.searchsorted(origins[:, 0], np.arange(species + 1))
        self._profiles = land.profiles(origins[:, 1:], precise=True)
        block_bytes = 8 * POINTS * land.habitats * max(len(origins), 1)
        slots = int(np.clip(CACHE_BYTES // block_bytes, 4, MOST_CACHED_BLOCKS))
        self._sums = np.empty((slots * POINTS, len(origins), land.habitats))
        self._held = np.full((species, slots), np.iinfo(np.int64).min)
        self._rows = np.arange(species)[:, None]

    def start(self) -> Floats:
        """On open ground the mean step is 2α. Half a cell's width keeps a species that never moved finite."""
        steps, theta = self._arrivals.sum(axis=1), np.zeros(self._arrivals.shape)
        pooled = self._length.sum() / max(steps.sum(), 1) + 0.5
        theta[:, 0] = np.log((self._length + pooled) / (steps + 1) / 2 * self._model.cell_size)
        return theta

    def __call__(self, theta: Floats) -> Floats:
        log_scale, log_affinity = self._model.log_scale(theta), self._model.log_affinity(theta)
        whole, fraction = np.divmod(log_scale / SPACING, 1)
        lowest = whole.astype(np.int64) + 1 - POINTS // 2
        blocks = (lowest[:, None] + (0, POINTS - 1)) // POINTS
        missing = self._held[self._rows, blocks % self._held.shape[1]] != blocks
        for species, side in zip(*missing.nonzero(), strict=True):
            self._fill(species, blocks[species, side])
        values = (self._arrivals * log_affinity).sum(axis=1) - self._length * np.exp(-log_scale)
        weights, affinity = lagrange_weights(fraction), np.exp(log_affinity)
        _subtract_totals(self._sums, self._offsets, self._departures, lowest, weights, affinity, values)
        # Interpolation fails where a habitat is e⁴⁰ times as good and forty α away, and must not reward that.
        return np.asarray(np.minimum(values, 0))

    def _fill(self, species: int, block: int) -> None:
        slot, rows = block % self._held.shape[1], slice(*self._offsets[species : species + 2])
        decay = np.exp(-SPACING * (block * POINTS + np.arange(POINTS)))
        falling = np.exp(-np.outer(decay, self._model.landscape.distances))
        # Numbers below float32's normal range make a product many times slower.
        falling = np.where(falling > 1e-30, falling, 0).astype(self._profiles.dtype)
        sums = falling @ self._profiles[rows].reshape(-1, falling.shape[1]).T
        self._sums[slot * POINTS : (slot + 1) * POINTS, rows] = sums.reshape(POINTS, -1, self._sums.shape[2])
        self._held[species, slot] = block


@kernel()
def _subtract_totals(
    sums: Floats,
    offsets: Ints,
    departures: Floats,
    lowest: Ints,
    weights: Floats,
    affinity: Floats,
    values: Floats,
) -> None:
    nodes = np.empty(POINTS, np.int64)
    for species in range(len(values)):
        for point in range(POINTS):
            nodes[point] = (lowest[species] + point) % len(sums)
        for origin in range(offsets[species], offsets[species + 1]):
            total = 0.0
            for habitat in range(sums.shape[2]):
                cells = 0.0
                for point in range(POINTS):
                    cells += weights[point, species] * sums[nodes[point], origin, habitat]
                total += affinity[species, habitat] * max(cells, 0.0)
            values[species] -= departures[origin] * math.log(total)
