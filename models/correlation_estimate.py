"""The reported correlation of a window of real steps: autocorrelated, uneven, noisy and interpolated."""

from typing import NamedTuple

from herdstream.models.correlation import Fit, Index, Indices, Model, choose_fit, compute_indices, fit_models
from herdstream.models.correlation_dependence import (
    DEPENDENCE_TERMS,
    DependenceSums,
    compute_inflation,
    estimate_error_rate_m2_s,
    measure_dependence,
)
from herdstream.models.correlation_interpolation import (
    INTERPOLATION_TERMS,
    InterpolationSums,
    restore_interpolated,
)
from herdstream.models.correlation_sums import STEP_TERMS, StepSums
from herdstream.models.kernel import Floats

WINDOW_TERMS = STEP_TERMS + DEPENDENCE_TERMS + INTERPOLATION_TERMS


class Estimate(NamedTuple):
    """Indices with 95% intervals, and what they rest on. They compare only at equal `step_s`."""

    model: Model
    drift: float
    drift_low: float
    drift_high: float
    diffusion: float
    diffusion_low: float
    diffusion_high: float
    total: float
    total_low: float
    total_high: float
    step_s: int
    steps: int
    animals: float  # Mean per step.
    autocorrelation: float  # At lag 1, of the animals' steps about the drift.
    aicc_margin: float  # AICc of UU minus that of the model.
    effective_steps: float  # Independent steps that would say as much about the herd mean's variance.
    herd_autocorrelation: float
    relative_autocorrelation: float
    velocity_x_m_s: float
    velocity_y_m_s: float
    sigma_m2_s: float
    rho_m2_s: float


class WindowSums(NamedTuple):
    steps: StepSums
    dependence: DependenceSums
    interpolation: InterpolationSums

    @classmethod
    def split(cls, terms: Floats) -> "WindowSums":
        values = terms.tolist()
        return cls(
            StepSums._make(values[:STEP_TERMS]),
            DependenceSums._make(values[STEP_TERMS:-INTERPOLATION_TERMS]),
            InterpolationSums._make(values[-INTERPOLATION_TERMS:]),
        )


def estimate_correlation(sums: WindowSums, step_s: int, model: Model | None = None) -> Estimate:
    """Fit `model`, or else the one AICc prefers, to steps that are enough for all four and not degenerate."""
    steps = sums.steps
    dependence = measure_dependence(steps, sums.dependence)
    inflation = compute_inflation(dependence, steps)
    error_rate_m2_s = estimate_error_rate_m2_s(dependence, steps, step_s)
    fits = fit_models(steps, inflation)

    def restore(fit: Fit) -> Fit:
        return (
            restore_interpolated(fit, sums.interpolation, steps.animals) if any(sums.interpolation) else fit
        )

    fit = restore(fits[model] if model else choose_fit(fits))
    drift, diffusion, total = _allow_for_error(fit, step_s, error_rate_m2_s)
    if fit.model != "CC":
        # Leaving a term out does not show it to be zero: the full model says how large it could be.
        full = _allow_for_error(restore(fits["CC"]), step_s, error_rate_m2_s)
        drift = drift if fit.model == "CU" else _span(drift, full.drift)
        diffusion = diffusion if fit.model == "UC" else _span(diffusion, full.diffusion)
        total = total if fit.model != "UU" else _span(total, full.total)
    return Estimate(
        fit.model,
        *drift,
        *diffusion,
        *total,
        step_s=step_s,
        steps=round(steps.steps),
        animals=steps.animals / steps.steps,
        autocorrelation=dependence.overall,
        aicc_margin=fits["UU"].aicc - fit.aicc,
        effective_steps=steps.steps / inflation.herd,
        herd_autocorrelation=dependence.herd.value,
        relative_autocorrelation=dependence.relative.value,
        velocity_x_m_s=fit.velocity_x_m_s,
        velocity_y_m_s=fit.velocity_y_m_s,
        sigma_m2_s=fit.sigma_m2_s,
        rho_m2_s=fit.rho_m2_s,
    )


def _allow_for_error(fit: Fit, step_s: int, error_rate_m2_s: float) -> Indices:
    """Indices of the tracks as recorded, with intervals that also span those of tracks without GPS error.

    Error and real reversals look alike, so neither reading is ruled out.
    """
    recorded = compute_indices(fit, step_s)
    if not error_rate_m2_s:
        return recorded
    sigma_m2_s = max(fit.sigma_m2_s - error_rate_m2_s, abs(fit.rho_m2_s), fit.sigma_m2_s / 20)
    return Indices(*map(_span, recorded, compute_indices(fit._replace(sigma_m2_s=sigma_m2_s), step_s)))


def _span(index: Index, other: Index) -> Index:
    return Index(index.estimate, min(index.low, other.low), max(index.high, other.high))
