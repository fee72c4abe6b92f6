"""The GPS inputs of activity windows, from the fixes that give an animal's recent speed."""

import numpy as np

from herdstream.models.acceleration.resampling import SAMPLE_US, WINDOW_US, Windows
from herdstream.models.activity.inputs import GPS_NAMES, gps_inputs
from herdstream.models.kernel import Floats32
from herdstream.models.positions.alignment import speed_fixes
from herdstream.models.series import Series
from herdstream.models.units import SECOND_US
from herdstream.streams.engine.tracks import Tracks


def window_paths(windows: Windows, tracks: Tracks) -> Floats32:
    """The columns of `gps_inputs` over the last 10 s or so; NaN where fixes are too sparse or the track breaks."""
    found = np.full((len(windows.animal), 1 + len(GPS_NAMES)), np.nan, np.float32)
    fixes = tracks.merged()
    if not len(fixes.time_us):
        return found
    # A window can close at its last sample, so only the fixes before that are sure to have come.
    before_us = windows.start_us + WINDOW_US - SAMPLE_US
    first, last = speed_fixes(fixes.offsets, fixes.time_us, windows.animal, before_us)
    known = first >= 0
    for at_us, animal in tracks.breaks:
        known &= ~(
            (windows.animal == animal) & (fixes.time_us[first] < at_us) & (at_us <= fixes.time_us[last])
        )
    if known.any():
        first, counts = first[known], (last - first + 1)[known]
        offsets = np.append(0, np.cumsum(counts))
        rows = np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], counts)
        paths = Series(
            offsets, fixes.time_us[rows] - np.repeat(fixes.time_us[first], counts), fixes.values[rows]
        )
        found[known] = gps_inputs(
            offsets, paths.time_us / SECOND_US, tracks.in_metres(paths, fixes.values[first])
        )
    return found
