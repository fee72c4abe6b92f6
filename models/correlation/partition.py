"""A herd's steps cut into regimes, with each regime's indices and how firm each cut is."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from herdstream.models.correlation import partition_search, partition_weights
from herdstream.models.correlation.indices import INDEPENDENT, STILL_M2_S, Inflation
from herdstream.models.correlation.partition_weights import Steps
from herdstream.models.kernel import Floats, Ints

DEFAULT_WIDTH = 25
LEAST_WIDTH = 5
PENALTY_FACTOR = 3.0  # Times ln S for each cut.
MEASURING_PENALTY = 12.0
DISPERSION_MARGIN = 1.4  # What is measured within fitted segments falls short of the truth.
UNEVEN_PACE = 2.0  # The dispersion of relative movement beyond which a change of pace alone is no cut.
MEASURING_SPAN = 4  # Times the drift's dispersion: a shorter segment fits the persistence away.
MAX_ROUNDS = 8
SETTLED = 0.05
WIDTH_FACTORS = (0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.8)
SAME_CUT_STEPS = 3


class Partition(NamedTuple):
    """Cuts by step number. Widths are in rows, so a segment of width W has W − 1 steps."""

    cuts: Ints
    steps: int
    width: int
    sums: Floats  # As `partition_search` scored them.
    penalty: float = 0.0
    dispersion: Inflation = INDEPENDENT
    intervals: Ints | None = None  # Of an optimal partition: [cut, (low, high)], at 95%.
    rows: Ints | None = None  # Of a greedy one.
    moved: Ints | None = None  # Where pace was removed, the steps that are in the sums.

    @property
    def edges(self) -> list[int]:
        return [0, *self.cuts.tolist(), self.steps]

    def compute_gains(self) -> Floats:
        """By how much each cut lowers the AICc of the two segments beside it."""
        cost, sums = partition_search.compute_cost, self.sums
        edges = self.edges if self.moved is None else np.searchsorted(self.moved, self.edges).tolist()
        return np.array(
            [
                cost(sums, first, last) - cost(sums, first, cut) - cost(sums, cut, last)
                for (first, cut), (_, last) in pairwise(pairwise(edges))
            ]
        )


class Stability(NamedTuple):
    """Of one cut, among the widths tried."""

    share: float  # Of those that have a cut near it.
    narrowest: int  # It holds from this width to that, without a break.
    widest: int


def partition_optimally(
    terms: Floats, width: int = DEFAULT_WIDTH, penalty_factor: float = PENALTY_FACTOR
) -> Partition:
    """The partition of least penalised AICc, for steps given as rows that begin with those of `StepSums`."""
    steps, moved = Steps.of(terms), None
    is_moving = steps.squares_m2_s > STILL_M2_S
    sums, dispersion = _weigh(partition_weights.pull_in_outliers(steps), width)
    if dispersion.relative > UNEVEN_PACE and is_moving.sum() >= LEAST_WIDTH:
        # Otherwise every bout of rest would be a regime, though the indices were the same throughout.
        moved = np.flatnonzero(is_moving)
        steps = partition_weights.pull_in_outliers(Steps.of(terms[moved]))
        bouts = partition_search.cut_optimally(partition_search.accumulate(steps.score()), width - 1, 0.0)
        sums = _weigh(partition_weights.remove_pace(steps, bouts), width)[0]
    penalty = penalty_factor * math.log(len(terms))
    places = _place_cuts(sums, partition_search.cut_optimally(sums, width - 1, penalty), width, moved)
    return Partition(places[:, 0], len(terms), width, sums, penalty, dispersion, places[:, 1:], moved=moved)


def partition_greedily(terms: Floats, rows: Ints, width: int = DEFAULT_WIDTH) -> Partition:
    """corrMove's partition. `rows` numbers the ends of the steps, the outer two as the table's first and last."""
    sums = partition_search.accumulate(Steps.of(terms).score())
    return Partition(partition_search.cut_greedily(sums, rows, width), len(terms), width, sums, rows=rows)


def list_widths(width: int) -> list[int]:
    """Those at which a partition's cuts are looked for again."""
    return sorted({max(round(factor * width), LEAST_WIDTH) for factor in WIDTH_FACTORS})


def cut_at_other_widths(partition: Partition) -> dict[int, Ints]:
    """The cuts that each of `list_widths` gives, all else being equal."""
    sums, widths = partition.sums, list_widths(partition.width)
    if partition.rows is not None:
        return {width: partition_search.cut_greedily(sums, partition.rows, width) for width in widths}
    found, cuts = {}, None
    for width in widths:
        # The best partition at a narrower width stays the best for as long as it is allowed.
        if cuts is None or np.diff(cuts, prepend=0, append=len(sums) - 1).min() < width - 1:
            cuts = partition_search.cut_optimally(sums, width - 1, partition.penalty)
        found[width] = _place_cuts(sums, cuts, width, partition.moved)[:, 0]
    return found | {partition.width: partition.cuts}


def measure_stability(partition: Partition, by_width: dict[int, Ints]) -> list[Stability]:
    widths = list(by_width)
    own = widths.index(partition.width)
    reach = max(SAME_CUT_STEPS, partition.width // 8)
    held = np.array(
        [
            np.searchsorted(cuts, partition.cuts + reach, "right")
            > np.searchsorted(cuts, partition.cuts - reach)
            for cuts in by_width.values()
        ]
    )
    return [
        Stability(
            float(found.mean()),
            widths[own + 1 - int(np.cumprod(found[own::-1]).sum())],
            widths[own - 1 + int(np.cumprod(found[own:]).sum())],
        )
        for found in held.T
    ]


def _place_cuts(sums: Floats, cuts: Ints, width: int, moved: Ints | None) -> Ints:
    places = partition_search.centre_cuts(sums, cuts, width - 1)
    return places if moved is None else moved[places]


def _weigh(steps: Steps, width: int) -> tuple[Floats, Inflation]:
    """The running sums of the weighted steps, and the dispersion behind the weights.

    Dispersion is measured within segments, which depend on it, so the two are found in turn. Real changes leave
    none behind, while spurious cuts fall away as it grows. These cuts are cheap, because a change that was
    missed would count as dispersion and hide the next.
    """
    sums, dispersion = partition_search.accumulate(steps.score()), INDEPENDENT
    for _ in range(MAX_ROUNDS):
        span = min(round(MEASURING_SPAN * dispersion.drift), MEASURING_SPAN * max(width, DEFAULT_WIDTH))
        cuts = partition_search.cut_optimally(sums, max(width - 1, span), MEASURING_PENALTY)
        even = partition_weights.even_out_animals(steps, cuts)
        earlier = dispersion
        dispersion = partition_weights.measure_dispersion(even, cuts, max(width, DEFAULT_WIDTH, span // 2))
        weights = Inflation(*(1 + DISPERSION_MARGIN * (each - 1) for each in dispersion))
        sums = partition_search.accumulate(even.score(weights))
        if np.abs(np.log(np.divide(dispersion, earlier))).max() < SETTLED:
            break
    return sums, dispersion
