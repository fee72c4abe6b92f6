"""The reported correlation of a window of real steps: autocorrelated, uneven, noisy and interpolated."""

from typing import NamedTuple

from herdstream.models.correlation.dependence import (
    DEPENDENCE_TERMS,
    DependenceSums,
    compute_inflation,
    estimate_error_rate_m2_s,
    measure_dependence,
)
from herdstream.models.correlation.indices import Fit, Indices, Inflation, Model, choose_fit, fit_models
from herdstream.models.correlation.interpolation import (
    INTERPOLATION_TERMS,
    InterpolationSums,
    restore_interpolated,
)
from herdstream.models.correlation.intervals import compute_skewed_indices, span
from herdstream.models.correlation.sums import STEP_TERMS, StepSums
from herdstream.models.kernel import Bools, Floats

WINDOW_TERMS = STEP_TERMS + DEPENDENCE_TERMS + INTERPOLATION_TERMS
_PAIR_TERMS = slice(STEP_TERMS, STEP_TERMS + DependenceSums._fields.index("relative_fourth_powers"))
MAX_ERROR_SHARE = 0.95  # Of an animal's own variance.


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
    step_s: float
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
    regime_since_s: int | None = None  # If the window holds a change, from which on the estimate is made.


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

    @classmethod
    def of_regime(cls, terms: Floats, kept: Bools | None = None) -> "WindowSums":
        """From the rows of its steps, or those `kept`, with no pair that reaches any other step."""
        paired = terms[1:] if kept is None else terms[1:][kept[1:] & kept[:-1]]
        total = (terms if kept is None else terms[kept]).sum(axis=0)
        total[_PAIR_TERMS] = paired[:, _PAIR_TERMS].sum(axis=0)
        return cls.split(total)


def estimate_correlation(
    sums: WindowSums, step_s: float, model: Model | None = None, dispersion: Inflation | None = None
) -> Estimate:
    """Fit `model`, or else the one AICc prefers, to steps that are enough for all four and not degenerate.

    `dispersion` is what a longer series has shown of dependence beyond the next step.
    """
    steps = sums.steps
    dependence = measure_dependence(steps, sums.dependence)
    inflation = compute_inflation(dependence, steps, dispersion)
    error_rate_m2_s = estimate_error_rate_m2_s(dependence, steps, step_s, in_full=dispersion is not None)
    fits = fit_models(steps, inflation)

    animals, effective_steps = steps.animals / steps.steps, steps.steps / inflation.herd

    def describe(fit: Fit) -> tuple[Fit, Indices]:
        if any(sums.interpolation):
            fit = restore_interpolated(fit, sums.interpolation, steps.animals)
        recorded = compute_skewed_indices(fit, step_s, animals, effective_steps)
        if not error_rate_m2_s:
            return fit, recorded
        # GPS error and real reversals look alike, so the intervals span both readings.
        exact = compute_skewed_indices(_remove_error(fit, error_rate_m2_s), step_s, animals, effective_steps)
        return fit, Indices(*map(span, recorded, exact))

    fit, indices = describe(fits[model] if model else choose_fit(fits))
    if model is None and fit.model != "CC":
        # AICc dropping a term does not show it to be zero, so the intervals span the full model's.
        indices = Indices(*map(span, indices, describe(fits["CC"])[1]))
    return Estimate(
        fit.model,
        *indices.drift,
        *indices.diffusion,
        *indices.total,
        step_s=step_s,
        steps=round(steps.steps),
        animals=animals,
        autocorrelation=dependence.overall,
        aicc_margin=fits["UU"].aicc - fit.aicc,
        effective_steps=effective_steps,
        herd_autocorrelation=dependence.herd.value,
        relative_autocorrelation=dependence.relative.value,
        velocity_x_m_s=fit.velocity_x_m_s,
        velocity_y_m_s=fit.velocity_y_m_s,
        sigma_m2_s=fit.sigma_m2_s,
        rho_m2_s=fit.rho_m2_s,
    )


def _remove_error(fit: Fit, error_rate_m2_s: float) -> Fit:
    """Each collar errs by itself, which adds to σ and not to ρ."""
    own_m2_s = fit.sigma_m2_s - abs(fit.rho_m2_s)
    return fit._replace(sigma_m2_s=fit.sigma_m2_s - min(error_rate_m2_s, MAX_ERROR_SHARE * own_m2_s))
