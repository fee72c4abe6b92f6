"""EarthRanger's default immobility rule, which `accuracy.alerts` compares ours with.

The rule is written from its description in PADAS/er-server, das/analyzers/immobility.py. When fixes arrive,
it grows a cluster backwards from the newest, through the past 24 hours. The animal is immobile if at some
point the cluster spans over 5 hours and has 80% of its fixes within 13 m of its centre. Here a spell of
immobility counts as one alert, however often the rule repeats it, and no speed filter is set.
"""

import numba
import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.models.geodesy import around_centre_m
from herdstream.offline.problems import Score, Simulation, score

RADIUS_M, SHARE, STILL_S, LOOK_BACK_S = 13.0, 0.8, 5 * 3600, 24 * 3600
# The rule's cost grows with the cube of the fix rate, so faster collars are thinned to this.
LEAST_INTERVAL = pd.Timedelta(minutes=10)
DOWN = ("fallen", "dead", "dropped_collar")


@numba.njit
def immobile_since(time_s, xy, newest):
    """The first fix of the shortest still cluster that ends at `newest`, or -1."""
    sum_x = sum_y = 0.0
    for first in range(newest, -1, -1):
        span_s, count = time_s[newest] - time_s[first], newest - first + 1
        if span_s > LOOK_BACK_S:
            break
        sum_x, sum_y = sum_x + xy[first, 0], sum_y + xy[first, 1]
        if span_s > STILL_S:
            x, y, possible = sum_x / count, sum_y / count, count
            for fix in range(first, newest + 1):
                possible -= (xy[fix, 0] - x) ** 2 + (xy[fix, 1] - y) ** 2 > RADIUS_M**2
                if possible / count < SHARE:
                    break
            else:
                return first
    return -1


@numba.njit
def _each_immobile_since(time_s, xy, newest):
    return np.array([immobile_since(time_s, xy, each) for each in newest])


def immobility_alerts(fixes: pa.Table) -> pd.DataFrame:
    """Alerts for `score`, from fixes with `received_at`."""
    frame = fixes.select(["herd_id", "animal_id", "time", "received_at", "lon", "lat"]).to_pandas()
    alerts = []
    for (herd_id, animal_id), track in frame.groupby(["herd_id", "animal_id"], observed=True):
        track = track.sort_values("time")
        track = track[~track["time"].dt.floor(LEAST_INTERVAL).duplicated()]
        time, received = track["time"].array, track["received_at"].cummax().array
        ends_batch = np.flatnonzero(np.append(received[1:] != received[:-1], True))
        xy = around_centre_m(np.ascontiguousarray(track[["lon", "lat"]]), planar=False)
        firsts = _each_immobile_since(time.as_unit("s").asi8, xy, ends_batch)
        changes = np.flatnonzero(np.diff(firsts >= 0, prepend=False, append=False))
        for opening, closing in changes.reshape(-1, 2):
            closed = received[ends_batch[closing]] if closing < len(firsts) else pd.NaT
            alerts.append((herd_id, animal_id, time[firsts[opening]], received[ends_batch[opening]], closed))
    columns = ["herd_id", "animal_id", "opened", "raised", "closed"]
    return pd.DataFrame(alerts, columns=columns).assign(rule="earthranger", problem="down")


def score_earthranger(simulation: Simulation) -> Score:
    """Its score on the problems that it is meant to find."""
    deliveries = simulation.deliveries(simulation.block_s)
    fixes = pa.concat_tables([tables["fixes"] for _, tables in deliveries if "fixes" in tables])
    truth = simulation.truth[simulation.truth["problem"].isin(DOWN)]
    return score(immobility_alerts(fixes), truth, simulation.animal_weeks)
