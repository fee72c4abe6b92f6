"""How much each step counts when a series is partitioned.

AICc takes steps to be independent and Gaussian, and cuts real tracks to pieces. So outliers are pulled in, a
changing number of animals and an uneven pace are allowed for, and the likelihood is divided by the dispersion
that remains.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import median_filter, percentile_filter
from scipy.special import ndtri

from herdstream.models.correlation.dependence import MIN_EFFECTIVE_STEPS
from herdstream.models.correlation.indices import INDEPENDENT, STILL_M2_S, Inflation
from herdstream.models.correlation.sums import StepSums
from herdstream.models.kernel import Floats, Ints

NEIGHBOURS = 15  # The steps on one side against which a step is judged.
OUTLYING = 3.0  # In standard deviations of the logarithm of a rate, above their upper quartile.
MOST_OUTLYING = 10.0  # Times that quartile.
QUIET = 1e-3  # Of the typical rate. Differences below it, as between two spells of rest, count for little.
DOUBT_ERRORS = 2.0


class Steps(NamedTuple):
    """What the models see of each step."""

    animals: Floats
    duration_s: Floats
    velocity_m_s: Floats  # Of the herd mean, [step, xy].
    relative_m2_s: Floats  # The variance rate relative to it.

    @classmethod
    def of(cls, terms: Floats) -> "Steps":
        """From rows that begin with the terms of `StepSums`."""
        column = dict(zip(StepSums._fields, terms.T, strict=False))
        animals, animal_time_s = column["animals"], column["animal_time_s"]
        return cls(
            animals,
            animal_time_s / animals,
            np.column_stack([column["travel_x_m"], column["travel_y_m"]]) / animal_time_s[:, None],
            column["relative_squares_m2_s"] / (2 * (animals - 1)),
        )

    @property
    def squares_m2_s(self) -> Floats:
        """An animal's mean squared step on each axis, over its duration."""
        herd_m2_s: Floats = self.duration_s * (self.velocity_m_s**2).sum(axis=1) / 2
        return herd_m2_s + self.relative_m2_s * (1 - 1 / self.animals)

    def score(self, dispersion: Inflation = INDEPENDENT) -> Floats:
        """The rows that `partition_search` sums."""
        animal_time_s, freedom = self.animals * self.duration_s, 2 * (self.animals - 1)
        travel_m = animal_time_s[:, None] * self.velocity_m_s
        squares_m2_s = (travel_m * self.velocity_m_s).sum(axis=1)
        herd = np.column_stack([np.full(len(freedom), 2.0), animal_time_s, travel_m, squares_m2_s])
        relative = np.column_stack([freedom, freedom * self.relative_m2_s])
        # One weight serves the herd mean's drift and its variance, so that the costs remain a likelihood's.
        return np.hstack([herd / max(dispersion.drift, dispersion.herd), relative / dispersion.relative])


def pull_in_outliers(steps: Steps) -> Steps:
    """Shorten each step that is far beyond both those before it and those after it. A change is not."""
    usual_m_s = median_filter(steps.velocity_m_s, (NEIGHBOURS, 1), mode="mirror")
    excess_m_s = steps.velocity_m_s - usual_m_s
    herd_m2_s = steps.animals * steps.duration_s * (excess_m_s**2).sum(axis=1)
    kept = np.sqrt(_tame(herd_m2_s) / np.maximum(herd_m2_s, STILL_M2_S))
    return steps._replace(
        velocity_m_s=usual_m_s + kept[:, None] * excess_m_s,
        relative_m2_s=_tame(steps.relative_m2_s) + QUIET * _find_typical(steps.relative_m2_s),
    )


def remove_pace(steps: Steps, cuts: Ints) -> Steps:
    """The steps as shares of their segment's root mean square step, which keeps the segment's indices."""
    squares_m2_s = np.maximum(_Segments(steps, cuts).mean(steps.squares_m2_s), STILL_M2_S)
    return steps._replace(
        velocity_m_s=steps.velocity_m_s / np.sqrt(squares_m2_s)[:, None],
        relative_m2_s=steps.relative_m2_s / squares_m2_s,
    )


def even_out_animals(steps: Steps, cuts: Ints) -> Steps:
    """The steps as a herd of constant size would have taken them, since the mean of fewer animals varies more.

    Its variance is (σ − ρ)/N + ρ, with the rates of the step's segment.
    """
    if steps.animals.min() == steps.animals.max():
        return steps
    segments = _Segments(steps, cuts)
    relative_m2_s = segments.relative_m2_s
    rho_m2_s = np.maximum(segments.herd_m2_s - relative_m2_s, 0.0) / segments.mean(steps.animals)
    weight = (relative_m2_s + steps.animals.mean() * rho_m2_s) / (relative_m2_s + steps.animals * rho_m2_s)
    # A step's duration is only its weight from here on.
    return steps._replace(duration_s=steps.duration_s * weight)


def measure_dispersion(steps: Steps, cuts: Ints, lags: int) -> Inflation:
    """How much more the sums within segments vary than the models say, as far as that is beyond doubt.

    Dependence counts up to `lags` steps. What lasts longer is taken to be a regime.
    """
    segments = _Segments(steps, cuts)
    drift = segments.residuals / np.sqrt(segments.herd_m2_s)[:, None]
    herd = (drift**2).mean(axis=1) - 1
    relative = (steps.relative_m2_s / segments.relative_m2_s - 1) * np.sqrt(steps.animals - 1)
    most = max(len(herd) / MIN_EFFECTIVE_STEPS, 1.0)
    return Inflation(
        *(min(_long_run_variance(each, lags), most) for each in (drift, herd[:, None], relative[:, None]))
    )


class _Segments:
    """Each step's segment's rates, and its residual from that segment's drift."""

    def __init__(self, steps: Steps, cuts: Ints) -> None:
        self._starts = np.append(0, cuts)
        self._lengths = np.diff(self._starts, append=len(steps.animals))
        weight_s = steps.animals * steps.duration_s
        drift_m_s = np.column_stack([self.mean(axis, weight_s) for axis in steps.velocity_m_s.T])
        self.residuals = (steps.velocity_m_s - drift_m_s) * np.sqrt(weight_s)[:, None]
        self.herd_m2_s = np.maximum(self.mean((self.residuals**2).mean(axis=1)), STILL_M2_S)
        self.relative_m2_s = np.maximum(self.mean(steps.relative_m2_s, steps.animals - 1), STILL_M2_S)

    def mean(self, values: Floats, weights: Floats | None = None) -> Floats:
        weights = np.ones(len(values)) if weights is None else weights
        totals = np.add.reduceat(values * weights, self._starts)
        return np.repeat(totals / np.add.reduceat(weights, self._starts), self._lengths)


def _find_typical(rates: Floats) -> float:
    moving = rates[rates > STILL_M2_S]
    return float(np.median(moving)) if len(moving) else STILL_M2_S


def _tame(rates: Floats) -> Floats:
    """The rates, with each outlier replaced by the upper quartile of its livelier side."""
    quiet = QUIET * _find_typical(rates)
    quartiles = percentile_filter(np.pad(rates, NEIGHBOURS, mode="reflect"), 75, NEIGHBOURS)
    reach = NEIGHBOURS // 2 + 1
    before, after = (quartiles[NEIGHBOURS + shift :][: len(rates)] for shift in (-reach, reach))
    usual = np.maximum(np.maximum(before, after), quiet)
    logarithms = np.log((rates + quiet) / usual)
    spread = np.median(np.abs(logarithms - np.median(logarithms))) / ndtri(0.75)
    return np.where(rates > usual * min(np.exp(OUTLYING * spread), MOST_OUTLYING), usual, rates)


def _long_run_variance(series: Floats, lags: int) -> float:
    """Of columns that the models give variance 1: Geyer's sum of autocovariances, by pairs while positive."""
    size = next_fast_len(2 * len(series))
    covariances = irfft((np.abs(rfft(series, size, axis=0)) ** 2).sum(axis=1), size) / series.size
    if covariances[0] <= 0:
        return 1.0
    lags = min(lags, len(series) - 1) // 2 * 2
    pairs = covariances[1 : lags + 1].reshape(-1, 2).sum(axis=1)
    counted = pairs[: int(np.argmin(np.append(pairs > 0, False)))]
    variance = covariances[0] + 2 * counted.sum()
    # The standard error that independent steps would give: of the squares' mean, and of each lag counted.
    error = np.sqrt((8 + 8 * len(counted)) / series.size)
    return float(variance) if variance > 1 + DOUBT_ERRORS * error else 1.0
