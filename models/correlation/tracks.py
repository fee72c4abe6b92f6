"""Whole tracks from any collars as a series of herd steps, and the choice of that step's length."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from herdstream.models.correlation.dependence import measure_dependence
from herdstream.models.correlation.estimate import WindowSums
from herdstream.models.correlation.indices import find_degeneracy
from herdstream.models.correlation.rolling import (
    LONGER_STEPS_S,
    MIN_PAIRS,
    NEARLY_INDEPENDENT,
    WINDOW_STEPS,
    choose_step,
)
from herdstream.models.correlation.steps import Mark, Step, measure_step
from herdstream.models.geodesy import metres_from
from herdstream.models.kernel import Floats, Ints
from herdstream.models.positions import alignment
from herdstream.models.positions.alignment import Cadence
from herdstream.models.series import Series
from herdstream.models.units import SECOND_US

ROUND_STEPS_US = tuple(step_s * SECOND_US for step_s in (1, 2, 5, 10, 30, 60, *LONGER_STEPS_S))
# The step is lengthened only while this many remain, as regimes cannot be found in fewer.
STEPS_TO_KEEP = 300
LEAST_BURSTS = 50
SAMPLED_WINDOWS = 15
SERVED_SHARE = 0.75  # Of the collars, which fix at least once a step.
SIMULTANEOUS_SHARE = 0.5
LONGEST_STEP = 6  # In steps. A shorter gap in the whole herd's fixes becomes one step.


class Stride(NamedTuple):
    start: Mark
    end: Mark
    step: Step
    terms: Floats  # Its row of `WindowSums`.


class HerdTracks:
    """The good fixes of at least two animals, each with at least two, in lon/lat or in x/y."""

    def __init__(self, fixes: Series, planar: bool) -> None:
        self.fixes, self.planar = fixes, planar
        self._times_us = [fixes.time_us[first:end] for first, end in pairwise(fixes.offsets)]
        intervals_us = list(map(_find_interval_us, self._times_us))
        self.interval_us = int(
            np.quantile(intervals_us, SERVED_SHARE, method="nearest" if len(intervals_us) > 2 else "higher")
        )

    @cached_property
    def base_step_us(self) -> int:
        if self._shared_times_us is not None:
            return int(np.median(np.diff(self._shared_times_us)))
        if self.interval_us <= alignment.FAST_INTERVAL_US:
            return int(float(f"{self.interval_us:.2g}"))
        return alignment.step_for(self.interval_us)

    @cached_property
    def _shared_times_us(self) -> Ints | None:
        """The times of collars that fix at the same instants. They need no aligning, however irregular."""
        times_us, row = np.unique(self.fixes.time_us, return_inverse=True)
        is_in_step = (
            np.mean(np.diff(row) == 1) >= SIMULTANEOUS_SHARE
            and np.mean(np.bincount(row) > 1) >= SIMULTANEOUS_SHARE
        )
        return times_us if is_in_step and np.median(np.diff(times_us)) > self.interval_us * 0.6 else None

    def find_anchors_us(self, step_us: int) -> Ints:
        """The times near which some animal has a fix."""
        if step_us == self.base_step_us and self._shared_times_us is not None:
            return self._shared_times_us
        return self._count_animals(step_us)[0] * step_us

    def _count_animals(self, step_us: int) -> tuple[Ints, Ints]:
        lead_us = int(alignment.CELL_LEAD * step_us)
        cells = ((times_us + lead_us) // step_us for times_us in self._times_us)
        once = [each[np.diff(each, prepend=each[0] - 1) > 0] for each in cells]
        return np.unique(np.concatenate(once), return_counts=True)

    def marks(self, step_us: int, anchors_us: Ints) -> Iterator[Mark]:
        """As the stream places them: fast collars at the anchor, and slow ones when most of them fixed."""
        cadence = Cadence(step_us, self.interval_us, self.fixes.animals)
        offsets, time_us, values = self.fixes.offsets, self.fixes.time_us, self.fixes.values
        is_shared = step_us == self.base_step_us and self._shared_times_us is not None
        tolerance_us = 0 if is_shared else cadence.tolerance_us
        gap_us = (
            0 if is_shared else max(self.interval_us * 3 // 2, min(cadence.max_gap_us, step_us), step_us // 2)
        )
        at_us, last_us = np.zeros(1, np.int64), None
        for anchor_us in anchors_us.tolist():
            mark_us = anchor_us
            if not is_shared and not cadence.fast:
                mark_us = alignment.median_fix_time(offsets, time_us, anchor_us, *cadence.cell(anchor_us))
                if last_us is not None and mark_us - last_us < step_us // 2:
                    continue
            at_us[0] = last_us = mark_us
            positions, fix_times_s = alignment.positions_at(
                offsets, time_us, values, at_us, tolerance_us, gap_us, self.planar
            )
            time_s = mark_us / SECOND_US
            yield Mark(anchor_us // SECOND_US, time_s, positions[0], fix_times_s - time_s)

    def strides(self, marks: Iterable[Mark], longest_s: float) -> Iterator[Stride]:
        """The steps between marks. One with fewer than two animals is passed over."""
        to_metres = partial(metres_from, planar=self.planar)
        start, earlier = None, None
        for end in marks:
            measured = None
            if start is not None and end.time_s - start.time_s <= longest_s:
                measured = measure_step(start, end, earlier, to_metres)
                if measured:
                    yield Stride(start, end, *measured)
            if measured or np.count_nonzero(np.isfinite(end.positions[:, 0])) > 1:
                start, earlier = end, measured[0] if measured else None

    def choose_step_us(self) -> int:
        """The shortest step that is nearly independent, by the stream's rule."""
        steps_us, autocorrelations, step_us = [], [], self.base_step_us
        while True:
            if (autocorrelation := self._measure_autocorrelation(step_us)) is not None:
                steps_us.append(step_us)
                autocorrelations.append([autocorrelation])
                if abs(autocorrelation) <= NEARLY_INDEPENDENT:
                    break
            step_us = next(
                (
                    each
                    for each in ROUND_STEPS_US
                    if step_us < each <= 3 * step_us and each % self.base_step_us == 0
                ),
                2 * step_us,
            )
            if np.count_nonzero(self._count_animals(step_us)[1] > 1) < STEPS_TO_KEEP:
                break
        return steps_us[choose_step(autocorrelations)] if steps_us else self.base_step_us

    def _measure_autocorrelation(self, step_us: int) -> float | None:
        """The median of some short windows, so that a change of regime does not pass for persistence."""
        cells, animals = self._count_animals(step_us)
        anchors_us = self.find_anchors_us(step_us)
        anchors_us = anchors_us[
            np.isin((anchors_us + int(alignment.CELL_LEAD * step_us)) // step_us, cells[animals > 1])
        ]
        windows = min(max(len(anchors_us) // WINDOW_STEPS, 1), SAMPLED_WINDOWS)
        found = []
        for first in np.linspace(0, max(len(anchors_us) - WINDOW_STEPS - 1, 0), windows).astype(int):
            marks = self.marks(step_us, anchors_us[first : first + WINDOW_STEPS + 1])
            if terms := [stride.terms for stride in self.strides(marks, LONGEST_STEP * step_us / SECOND_US)]:
                sums = WindowSums.split(np.sum(terms, axis=0))
                if sums.dependence.pairs >= MIN_PAIRS and not find_degeneracy(sums.steps):
                    found.append(measure_dependence(sums.steps, sums.dependence).beyond_doubt)
        return float(np.median(found)) if found else None


def _find_interval_us(time_us: Ints) -> int:
    """One collar's usual interval: between bursts if it fixes in many, else between fixes."""
    rows = np.linspace(1, len(time_us) - 1, 31).astype(int).tolist()
    found_us = [
        each for row in rows if (each := alignment.animal_interval_us(time_us[: row + 1], int(time_us[row])))
    ]
    if found_us and time_us[-1] - time_us[0] >= LEAST_BURSTS * np.median(found_us):
        return int(np.median(found_us))
    return int(np.median(np.diff(time_us)))
