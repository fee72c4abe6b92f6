"""From a herd's positions at two marks to that step's row of sums, for the stream and for reanalysis alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from herdstream.models.correlation.dependence import compute_dependence_terms
from herdstream.models.correlation.interpolation import compute_interpolation_terms
from herdstream.models.correlation.sums import StepSums, compute_step_terms
from herdstream.models.kernel import Floats

# Takes the starts and the ends of steps, and gives their displacements in metres.
Projection = Callable[[Floats, Floats], Floats]


@dataclass
class Mark:
    """The herd's positions at one time, in source coordinates."""

    anchor_s: int
    time_s: float
    positions: Floats
    fix_offsets_s: Floats


@dataclass
class Step:
    duration_s: float
    velocities_m_s: Floats


_NO_STEP = Step(0.0, np.empty((0, 2)))


def measure_step(
    start: Mark, end: Mark, earlier: Step | None, to_metres: Projection
) -> tuple[Step, Floats] | None:
    """The step and its row of `WindowSums`, if two animals took it. `earlier` is the one that ended at `start`."""
    duration_s = end.time_s - start.time_s
    animals = min(len(start.positions), len(end.positions))
    displacements_m = np.ascontiguousarray(to_metres(start.positions[:animals], end.positions[:animals]))
    step_terms = compute_step_terms(displacements_m, duration_s)
    step_sums = StepSums._make(step_terms.tolist())
    if not step_sums.steps:
        return None
    step, earlier = Step(duration_s, displacements_m / duration_s), earlier or _NO_STEP
    dependence_terms = compute_dependence_terms(
        step_sums, step.velocities_m_s, duration_s, earlier.velocities_m_s, earlier.duration_s
    )
    interpolation_terms = compute_interpolation_terms(
        displacements_m, duration_s, start.fix_offsets_s, end.fix_offsets_s
    )
    return step, np.concatenate((step_terms, dependence_terms, interpolation_terms))
