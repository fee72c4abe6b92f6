"""Where to cut a series of steps: the partition of least penalised AICc, and corrMove's greedy one.

Both work on running sums of `SCORE_TERMS` columns, so any stretch is scored in constant time. A cut at k lies
between steps k − 1 and k.
"""

import math

import numpy as np

from herdstream.models.correlation.indices import STILL_M2_S
from herdstream.models.kernel import Floats, Ints, kernel

# As in `StepSums`, except that each step has degrees of freedom of its own, so that it can count for less.
HERD_FREEDOM, ANIMAL_TIME, TRAVEL_X, TRAVEL_Y, HERD_SQUARES, RELATIVE_FREEDOM, RELATIVE_SQUARES = range(7)
SCORE_TERMS = 7

RIDGE = 1e-8  # Of the mean step's squares. It keeps the logarithms finite where nobody moves.
LEAST_CHARGES = (2.0, 6.0, 4.0, 8.0)  # The AICc of UU, CU, UC and CC exceeds the deviance by more than this.
LEAF_STARTS = 8
LEAST_BOUND_STEPS = 8  # Fewer steps fit too well to give a useful bound.
BOUND_ROUNDING = 1e-4


def accumulate(scores: Floats) -> Floats:
    """Running sums of the steps' rows of scores, from zero."""
    scores = scores.copy()
    squares = scores[:, [HERD_SQUARES, RELATIVE_SQUARES]].sum()
    freedom = scores[:, [HERD_FREEDOM, RELATIVE_FREEDOM]]
    scores[:, [HERD_SQUARES, RELATIVE_SQUARES]] += freedom * RIDGE * max(squares / freedom.sum(), STILL_M2_S)
    return np.concatenate([np.zeros((1, SCORE_TERMS)), scores.cumsum(axis=0)])


def cut_optimally(sums: Floats, least_steps: int, penalty: float) -> Ints:
    """The cuts that minimise the segments' AICc plus `penalty` a cut, with no segment under `least_steps`."""
    starts = _find_last_starts(sums, least_steps, penalty)
    cuts = [int(starts[-1])]
    while cuts[-1]:
        cuts.append(int(starts[cuts[-1]]))
    return np.array(cuts[-2::-1], np.int64)


def cut_greedily(sums: Floats, rows: Ints, width: int) -> Ints:
    """corrMove's cuts: the best one each time, until that gains nothing or leaves under `width` rows.

    `rows` has the row number of each end of a step, as incomplete rows count towards the width.
    """
    best = {(0, len(sums) - 1): _find_best_cut(sums, 0, len(sums) - 1)}
    while True:
        (first, last), (cut, gain) = max(best.items(), key=lambda each: (each[1][1], -each[0][0]))
        if gain <= 0 or min(rows[cut] - rows[first], rows[last] - rows[cut]) + 1 < width:
            return np.array(sorted(start for start, _ in best)[1:], np.int64)
        del best[first, last]
        best[first, cut], best[cut, last] = _find_best_cut(sums, first, cut), _find_best_cut(sums, cut, last)


@kernel()
def centre_cuts(sums: Floats, cuts: Ints, least_steps: int) -> Ints:
    """Each cut's [median, low, high]: of its likelihood between its neighbours, and the central 95% of that.

    The likelihood of a cut's place is jagged, and its median is nearer to the change than its peak is.
    """
    places = np.empty((len(cuts), 3), np.int64)
    first = 0
    for index in range(len(cuts)):
        last = cuts[index + 1] if index + 1 < len(cuts) else len(sums) - 1
        costs = np.empty(last - first - 2 * least_steps + 1)
        for offset in range(len(costs)):
            cut = first + least_steps + offset
            costs[offset] = compute_cost(sums, first, cut) + compute_cost(sums, cut, last)
        likelihood = np.exp((costs.min() - costs) / 2).cumsum()
        for column, share in enumerate((0.5, 0.025, 0.975)):
            places[index, column] = first + least_steps + (likelihood < share * likelihood[-1]).sum()
        first = places[index, 0]
    return places


@kernel()
def _stretch(sums: Floats, first: int, last: int) -> tuple[float, float, float, float, float]:
    """The herd mean's freedom, its squares about zero and about the drift; relative freedom and squares."""
    x_m = sums[last, TRAVEL_X] - sums[first, TRAVEL_X]
    y_m = sums[last, TRAVEL_Y] - sums[first, TRAVEL_Y]
    drift = (x_m * x_m + y_m * y_m) / (sums[last, ANIMAL_TIME] - sums[first, ANIMAL_TIME])
    herd = sums[last, HERD_SQUARES] - sums[first, HERD_SQUARES]
    return (
        sums[last, HERD_FREEDOM] - sums[first, HERD_FREEDOM],
        herd,
        max(herd - drift, 1e-15 * herd),
        sums[last, RELATIVE_FREEDOM] - sums[first, RELATIVE_FREEDOM],
        sums[last, RELATIVE_SQUARES] - sums[first, RELATIVE_SQUARES],
    )


@kernel()
def _score(values: float, squares: float, fitted: float) -> float:
    """The exact AICc of some values with one variance, of which a drift has taken up `fitted`."""
    if values - fitted <= 2:
        return math.inf
    return values * math.log(squares / (values - fitted)) + (values**2 - 2 * fitted) / (values - fitted - 2)


@kernel()
def compute_cost(sums: Floats, first: int, last: int) -> float:
    """The lowest AICc of the four models, less the term for durations, which no partition changes."""
    herd_freedom, herd, residual, relative_freedom, relative = _stretch(sums, first, last)
    freedom = herd_freedom + relative_freedom
    uncorrelated = min(_score(freedom, herd + relative, 0.0), _score(freedom, residual + relative, 2.0))
    herd_mean = min(_score(herd_freedom, herd, 0.0), _score(herd_freedom, residual, 2.0))
    return min(uncorrelated, herd_mean + _score(relative_freedom, relative, 0.0))


@kernel()
def _compute_deviances(sums: Floats, first: int, last: int) -> tuple[float, float, float, float]:
    """Of each model at its maximum likelihood, on the scale of AICc. Cutting a stretch never raises them."""
    herd_freedom, herd, residual, relative_freedom, relative = _stretch(sums, first, last)
    freedom = herd_freedom + relative_freedom
    of_relative = relative_freedom * math.log(relative / relative_freedom) + freedom
    return (
        freedom * (math.log((herd + relative) / freedom) + 1),
        freedom * (math.log((residual + relative) / freedom) + 1),
        herd_freedom * math.log(herd / herd_freedom) + of_relative,
        herd_freedom * math.log(residual / herd_freedom) + of_relative,
    )


@kernel()
def _find_best_cut(sums: Floats, first: int, last: int) -> tuple[int, float]:
    best_cut, best_gain, whole = first, 0.0, compute_cost(sums, first, last)
    for cut in range(first + 1, last):
        gain = whole - compute_cost(sums, first, cut) - compute_cost(sums, cut, last)
        if gain > best_gain:
            best_cut, best_gain = cut, gain
    return best_cut, best_gain


@kernel()
def _find_last_starts(sums: Floats, least_steps: int, penalty: float) -> Ints:
    """For each number of steps, where the last segment of their best partition starts.

    PELT's pruning leaves this recursion quadratic when nothing changes. Here the possible starts form a binary
    tree instead. For any start in a node, and a pivot between the node and the end, a model's cost is at least
    its deviance up to the pivot plus that after it. The first part is minimised over the node once, so one
    fit can rule out the whole node, and the result is still exact.
    """
    steps = len(sums) - 1
    span = LEAF_STARTS
    while span < steps:
        span *= 2
    totals, starts = np.full(steps + 1, np.inf), np.zeros(steps + 1, np.int64)
    totals[0] = 0.0
    to_pivot = np.full((2 * span // LEAF_STARTS, 4), np.inf)
    known = np.zeros(len(to_pivot), np.bool_)
    firsts, sizes = np.empty(64, np.int64), np.empty(64, np.int64)
    for end in range(least_steps, steps + 1):
        if steps - least_steps < end < steps:
            continue
        start = starts[end - 1]
        best = totals[start] + compute_cost(sums, start, end)
        firsts[0], sizes[0], pending = 0, span, 1
        while pending:
            pending -= 1
            first, size = firsts[pending], sizes[pending]
            if first > end - least_steps:
                continue
            margin = max(LEAST_BOUND_STEPS, size // 4)
            pivot = first + size + margin
            if end >= pivot + margin:
                node = (span + first) // size
                if not known[node]:
                    known[node] = True
                    for other in range(first, first + size):
                        for model, deviance in enumerate(_compute_deviances(sums, other, pivot)):
                            to_pivot[node, model] = min(to_pivot[node, model], totals[other] + deviance)
                bound = math.inf
                for model, deviance in enumerate(_compute_deviances(sums, pivot, end)):
                    bound = min(bound, to_pivot[node, model] + deviance + LEAST_CHARGES[model])
                if bound > best + BOUND_ROUNDING:
                    continue
            if size > LEAF_STARTS:
                firsts[pending + 1], sizes[pending], sizes[pending + 1] = (
                    first + size // 2,
                    size // 2,
                    size // 2,
                )
                pending += 2
                continue
            for other in range(first, min(first + size, end - least_steps + 1)):
                total = totals[other] + compute_cost(sums, other, end)
                if total < best:
                    best, start = total, other
        totals[end], starts[end] = best + penalty, start
    return starts
