"""The four movement models of Calabrese et al. (2018), their AICc and the three correlation indices.

On each axis an animal's step of duration h has mean v h and variance σ h, and covariance ρ h with any
other animal's. A model's first letter says whether there is a shared drift v, and its second whether
there is a covariance ρ. With the same animals in every step the results are those of corrMove.
"""

import math
from typing import Literal, NamedTuple

from herdstream.models.correlation.sums import StepSums

Model = Literal["UU", "CU", "UC", "CC"]
Degeneracy = Literal["too few steps", "no movement", "identical tracks"]

NORMAL_95 = 1.96
STILL_M2_S = 1e-12
ROUNDING = 1e-12  # A share of a sum below which float64 rounding may be all there is.


class Index(NamedTuple):
    """A share of the mean squared step, with its 95% interval."""

    estimate: float
    low: float
    high: float


UNKNOWN = Index(0.0, -1.0, 1.0)


class Share(NamedTuple):
    """An index as computed from the fitted parameters, with its bias and variance by the delta method."""

    ratio: float
    bias: float
    variance: float

    def correct(self) -> Index:
        ratio, bias, variance = self
        z = math.atanh(ratio) - (1 - ratio**2) * bias
        margin = NORMAL_95 * math.sqrt(variance) * abs(1 / (1 - ratio**2) + 2 * ratio * bias)
        return Index(math.tanh(z), math.tanh(z - margin), math.tanh(z + margin))


class Indices(NamedTuple):
    drift: Index
    diffusion: Index
    total: Index


class Inflation(NamedTuple):
    """Sampling variances as multiples of what independent Gaussian steps would give."""

    drift: float = 1.0
    herd: float = 1.0  # Of the variance of the herd mean's steps.
    relative: float = 1.0  # Of the variance of steps relative to the herd mean.


INDEPENDENT = Inflation()


class Fit(NamedTuple):
    """One model's parameters, with their sampling variances."""

    model: Model
    aicc: float
    velocity_x_m_s: float
    velocity_y_m_s: float
    sigma_m2_s: float
    rho_m2_s: float
    velocity_variance: float  # Of each axis.
    sigma_variance: float
    rho_variance: float
    sigma_rho_covariance: float


class Correlation(NamedTuple):
    """The chosen model and its indices. Degenerate data give UU with intervals that rule nothing out."""

    model: Model
    indices: Indices
    degeneracy: Degeneracy | None


def correlate(sums: StepSums, step_s: float) -> Correlation:
    """Choose a model for independent steps and give its indices at `step_s`, their median duration."""
    if degeneracy := find_degeneracy(sums):
        return Correlation("UU", Indices(UNKNOWN, UNKNOWN, UNKNOWN), degeneracy)
    fit = choose_fit(fit_models(sums))
    return Correlation(fit.model, compute_indices(fit, step_s), None)


def find_degeneracy(sums: StepSums) -> Degeneracy | None:
    """Why these steps cannot tell the models apart, if they cannot."""
    if sums.steps < 1 or sums.animals < 3:
        return "too few steps"
    squares_m2_s = sums.herd_squares_m2_s + sums.relative_squares_m2_s
    if squares_m2_s <= STILL_M2_S * sums.animals:
        return "no movement"
    if sums.relative_squares_m2_s <= ROUNDING * squares_m2_s:
        return "identical tracks"
    return None


def choose_fit(fits: dict[Model, Fit]) -> Fit:
    """The fit of lowest AICc; the simplest on a tie."""
    return min(fits.values(), key=lambda fit: fit.aicc)


def fit_models(sums: StepSums, inflation: Inflation = INDEPENDENT) -> dict[Model, Fit]:
    """Fit each model that has enough steps for a finite AICc. Rates are floored, so all is finite.

    Inflation thins each sum of squares to its effective degrees of freedom. That widens the sampling
    variances and weakens the evidence in AICc alike, but such AICc compare within one set of sums only.
    """
    if sums.steps < 1:
        return {}
    herd = _Squares(0.0, 0.0)
    if sums.steps > 1:
        # Fitting a drift absorbs as many steps' worth of squares as its variance is inflated.
        rate_m2_s = sums.residual_squares_m2_s / (2 * (sums.steps - inflation.drift))
        freedom = 2 * (sums.steps - 1) / inflation.herd
        herd = _Squares(rate_m2_s * freedom, freedom)
    drift = _Squares(sums.drift_squares_m2_s / inflation.drift, 2.0)
    relative = _Squares(
        sums.relative_squares_m2_s / inflation.relative, sums.relative_freedom / inflation.relative
    )
    fits = (
        _fit_uncorrelated("UU", sums, inflation, herd.pool(relative).pool(drift)),
        _fit_uncorrelated("CU", sums, inflation, herd.pool(relative)),
        _fit_correlated("UC", sums, inflation, herd.pool(drift), relative),
        _fit_correlated("CC", sums, inflation, herd, relative),
    )
    return {fit.model: fit for fit in fits if fit is not None}


def compute_indices(fit: Fit, step_s: float) -> Indices:
    """The indices at lag `step_s`, with corrMove's bias correction and intervals."""
    return Indices(*(share.correct() for share in compute_shares(fit, step_s)))


def compute_shares(fit: Fit, step_s: float) -> tuple[Share, Share, Share]:
    """The shares of the mean squared step at lag `step_s` that are due to drift, covariance and both."""
    speed_squared = fit.velocity_x_m_s**2 + fit.velocity_y_m_s**2
    drift_m2_s = step_s * speed_squared
    drift_bias = 2 * step_s * fit.velocity_variance
    drift_variance = 4 * step_s**2 * fit.velocity_variance * (speed_squared + fit.velocity_variance)
    whole_m2_s = 2 * fit.sigma_m2_s + drift_m2_s
    whole_variance = 4 * fit.sigma_variance + drift_variance

    def share(part_m2_s: float, part_bias: float, part_variance: float, covariance: float) -> Share:
        ratio = min(max(part_m2_s / whole_m2_s, ROUNDING - 1), 1 - ROUNDING)
        variance = (part_variance - 2 * ratio * covariance + ratio**2 * whole_variance) / whole_m2_s**2
        bias = (part_bias - ratio * drift_bias) / whole_m2_s
        bias += (ratio * whole_variance - covariance) / whole_m2_s**2
        return Share(ratio, bias, max(variance, 0.0))

    shared_m2_s = 2 * fit.rho_m2_s
    shared_variance, shared_covariance = 4 * fit.rho_variance, 4 * fit.sigma_rho_covariance
    return (
        share(drift_m2_s, drift_bias, drift_variance, drift_variance),
        share(shared_m2_s, 0.0, shared_variance, shared_covariance),
        share(
            drift_m2_s + shared_m2_s,
            drift_bias,
            drift_variance + shared_variance,
            drift_variance + shared_covariance,
        ),
    )


def _has_drift(model: Model) -> bool:
    return model[0] == "C"


class _Squares(NamedTuple):
    """A sum of squares and its degrees of freedom."""

    total_m2_s: float
    freedom: float

    def pool(self, other: "_Squares") -> "_Squares":
        return _Squares(self.total_m2_s + other.total_m2_s, self.freedom + other.freedom)

    @property
    def rate_m2_s(self) -> float:
        return max(self.total_m2_s / self.freedom, STILL_M2_S * ROUNDING)

    def score(self, about_drift: bool) -> float:
        """These squares' part of the exact AICc."""
        values = self.freedom + 2 * about_drift
        return values * math.log(self.rate_m2_s) + (values**2 - 4 * about_drift) / (self.freedom - 2)


def _fit_uncorrelated(model: Model, sums: StepSums, inflation: Inflation, squares: _Squares) -> Fit | None:
    if squares.freedom <= 2:
        return None
    drifts = _has_drift(model)
    sigma_m2_s = squares.rate_m2_s
    return Fit(
        model,
        2 * sums.log_durations + squares.score(drifts),
        *(sums.velocity_m_s if drifts else (0.0, 0.0)),
        sigma_m2_s,
        rho_m2_s=0.0,
        velocity_variance=drifts * inflation.drift * sigma_m2_s / sums.animal_time_s,
        sigma_variance=2 * sigma_m2_s**2 / squares.freedom,
        rho_variance=0.0,
        sigma_rho_covariance=0.0,
    )


def _fit_correlated(
    model: Model, sums: StepSums, inflation: Inflation, herd: _Squares, relative: _Squares
) -> Fit | None:
    """Moment estimates. A step of N animals gives the herd mean a rate of (σ − ρ) + N ρ, linear in N."""
    if min(herd.freedom, relative.freedom) <= 2:
        return None
    drifts = _has_drift(model)
    mean_animals = sums.animals / sums.steps
    animals_variance = max(sums.animals_squared / sums.steps - mean_animals**2, 0.0)
    animals_in_drift = sums.animals_squared_time_s / sums.animal_time_s
    animals = (sums.animals - animals_in_drift) / (sums.steps - 1) if drifts else mean_animals

    herd_m2_s, relative_m2_s = herd.rate_m2_s, relative.rate_m2_s
    rho_m2_s = (herd_m2_s - relative_m2_s) / animals
    herd_variance = 2 * (herd_m2_s**2 + rho_m2_s**2 * animals_variance) / herd.freedom
    relative_variance = 2 * relative_m2_s**2 / relative.freedom
    drift_rate_m2_s = max(relative_m2_s + animals_in_drift * rho_m2_s, 0.0)
    return Fit(
        model,
        2 * sums.log_durations + herd.score(drifts) + relative.score(False),
        *(sums.velocity_m_s if drifts else (0.0, 0.0)),
        relative_m2_s + rho_m2_s,
        rho_m2_s,
        velocity_variance=drifts * inflation.drift * drift_rate_m2_s / sums.animal_time_s,
        sigma_variance=(herd_variance + (animals - 1) ** 2 * relative_variance) / animals**2,
        rho_variance=(herd_variance + relative_variance) / animals**2,
        sigma_rho_covariance=(herd_variance - (animals - 1) * relative_variance) / animals**2,
    )
