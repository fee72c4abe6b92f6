"""What interpolating between fixes takes from the variance of steps, and putting it back.

An interpolated step is a weighted sum of four fixes. For a random walk its variance, and its covariance
with another animal's step, follow from the times and weights of those fixes alone.
"""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.correlation.indices import Fit
from herdstream.models.kernel import Floats, Ints, kernel

NEGLIGIBLE_GAP = 0.02  # Of a step. Interpolating over such a gap costs at most 1% of the variance.


class InterpolationSums(NamedTuple):
    """Sums over steps of N times the share lost."""

    sigma_lost: float
    rho_lost: float


INTERPOLATION_TERMS = len(InterpolationSums._fields)


def find_fix_offsets_s(fix_times_s: Floats | None, time_s: float, animals: int) -> Floats:
    """Times [animal, (before, after)] of the fixes behind each position, counted from the position's."""
    return np.zeros((animals, 2)) if fix_times_s is None else fix_times_s - time_s


def restore_interpolated(fit: Fit, sums: InterpolationSums, animal_steps: float) -> Fit:
    """The fit that uninterpolated steps would give. Interpolation leaves the drift as it is."""
    sigma_gain = 1 / (1 - sums.sigma_lost / animal_steps)
    rho_gain = 1 / (1 - sums.rho_lost / animal_steps)
    if fit.rho_m2_s:
        # Smooth tracks lose less than a random walk, so stop halfway to a correlation of one.
        rho_gain = min(rho_gain, sigma_gain * (1 + fit.sigma_m2_s / abs(fit.rho_m2_s)) / 2)
    return fit._replace(
        sigma_m2_s=fit.sigma_m2_s * sigma_gain,
        rho_m2_s=fit.rho_m2_s * rho_gain,
        sigma_variance=fit.sigma_variance * sigma_gain**2,
        rho_variance=fit.rho_variance * rho_gain**2,
        sigma_rho_covariance=fit.sigma_rho_covariance * sigma_gain * rho_gain,
    )


def compute_interpolation_terms(
    displacements_m: Floats, duration_s: float, start_offsets_s: Floats, end_offsets_s: Floats
) -> Floats:
    """One step's row of `InterpolationSums`, from the fix offsets at its two ends."""
    times, weights, own = _weigh_fixes(displacements_m, duration_s, start_offsets_s, end_offsets_s)
    animals = len(times) // 4
    if animals < 2:
        return np.zeros(INTERPOLATION_TERMS)
    together = _compute_walk_variance(times, weights, times.argsort())
    return np.array([animals - own, animals - (together - own) / (animals - 1)])


@kernel()
def _weigh_fixes(
    displacements_m: Floats, duration_s: float, start_offsets_s: Floats, end_offsets_s: Floats
) -> tuple[Floats, Floats, float]:
    """Each step's four fix times (in steps) and weights, and the sum of the steps' own variances.

    The arrays are empty when no position was interpolated over more than a negligible gap.
    """
    times = np.zeros(4 * len(displacements_m))
    weights = np.zeros(4 * len(displacements_m))
    used = 0
    own = 0.0
    interpolated = False
    for animal in range(len(displacements_m)):
        if not math.isfinite(displacements_m[animal, 0] + displacements_m[animal, 1]):
            continue
        for end in range(2):
            offsets_s = end_offsets_s if end else start_offsets_s
            before, after = offsets_s[animal, 0] / duration_s, offsets_s[animal, 1] / duration_s
            share_after = 0.0
            if before < 0 < after and after - before > NEGLIGIBLE_GAP:
                share_after = before / (before - after)
                interpolated = True
            else:
                before = after = 0.0
            sign = 2 * end - 1
            times[used], weights[used] = end + before, sign * (1 - share_after)
            times[used + 1], weights[used + 1] = end + after, sign * share_after
            used += 2
        for first in range(used - 4, used):
            for second in range(first + 1, used):
                own -= weights[first] * weights[second] * abs(times[first] - times[second])
    used *= interpolated
    return times[:used], weights[:used], own


@kernel()
def _compute_walk_variance(times: Floats, weights: Floats, order: Ints) -> float:
    """Variance of a sum of a unit random walk's positions, with weights that add up to zero."""
    variance = carried = 0.0
    for rank in range(len(order) - 1):
        carried += weights[order[rank]]
        variance += carried * carried * (times[order[rank + 1]] - times[order[rank]])
    return variance
