"""Intervals for the indices that follow the skew of their sampling distributions.

corrMove's intervals are nearly symmetric for a small index, and cover too little when the drift is weak
or the steps are few. These use the same variances, each on a scale where the index is close to normal.
"""

import math

from herdstream.models.correlation.indices import NORMAL_95, Fit, Index, Indices, Share, compute_shares


def compute_skewed_indices(fit: Fit, step_s: float, animals: float, effective_steps: float) -> Indices:
    """corrMove's estimates, except that drift is never negative, with skewed intervals."""
    drift, diffusion, total = compute_shares(fit, step_s)
    quantile = _student_95(2 * (effective_steps - 1))
    drift_index = _bound_drift(drift, fit, step_s, quantile)
    return Indices(
        drift_index,
        _bound_intraclass(diffusion, animals, quantile),
        drift_index if fit.model == "CU" else _bound_intraclass(total, animals, quantile),
    )


def span(index: Index, other: Index) -> Index:
    """`index`, with an interval that also holds the other's."""
    return Index(index.estimate, min(index.low, other.low), max(index.high, other.high))


def _student_95(freedom: float) -> float:
    """Student's quantile by Fisher's expansion: within 1% from six degrees of freedom up."""
    return NORMAL_95 + 2.372 / freedom + 2.823 / freedom**2


def _bound_drift(share: Share, fit: Fit, step_s: float, quantile: float) -> Index:
    """On the scale of asinh(speed √(τ / 2σ)) = atanh √η, where the fitted speed is close to normal."""
    if fit.model in ("UU", "UC"):
        return Index(0.0, 0.0, 0.0)
    per_speed_squared = step_s / (2 * fit.sigma_m2_s)
    noise = per_speed_squared * fit.velocity_variance
    odds = per_speed_squared * (fit.velocity_x_m_s**2 + fit.velocity_y_m_s**2)
    odds_noise = odds * fit.sigma_variance / (2 * fit.sigma_m2_s) ** 2
    margin = quantile * math.sqrt((noise + odds_noise) / (1 + odds))
    # Error across the direction of drift adds to the speed, and with no drift error along it does too.
    low = math.tanh(max(math.asinh(math.sqrt(max(odds - 2 * noise, 0.0))) - margin, 0.0)) ** 2
    high = math.tanh(math.asinh(math.sqrt(max(odds - noise, 0.0))) + margin) ** 2
    return _enclose(max(share.correct().estimate, 0.0), low, high)


def _bound_intraclass(share: Share, animals: float, quantile: float) -> Index:
    """On the scale of Fisher's z for an intraclass correlation, which runs from −1/(N − 1) to 1."""
    ratio, bias, variance = share
    estimate = share.correct().estimate
    if not variance:
        return Index(estimate, estimate, estimate)
    error = math.sqrt(variance)
    # Corrections for GPS error and interpolation can push an uncertain ratio up against either end.
    below, above = max(ratio + 1 / (animals - 1), error), max(1 - ratio, error)
    slope, curvature = 1 / below + 1 / above, 1 / above**2 - 1 / below**2
    z = math.log(below / above) - slope * bias - curvature * variance / 2

    def invert(z: float) -> float:
        return ratio - below + (below + above) * (1 + math.tanh(z / 2)) / 2

    margin = quantile * slope * error
    return _enclose(estimate, max(invert(z - margin), -1.0), min(invert(z + margin), 1.0))


def _enclose(estimate: float, low: float, high: float) -> Index:
    return Index(estimate, min(low, estimate), max(high, estimate))
