"""Where an animal is expected after one step, averaged over draws of its species' parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from herdstream.models.jsmm.redistribution import Kernel
from herdstream.models.kernel import Floats, Ints


@dataclass(frozen=True)
class Forecast:
    """From several places at once. einsum is used since its sums, unlike BLAS's, do not vary with how many."""

    kernel: Kernel
    theta: Floats  # [draw, parameter]
    totals: Floats  # [place, draw]
    # Both [place, habitat × distance]: how many cells there are, and the chance of each one.
    cells: Floats
    chances: Floats

    @classmethod
    def of(cls, kernel: Kernel, theta: Floats, places: Floats) -> Self:
        odds = kernel.odds(theta).reshape(len(theta), -1)
        cells = kernel.landscape.profiles(places).reshape(len(places), -1).astype(float)
        totals = np.einsum("pc,dc->pd", cells, odds)
        return cls(kernel, theta, totals, cells, np.einsum("pd,dc->pc", 1 / totals, odds) / len(theta))

    def log_chance(self, length: Floats, habitat: Ints) -> Floats:
        """Of one cell for each place."""
        each = self.kernel.log_odds(self.theta, length, habitat) - np.log(self.totals)
        return np.asarray(logsumexp(each, axis=1) - np.log(len(self.theta)))

    def as_unlikely(self, log_chance: Floats) -> Floats:
        """The chance of ending in a cell that is no likelier than one with this chance."""
        no_likelier = self.chances <= np.exp(log_chance)[:, None] * (1 + 1e-9)
        return np.asarray(np.minimum((self.cells * self.chances * no_likelier).sum(axis=1), 1))

    def smallest_area(self, share: float) -> tuple[Floats, Floats]:
        """How few cells hold this share of the chance, and the chance of the least likely of them."""
        order = np.argsort(-self.chances, axis=1, kind="stable")
        cells, chances = (np.take_along_axis(each, order, axis=1) for each in (self.cells, self.chances))
        held = (cells * chances).cumsum(axis=1)
        last = np.arange(len(held)), (held >= share).argmax(axis=1)
        return cells.cumsum(axis=1)[last] - (held[last] - share) / chances[last], chances[last]

    def reach(self, share: float) -> Floats:
        """How far that area extends into each habitat [place, habitat], in cell widths. −1 is not at all."""
        distances, least = self.kernel.landscape.distances, self.smallest_area(share)[1]
        rarity = -np.log(np.maximum(self.chances / least[:, None], 1e-300))
        found = [np.interp(1e-9, each, distances, left=-1) for each in rarity.reshape(-1, len(distances))]
        return np.reshape(found, (len(least), -1))

    def radius(self, share: float) -> Floats:
        """The distance, in cell widths, within which this share of steps end."""
        distances = self.kernel.landscape.distances
        rings = (self.cells * self.chances).reshape(len(self.cells), -1, len(distances)).sum(axis=1)
        return np.array([np.interp(share, each.cumsum() - each / 2, distances) for each in rings])
