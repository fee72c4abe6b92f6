"""Where a table of the likelihood has its values, and the weights that interpolate between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from herdstream.models.diffusion.likelihood import Diffusion
from herdstream.models.diffusion.trapping import Legs
from herdstream.models.kernel import Floats, Ints

# In logarithms. Nodes are this far apart in the core, and ever further in the tails, where chances level off.
STEP, GROWTH = 0.5, 1.3
# Towards the habitat that most animals were caught in, and away from it. The core reaches far on the first side,
# since "fast, but held in a patch" can explain recaptures as well as "slow" does.
PREFERENCE_CORE, PREFERENCE_ENDS = (-8.0, 2.0), (-13.0, 6.0)
# About the diffusion that the recaptures' distances suggest.
SPREAD_CORE = (-3.5, 5.0)
# In deaths per mean delay. Past the last, only the plain exponential factor goes on.
MORTALITY_KNEE, MOST_MORTALITY, MET_MORTALITIES = 0.4, 12.0, (0, 1, 2.2, 3.7, 5.6, 8)


class Weights(NamedTuple):
    first: Ints  # [point]
    values: Floats  # [point, node from the first]

    @classmethod
    def of(cls, nodes: Floats, at: Floats, count: int) -> Self:
        """For the polynomial through the nearest nodes. Beyond the ends, the value at the end holds."""
        count, at = min(count, len(nodes)), at.clip(nodes[0], nodes[-1])
        first = (nodes.searchsorted(at) - count // 2).clip(0, len(nodes) - count)
        return cls(first, lagrange_weights(nodes[first[:, None] + np.arange(count)], at))


def lagrange_weights(nodes: Floats, at: Floats) -> Floats:
    """[point, node], from nodes that are shared or are [point, node]."""
    gaps = nodes[..., :, None] - nodes[..., None, :] + np.eye(nodes.shape[-1])
    offsets = at[:, None] - nodes
    offsets[offsets == 0] = 1e-100
    weights: Floats = offsets.prod(axis=1, keepdims=True) / offsets / gaps.prod(axis=-1)
    return weights


def _chebyshev_nodes(count: int) -> Floats:
    """Between 0 and 1."""
    nodes: Floats = (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
    return nodes


def _graded_nodes(core: tuple[float, float], ends: tuple[float, float], detail: float) -> Floats:
    step = STEP / detail
    nodes = list(np.arange(max(core[0], ends[0]), min(core[1], ends[1]) + step / 2, step))
    gap = step
    while nodes[0] > ends[0]:
        gap *= GROWTH ** (1 / detail)
        nodes.insert(0, nodes[0] - gap)
    gap = step
    while nodes[-1] < ends[1]:
        gap *= GROWTH ** (1 / detail)
        nodes.append(nodes[-1] + gap)
    return np.array(nodes)


def rough_theta(model: Diffusion, legs: Legs) -> Floats:
    """Parameters of the right order, from the mean distance and delay of all recaptures."""
    mesh, found = model.mesh, legs.where(legs.recaptured)
    squared_m2 = mesh.distances_m(found.trap, found.next_trap) ** 2
    delay_days = found.delay_days.mean()
    diffusion = (squared_m2.mean() + np.median(mesh.catchments_m2)) / (4 * delay_days)
    return np.array([0, -np.log(delay_days), np.log(diffusion), 0])


@dataclass(frozen=True)
class Lattice:
    log_preferences: Floats
    log_spreads: Floats
    captures: Floats
    # For the legs that end unseen. They are Chebyshev nodes in log(mortality + knee).
    mortalities: Floats
    knee: float
    # For recaptures, if the scheme mixes deaths into its steps.
    met_mortalities: Floats

    @classmethod
    def of(cls, model: Diffusion, legs: Legs, detail: float = 1.0) -> Self:
        """Diffusion runs from never leaving a trap to being spread over the whole mesh within an hour."""
        mesh, rough = model.mesh, rough_theta(model, legs)
        preferences = _graded_nodes(PREFERENCE_CORE, PREFERENCE_ENDS, detail)
        first_m2, second_m2 = (each.sum(axis=1)[legs.trap].sum() for each in mesh.trap_areas_m2)
        if second_m2 > first_m2:
            preferences = -preferences[::-1]
        slowest = mesh.catchments_m2.min() / 10 / len(model.effort)
        fastest = 24 * mesh.areas_m2.sum()
        core = rough[2] + SPREAD_CORE[0], rough[2] + SPREAD_CORE[1]
        rate = np.exp(rough[1])
        places = _chebyshev_nodes(round(16 * detail)) * np.log1p(MOST_MORTALITY / MORTALITY_KNEE)
        return cls(
            preferences if mesh.has_two_habitats else np.zeros(1),
            _graded_nodes(core, (np.log(slowest), np.log(fastest)), detail),
            _chebyshev_nodes(round(4 * detail)),
            rate * MORTALITY_KNEE * np.expm1(places),
            rate * MORTALITY_KNEE,
            rate * np.array(MET_MORTALITIES if model.implicit_days else [0]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.log_preferences), len(self.log_spreads)

    @cached_property
    def _corner(self) -> tuple[float, float]:
        """The side on which preference reaches far, and the fastest spread of the core."""
        gaps = np.diff(self.log_spreads)
        return np.sign(self.log_preferences.sum()), self.log_spreads[1:][gaps < gaps.min() + 1e-9][-1]

    def placed(self, log_preference: Floats, log_spread: Floats) -> tuple[Floats, Floats]:
        """Past the core's corner an animal fills its patch at once, and only its rate of escape, k × D, counts.

        That ridge is too narrow for the tails' nodes, so a point on it is slid back to where they are close.
        """
        side, fastest = self._corner
        beyond = np.minimum(side * log_preference + PREFERENCE_CORE[0], log_spread - fastest).clip(0)
        return log_preference - side * beyond, log_spread - beyond

    @property
    def lost_pairs(self) -> Floats:
        return np.array([(mortality, capture) for mortality in self.mortalities for capture in self.captures])

    @property
    def _crossing(self) -> tuple[int, int]:
        return min(1, len(self.met_mortalities) - 1), len(self.captures) // 2

    @property
    def met_pairs(self) -> Floats:
        """A cross and not a grid: what is left of mortality's effect hardly depends on the chance of capture."""
        row, column = self._crossing
        others = [(each, self.captures[column]) for each in np.delete(self.met_mortalities, row)]
        return np.array([(self.met_mortalities[row], each) for each in self.captures] + others)

    def pair_weights(self, mortality: Floats, capture: Floats) -> tuple[Floats, Floats]:
        """[point, pair] of `lost_pairs` and of `met_pairs`."""
        by_capture = lagrange_weights(self.captures, capture)
        place = np.log(np.minimum(mortality, self.mortalities[-1]) + self.knee)
        by_mortality = lagrange_weights(np.log(self.mortalities + self.knee), place)
        lost = (by_mortality[:, :, None] * by_capture[:, None]).reshape(len(capture), -1)
        if len(self.met_mortalities) == 1:
            return lost, by_capture
        (row, column), (first, near) = self._crossing, Weights.of(self.met_mortalities, mortality, 4)
        by_mortality = np.zeros((len(capture), len(self.met_mortalities)))
        np.put_along_axis(by_mortality, first[:, None] + np.arange(4), near, axis=1)
        by_capture[:, column] += by_mortality[:, row] - 1
        return lost, np.hstack([by_capture, by_mortality[:, :row], by_mortality[:, row + 1 :]])
