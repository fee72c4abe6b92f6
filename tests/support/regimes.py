"""Simulated herds whose movement changes at known steps."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from herdstream.models.correlation.sums import StepSums, compute_step_terms


def compute_track_terms(times_s, positions_m):
    """A row of terms for each step between consecutive rows of positions [time, animal, xy]."""
    steps = zip(
        np.diff(positions_m, axis=0).astype(float, order="C"), np.diff(times_s).astype(float), strict=True
    )
    return np.array([compute_step_terms(*step) for step in steps]).reshape(-1, len(StepSums._fields))


def sum_terms(terms):
    return StepSums(*terms.sum(axis=0).tolist())


class Regime(NamedTuple):
    steps: int
    velocity: tuple[float, float] = (0.0, 0.0)
    sigma: float = 2.0
    rho: float = 0.0

    @property
    def indices(self):
        """Drift, diffusion and total at a lag of one step."""
        drift = np.dot(self.velocity, self.velocity)
        return np.array([drift, 2 * self.rho, drift + 2 * self.rho]) / (drift + 2 * self.sigma)


START = pd.Timestamp("2010-01-01", tz="UTC")
BASELINE = Regime(50, (2.0, 2.0), rho=0.5)
OTHER = Regime(50, (5.0, -1.0), 4.0, 0.25)
SCENARIO_1 = (Regime(50), BASELINE, Regime(100, (2.0, 2.0)), Regime(100), Regime(50, rho=0.5))
SCENARIO_2 = (BASELINE, OTHER, BASELINE._replace(steps=100), OTHER._replace(steps=100), BASELINE)


def simulate_regimes(rng, regimes, animals=10, *, persistence=0.0, error=0.0, tail_freedom=None, rest=None):
    """Positions [row, animal, xy] one unit of time apart.

    `tail_freedom` makes the pace of each step Student's, and `rest` slows the herd to that share of its pace
    in half of its bouts of five steps.
    """
    lengths = [regime.steps for regime in regimes]
    velocity, sigma, rho = (np.repeat(each, lengths, axis=0) for each in list(zip(*regimes, strict=True))[1:])
    shocks = rng.standard_normal((sum(lengths), animals + 1, 2))
    if persistence:
        shocks[1:] *= np.sqrt(1 - persistence**2)
        shocks = lfilter([1.0], [1.0, -persistence], shocks, axis=0)
    if tail_freedom:
        shocks /= np.sqrt(rng.chisquare(tail_freedom, (len(shocks), 1, 1)) / tail_freedom)
    if rest:
        shocks *= np.repeat(rng.choice([rest, 1.0], len(shocks)), 5)[: len(shocks), None, None]
    steps = np.sqrt(rho)[:, None, None] * shocks[:, :1] + np.sqrt(sigma - rho)[:, None, None] * shocks[:, 1:]
    positions = np.concatenate([np.zeros((1, animals, 2)), (steps + velocity[:, None]).cumsum(axis=0)])
    return positions + rng.normal(0, error, positions.shape) if error else positions


def terms_of(positions):
    return compute_track_terms(np.arange(len(positions)), positions)


def is_right(cuts, regimes, within=3):
    """The paper's test: as many cuts as changes, each within three rows of its own."""
    changes = np.cumsum([regime.steps for regime in regimes])[:-1]
    return len(cuts) == len(changes) and bool((np.abs(np.asarray(cuts) - changes) <= within).all())


def as_fixes(positions, rng=None, *, interval_s=3600, phases=1, loss=0.0, herd="herd"):
    """A plain table. With `phases`, each collar fixes at every so many rows, from a row of its own."""
    rows, animals = np.indices(positions.shape[:2])
    kept = np.isfinite(positions[:, :, 0]) & ((rows - animals) % phases == 0)
    if loss:
        kept &= rng.random(kept.shape) >= loss
    animals, rows = np.nonzero(kept.T)
    names = [f"{herd}-{animal:03}" for animal in range(positions.shape[1])]
    return pd.DataFrame(
        {
            "herd_id": herd,
            "animal_id": pd.Categorical.from_codes(animals, names),
            "time": START + pd.to_timedelta(rows * interval_s // phases, unit="s"),
            "x": positions[rows, animals, 0],
            "y": positions[rows, animals, 1],
        }
    )
