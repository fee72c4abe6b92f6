"""Live rows from a GPS receiver whose week counter has wrapped."""

import numpy as np
import pyarrow as pa

from herdstream.models.flag_reasons import WEEK_ROLLOVER_US, Flag
from herdstream.models.units import DAY_US
from herdstream.records import arrays
from herdstream.records.observations import Observations

# How late such a row may also be.
MAX_DELAY_US = 60 * DAY_US


def doubt_rollovers(observations: Observations, received_us: int) -> Observations:
    """Doubt rows that are 1,024 weeks older than their arrival. Files and played data may really be that old."""
    latest_us = received_us - WEEK_ROLLOVER_US + DAY_US
    doubted = dict(observations)
    for kind in observations.keys() & {"fixes", "samples"}:
        table = observations[kind]
        time_us = arrays.times_us(table)
        if (
            time_us.min() <= latest_us
            and (wrapped := (time_us <= latest_us) & (time_us >= latest_us - MAX_DELAY_US)).any()
        ):
            doubts = np.zeros(len(table), np.uint8)
            if "doubt" in table.column_names:
                doubts, table = table["doubt"].fill_null(0).to_numpy(), table.drop_columns("doubt")
            doubted[kind] = table.append_column(
                "doubt", pa.array(np.where(wrapped, Flag.WEEK_ROLLOVER, doubts), pa.uint8())
            )
    return doubted
