"""Why some acceleration gives no labelled window."""

import numpy as np
import pyarrow as pa

from herdstream.models.acceleration.resampling import GAP_US, WINDOW_US
from herdstream.models.units import SECOND_US
from herdstream.records import arrays
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot

# Gravity alone gives 9.8.
_PLAUSIBLE_M_S2 = (4, 30)


def signal_fault(snapshot: Snapshot) -> str | None:
    """What rules out any window, judging by one collar in the first of the data."""
    for _, observations in snapshot.observations({"samples": ALL_TIME}, None):
        return _fault_of(observations["samples"])
    return "there is no acceleration: training needs the columns acc_x, acc_y and acc_z"


def _fault_of(samples: pa.Table) -> str | None:
    if "two_axes" in samples.column_names and samples["two_axes"][0].as_py():
        return "the acceleration has two axes, and training needs three"
    axes = np.nan_to_num(arrays.numbers(samples, "acc_x", "acc_y", "acc_z"))
    size = np.median(np.linalg.norm(axes, axis=1))
    if not _PLAUSIBLE_M_S2[0] <= size <= _PLAUSIBLE_M_S2[1]:
        return (
            f"the acceleration's usual size is {size:.3g}, and with gravity in m/s² it would be 9.8. "
            "Give its unit with --acc-unit"
        )
    ids = [name for name in ("animal_id", "device_id") if name in samples.column_names]
    collar = samples.select(ids).to_pandas().astype(str).fillna("")
    time_us = np.unique(arrays.times_us(samples)[(collar == collar.iloc[0]).all(axis=1)])
    steps_us = np.diff(time_us)
    if len(steps_us) and (usual_us := np.median(steps_us)) > GAP_US:
        return f"the acceleration has a sample every {usual_us / SECOND_US:.3g} s, and training needs 5 Hz or more"
    runs = np.split(time_us, np.flatnonzero(steps_us > GAP_US) + 1)
    if (longest_us := max(map(np.ptp, runs))) < WINDOW_US - GAP_US:
        return f"the acceleration comes in bursts of {longest_us / SECOND_US:.2g} s, and a window takes 3 s"
    return None
