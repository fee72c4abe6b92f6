"""A herd's movement correlation as its positions arrive, on the shortest step that is nearly independent.

A few step lengths, the rungs of a ladder, each keep a window of their own. Everything is aligned to the
Unix epoch and expires by time, so an estimate depends only on the marks within `look_back_s`. Where a
window holds a change of regime, the estimate is of the steps since then.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from herdstream.models.correlation.change import find_change
from herdstream.models.correlation.dependence import measure_dependence
from herdstream.models.correlation.estimate import WINDOW_TERMS, Estimate, WindowSums, estimate_correlation
from herdstream.models.correlation.indices import Model, find_degeneracy
from herdstream.models.correlation.interpolation import find_fix_offsets_s
from herdstream.models.correlation.steps import Mark, Projection, Step, measure_step
from herdstream.models.correlation.window import SlidingSum
from herdstream.models.kernel import Floats, Ints

__all__ = ["Estimate", "RollingCorrelation", "choose_step", "ladder_s", "look_back_s"]

WINDOW_STEPS = 60
MIN_STEPS = 10
MIN_PAIRS = 5
MIN_PAIRS_SINCE_CHANGE = 3
HOLD_STEPS = 15  # A rung is judged by its worst of this many steps, which keeps the choice from flickering.
MEMORY_STEPS = WINDOW_STEPS + HOLD_STEPS + 1
NEARLY_INDEPENDENT = 0.2
WORTH_A_LONGER_STEP = 0.1
# Neighbouring fix intervals share one of these, whose window stays whole when the interval wavers.
LONGER_STEPS_S = (120, 240, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800)


@cache
def ladder_s(base_step_s: int) -> tuple[int, ...]:
    """The steps on offer to a herd whose marks are `base_step_s` apart, shortest first."""
    longer_s = [step_s for step_s in LONGER_STEPS_S if step_s > base_step_s and step_s % base_step_s == 0]
    return (base_step_s, *longer_s[: 3 if base_step_s <= 60 else 2])


def look_back_s(base_step_s: int) -> int:
    """An estimate depends on no mark whose anchor is more than this before its own."""
    return MEMORY_STEPS * ladder_s(base_step_s)[-1]


@dataclass
class Rung:
    """The window of steps of one length."""

    step_s: int
    window: SlidingSum
    last_mark: Mark | None = None
    last_step: Step | None = None  # The one that ended at the last mark.
    autocorrelations: dict[int, float] = field(default_factory=dict)  # Beyond doubt, by recent slot.
    changes: dict[int, int] = field(
        default_factory=dict
    )  # The first slot of the regime, as seen from recent slots.

    def advance(self, anchor_s: int) -> None:
        slot = anchor_s // self.step_s
        if slot > self.window.slot:
            self.window.advance(slot)
            for recent in (self.autocorrelations, self.changes):
                for expired in [past for past in recent if past <= slot - HOLD_STEPS]:
                    del recent[expired]

    def step_to(self, end: Mark, to_metres: Projection) -> None:
        start, earlier = self.last_mark, self.last_step
        self.last_mark, self.last_step = end, None
        if start is None or end.anchor_s - start.anchor_s != self.step_s:
            return
        if not (measured := measure_step(start, end, earlier, to_metres)):
            return
        self.last_step, step_terms = measured
        self.window.add(step_terms)
        if not (sums := self.sum_if_enough()):
            return
        slot, terms = self.window.slot, self.window.by_slot()
        if first_row := find_change(terms):
            self.changes[slot] = first_slot = slot + 1 - WINDOW_STEPS + first_row
            # A change looks like persistence, and would lengthen the step. So the longer side is judged alone.
            sides = map(WindowSums.of_regime, (terms[:first_row], terms[first_row:]))
            if _is_enough(longer := max(sides, key=lambda side: side.steps.steps), MIN_PAIRS):
                sums = longer
                for misled in [past for past in self.autocorrelations if past >= first_slot]:
                    del self.autocorrelations[misled]
        self.autocorrelations[slot] = measure_dependence(sums.steps, sums.dependence).beyond_doubt

    def sum_if_enough(self) -> WindowSums | None:
        sums = WindowSums.split(self.window.total())
        return sums if sums.steps.steps >= MIN_STEPS and _is_enough(sums, MIN_PAIRS) else None

    def estimate(self, model: Model | None) -> Estimate | None:
        if not (sums := self.sum_if_enough()):
            return None
        oldest_slot = self.window.slot + 1 - WINDOW_STEPS
        if (first_slot := max(self.changes.values(), default=oldest_slot)) > oldest_slot:
            since = WindowSums.of_regime(self.window.by_slot()[first_slot - oldest_slot :])
            if _is_enough(since, MIN_PAIRS_SINCE_CHANGE):
                estimate = estimate_correlation(since, self.step_s, model)
                return estimate._replace(regime_since_s=(first_slot - 1) * self.step_s)
        return estimate_correlation(sums, self.step_s, model)


def _is_enough(sums: WindowSums, pairs: int) -> bool:
    return sums.dependence.pairs >= pairs and not find_degeneracy(sums.steps)


@dataclass
class RollingCorrelation:
    """The rolling correlation of one herd."""

    rungs: dict[int, Rung] = field(default_factory=dict)  # By step.
    base_seen_at_s: dict[int, int] = field(default_factory=dict)  # The last anchor of each base step.
    anchor_s: int | None = None
    base_step_s: int = 60

    def update(
        self,
        anchor_s: int,
        time_s: float,
        base_step_s: int,
        positions: Floats,
        to_metres: Projection,
        *,
        fix_times_s: Floats | None = None,
    ) -> Estimate | None:
        """Take the next mark and estimate; None when the data are too few or degenerate.

        `anchor_s` is a multiple of `base_step_s`, and `time_s` the time near it that `positions`
        [animal, xy] refer to. They are in source coordinates, NaN for an animal with no fix, and
        `to_metres` measures steps. `fix_times_s` [animal, (before, after)] gives the two fixes that each
        position was interpolated between; equal times or NaN stand for a position that is a fix.
        """
        if self.anchor_s is not None and anchor_s <= self.anchor_s:
            raise ValueError(f"the mark at {anchor_s} does not follow the one at {self.anchor_s}")
        self.anchor_s = self.base_seen_at_s[base_step_s] = anchor_s
        self.base_step_s = base_step_s
        offsets_s = find_fix_offsets_s(fix_times_s, time_s, len(positions))
        mark = Mark(anchor_s, float(time_s), positions.copy(), offsets_s)
        for step_s in ladder_s(base_step_s):
            if step_s not in self.rungs:
                window = SlidingSum.start(anchor_s // step_s, WINDOW_STEPS, WINDOW_TERMS)
                self.rungs[step_s] = Rung(step_s, window)
            self.rungs[step_s].advance(anchor_s)
            if anchor_s % step_s == 0:
                self.rungs[step_s].step_to(mark, to_metres)
        for step_s, rung in list(self.rungs.items()):
            if anchor_s // step_s - rung.window.slot > MEMORY_STEPS:
                del self.rungs[step_s]
        return self.estimate()

    def forget(self, animals: Ints) -> None:
        """These animals' tracks are broken, so their next steps do not start from their last positions."""
        for mark in (rung.last_mark for rung in self.rungs.values() if rung.last_mark):
            mark.positions[animals[animals < len(mark.positions)]] = np.nan

    def estimate(self, model: Model | None = None) -> Estimate | None:
        """The estimate at the last mark, under `model` or else the one that AICc prefers."""
        candidates = self._find_candidates()
        while candidates:
            rung = candidates.pop(choose_step([rung.autocorrelations.values() for rung in candidates]))
            if estimate := rung.estimate(model):
                return estimate
        return None

    def _find_candidates(self) -> list[Rung]:
        """The rungs with recent steps, shortest first; if possible those that every recent base step fed."""
        if self.anchor_s is None:
            return []
        steady = ready = [
            self.rungs[step_s] for step_s in ladder_s(self.base_step_s) if self.rungs[step_s].autocorrelations
        ]
        for base_step_s, seen_at_s in self.base_seen_at_s.items():
            if seen_at_s > self.anchor_s - HOLD_STEPS * self.base_step_s:
                steady = [rung for rung in steady if rung.step_s in ladder_s(base_step_s)]
        return steady or ready


def choose_step(autocorrelations: Sequence[Collection[float]]) -> int:
    """The place of the shortest step that is nearly independent, or that no longer one improves on.

    Persistence always fades at longer steps. Reversals fade if they are GPS error, but grow if they are
    animals keeping together or meeting a fence, so there a longer step has to prove better.
    """
    for position, recent in enumerate(autocorrelations[:-1]):
        if max(recent) > NEARLY_INDEPENDENT:
            continue
        reversal = -min(recent)
        if reversal <= NEARLY_INDEPENDENT or all(
            max(map(abs, longer)) > reversal - WORTH_A_LONGER_STEP
            for longer in autocorrelations[position + 1 :]
        ):
            return position
    return len(autocorrelations) - 1
