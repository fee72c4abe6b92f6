"""The highest value that a herd's measure reaches on an ordinary day."""

import numpy as np

from herdstream.models.baselines import PEAK_DAYS, usual_peak
from herdstream.models.kernel import Floats, Ints
from herdstream.models.ledger import Ledger
from herdstream.models.units import HOUR_US

PEAKS_KEPT_US = (PEAK_DAYS + 3) * 24 * HOUR_US


def herd_usual_peak(hourly_peaks: Ledger, time_us: Ints) -> Floats:
    """As of some times, from the days before the last. NaN until there is one."""
    hour = time_us // HOUR_US
    first = int(hour.min()) - 24 * (PEAK_DAYS + 1)
    rows = hourly_peaks.between(0, (first - 1) * HOUR_US, int(hour.max()) * HOUR_US)
    peaks = np.full(int(hour.max()) - first + 1, np.nan)
    if len(rows):
        peaks[hourly_peaks.time_us(rows) // HOUR_US - first] = hourly_peaks.values[rows, 0]
    return usual_peak(peaks, hour - first, 24)
