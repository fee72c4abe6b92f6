"""Whether a short window of steps holds a change in how the herd moves together.

Sixty steps are too few to calibrate the likelihood that `partition` uses against outliers and an uneven pace.
So each step is reduced to its polarisation, the herd's mean step over its root mean square step. That is
bounded and free of pace. Its mean is the shared drift, and its length says how much of the step was shared.
"""

import math

import numpy as np

from herdstream.models.correlation.indices import STILL_M2_S
from herdstream.models.correlation.sums import StepSums
from herdstream.models.kernel import Floats, kernel

LEAST_STEPS_AFTER = 5
LEAST_STEPS_BEFORE = 2  # So that a change is seen until it has all but left the window.
THRESHOLD = 25.0  # On the scale of χ² with three degrees of freedom, for the best of some fifty places.
LEAST_VARIANCE = 1e-4  # A polarisation that is all but constant does not make the slightest shift a change.
MAX_PERSISTENCE = 0.95

_ANIMALS, _ANIMAL_TIME, _TRAVEL_X, _HERD_SQUARES, _RELATIVE_SQUARES = map(
    StepSums._fields.index,
    ("animals", "animal_time_s", "travel_x_m", "herd_squares_m2_s", "relative_squares_m2_s"),
)


@kernel()
def find_change(terms: Floats) -> int:
    """The row at which the latest regime begins, or 0. Rows begin with `StepSums`, and may be empty."""
    series, rows, count = np.empty((3, len(terms))), np.empty(len(terms), np.int64), 0
    for row in range(len(terms)):
        animals, herd_m2_s = terms[row, _ANIMALS], terms[row, _HERD_SQUARES]
        squares_m2_s = herd_m2_s + terms[row, _RELATIVE_SQUARES]
        if animals < 1.5 or squares_m2_s <= STILL_M2_S * animals:
            continue
        scale_m = math.sqrt(squares_m2_s * terms[row, _ANIMAL_TIME])
        series[0, count], series[1, count] = (
            terms[row, _TRAVEL_X] / scale_m,
            terms[row, _TRAVEL_X + 1] / scale_m,
        )
        # Less what independent animals share by chance, so that the number of animals does not matter.
        shared = (animals * herd_m2_s / squares_m2_s - 1) / (animals - 1)
        series[2, count] = math.copysign(math.sqrt(abs(shared)), shared)
        rows[count] = row
        count += 1
    first = 0
    while True:
        cut = _find_cut(series, first, count)
        if cut == first:
            return int(rows[first]) if first else 0
        first = cut


@kernel()
def _find_cut(series: Floats, first: int, end: int) -> int:
    """The place that best divides the three series, if the difference is beyond doubt; else `first`."""
    steps = end - first
    if steps < 2 * LEAST_STEPS_AFTER:
        return first
    # Running sums of the values, of their squares and of the squared differences between neighbours.
    sums = np.zeros((3, 3, steps + 1))
    for each in range(3):
        for step in range(steps):
            value = series[each, first + step]
            jump = value - series[each, first + max(step - 1, 0)]
            sums[0, each, step + 1] = sums[0, each, step] + value
            sums[1, each, step + 1] = sums[1, each, step] + value * value
            sums[2, each, step + 1] = sums[2, each, step] + jump * jump
    best_cut, best = first, THRESHOLD
    for cut in range(LEAST_STEPS_BEFORE, steps - LEAST_STEPS_AFTER + 1):
        evidence = _compare(sums, cut, 0, 2) + _compare(sums, cut, 2, 3)
        if evidence > best:
            best_cut, best = first + cut, evidence
    return best_cut


@kernel()
def _compare(sums: Floats, cut: int, first_series: int, end_series: int) -> float:
    """Squared t for the difference of means across a cut, allowing for persistence within its sides."""
    steps = sums.shape[2] - 1
    rest = steps - cut
    difference = before = after = jumps = 0.0
    for each in range(first_series, end_series):
        early, late = sums[0, each, cut], sums[0, each, steps] - sums[0, each, cut]
        difference += (early / cut - late / rest) ** 2
        before += sums[1, each, cut] - early**2 / cut
        after += sums[1, each, steps] - sums[1, each, cut] - late**2 / rest
        jumps += sums[2, each, steps] - sums[2, each, cut + 1] + sums[2, each, cut]
    within = before + after + LEAST_VARIANCE * steps
    persistence = 1 - jumps / (2 * (before + after) + 1e-12)
    # Fitting two means hides some persistence, and the more so the more there is.
    persistence = min(max(persistence + (2 + 8 * max(persistence, 0.0)) / steps, 0.0), MAX_PERSISTENCE)
    pooled = within / (steps - 2) * (1 / cut + 1 / rest)
    separate = before / (cut * (cut - 1)) + after / (rest * (rest - 1))
    variance = max(pooled, separate) / (end_series - first_series) * (1 + persistence) / (1 - persistence)
    # Student's tails are heavier than χ²'s, by more in a short window.
    freedom = (end_series - first_series) * (steps - 2)
    return float(freedom * math.log1p(difference / variance / freedom))
