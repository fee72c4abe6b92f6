"""Whether a model's daily error has risen for good."""

from collections.abc import Sequence

import numpy as np

REFERENCE_DAYS = 7
RECENT_DAYS = 3
# In standard deviations of a day. A day counts for at most LARGEST_STEP, so one storm is no drift.
SLACK, LARGEST_STEP, THRESHOLD, LASTING_RISE = 0.75, 4.0, 9.0, 2.0


def drift_start(errors: Sequence[float], least_sd: float) -> int | None:
    """The day on which river's Page-Hinkley test found a rise that has lasted to the end, if it did.

    `least_sd` is the variation from day to day below which differences do not matter.
    """
    from river.drift import PageHinkley

    values = np.asarray(errors, float)
    detector = PageHinkley(min_instances=REFERENCE_DAYS, delta=SLACK, threshold=THRESHOLD, mode="up")
    usual: list[float] = []
    for day, value in enumerate(values.tolist()):
        reference = usual if day >= REFERENCE_DAYS else values[:REFERENCE_DAYS]
        centre = float(np.median(reference))
        sd = max(1.4826 * float(np.median(np.abs(np.subtract(reference, centre)))), least_sd)
        detector.update(min((value - centre) / sd, LARGEST_STEP))
        if detector.drift_detected and np.median(values[-RECENT_DAYS:]) > centre + LASTING_RISE * sd:
            return day
        usual.append(value)
    return None
