"""Simulated communities for the joint species model, made by summing over every cell in the plain way."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.ndimage import gaussian_filter
from scipy.special import log_softmax

from herdstream.models.jsmm.hierarchy import RHO_GRID, RHO_PRIOR
from herdstream.models.jsmm.landscapes import CellTable
from herdstream.models.jsmm.redistribution import Kernel, Moves, StepLikelihood

HABITATS = ("open", "scrub", "forest")
# The validation design of Ovaskainen et al.'s code. Rows: intercept, frugivore, size.
EFFECTS = np.array([[-2, 0, 0], [1, 0, 2], [0.5, 0.5, 0]])
COVARIANCE, RHO = np.diag([1, 0.5, 0.2]), 0.7


def patches(rows, columns, seed=0, width=2.0):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(rows, columns)), width)
    return np.digitize(field, np.quantile(field, [0.4, 0.7])).astype(np.uint8)


def as_cells(habitat):
    return CellTable(
        np.indices(habitat.shape)[::-1].reshape(2, -1).T * 1.0, habitat.ravel().astype(np.int64), 3
    )


def log_chances(cells, origin, theta):
    """Equation 2 of the paper, for every cell."""
    distance = np.hypot(*(cells.xy - cells.xy[origin]).T)
    return log_softmax(np.r_[0, theta[1:]][cells.habitat] - distance / np.exp(theta[0]))


def walk(cells, theta, positions, rng, discarded=10):
    path = [rng.integers(len(cells.xy))]
    for _ in range(discarded + positions - 1):
        cumulative = np.exp(log_chances(cells, path[-1], theta)).cumsum()
        path.append(cumulative.searchsorted(rng.random() * cumulative[-1]))
    return np.array(path[discarded:])


def moves_of(cells, paths):
    """One path for each species."""
    start, end = np.concatenate([each[:-1] for each in paths]), np.concatenate([each[1:] for each in paths])
    species = np.repeat(np.arange(len(paths)), [len(each) - 1 for each in paths])
    return Moves(
        species, cells.xy[start], cells.xy[end], cells.habitat[end], np.diff(species, prepend=-1) == 0
    )


def likelihood_of(cells, paths):
    return StepLikelihood(Kernel(cells), moves_of(cells, paths), len(paths))


def pairs(species, correlation=0.9):
    return np.kron(np.eye(species // 2), [[1, correlation], [correlation, 1]])


def draw_theta(traits, effects, covariance, rho, correlation, rng):
    rows = rho * correlation + (1 - rho) * np.eye(len(traits))
    return stats.matrix_normal(traits @ effects, rows, covariance).rvs(random_state=rng)


def community(species, rng):
    """Traits and true parameters."""
    traits = np.column_stack([np.ones(species), rng.random(species) < 0.5, rng.uniform(2, 6, species)])
    return traits, draw_theta(traits, EFFECTS, COVARIANCE, RHO, pairs(species), rng)


def from_prior(hierarchy, size, rng):
    """Θ, Z, Σ and ρ, by SciPy."""
    effects = rng.normal(0, hierarchy.effect_variance**0.5, (hierarchy.traits.shape[1], size))
    covariance = stats.invwishart(size + hierarchy.extra_freedom, np.eye(size)).rvs(random_state=rng)
    rho = rng.choice(RHO_GRID, p=RHO_PRIOR)
    return (
        draw_theta(hierarchy.traits, effects, covariance, rho, hierarchy.correlation, rng),
        effects,
        covariance,
        rho,
    )


def cell_table(cells):
    x, y = cells.xy.T
    return pd.DataFrame(
        {"cell": np.arange(len(x)) + 1, "x": x, "y": y, "habitat": np.array(HABITATS)[cells.habitat]}
    )


def track_table(paths):
    """From paths by the name of their species."""
    return pd.concat(
        pd.DataFrame({"species": name, "track": 1, "position": np.arange(len(path)) + 1, "cell": path + 1})
        for name, path in paths.items()
    ).reset_index(drop=True)


def fix_table(animal_id, species, xy, every="1h", start="2024-05-01"):
    times = pd.date_range(start, periods=len(xy), freq=every, tz="UTC")
    return pd.DataFrame(
        {"animal_id": animal_id, "species": species, "time": times, "x": xy[:, 0], "y": xy[:, 1]}
    )


def roam(alpha_m, positions, rng):
    """The kernel on open ground."""
    length, angle = rng.gamma(2, alpha_m, positions), rng.uniform(0, 2 * np.pi, positions)
    return np.column_stack([length * np.cos(angle), length * np.sin(angle)]).cumsum(axis=0)
