"""Small herds with one thing wrong, as result tables, and ways to run a watch over them."""

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from herdstream.models.units import END_US, HOUR_US
from herdstream.records import arrays
from herdstream.records.identity import Resolver
from herdstream.records.observations import TIME
from herdstream.records.roster import Roster
from herdstream.records.site.alerts import Alerts
from herdstream.records.storage.checkpoint import dump_state, load_state
from herdstream.streams.alerts.watch import Watch

START_US = 1_780_000_000 // 86_400 * 86_400 * 10**6
LON, LAT, DEGREE_M = 36.0, 0.0, 111_000


def at(hours):
    return START_US + np.round(np.asarray(hours) * HOUR_US).astype(np.int64)


def box(west_m, south_m, east_m, north_m):
    corners = [(west_m, south_m), (east_m, south_m), (east_m, north_m), (west_m, north_m), (west_m, south_m)]
    return {
        "type": "Polygon",
        "coordinates": [[[LON + x / DEGREE_M, LAT + y / DEGREE_M] for x, y in corners]],
    }


def site(zones=None, roster=None, **alerts):
    return Resolver(Roster(alerts=msgspec.convert(alerts, Alerts), zones=zones or {}, **roster or {}))


def rows(hours, animals, /, **columns):
    """Columns are [animal, time], or broadcast to that. A row with NaN in its first column is left out."""
    shape = (animals, len(hours))
    columns = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    names = np.repeat([f"a{each}" for each in range(animals)], len(hours))
    table = pa.table({"animal_id": names, "time": pa.array(np.tile(at(hours), animals), TIME), **columns})
    return arrays.in_time_order(table.filter(~np.isnan(next(iter(columns.values())))))


class Herd:
    """Animals that graze about within 100 m of a spot, and lie from 23:00 to 02:00. Edit `xy_m` to hurt one."""

    def __init__(self, animals=10, days=6, step_min=10, seed=0, error_m=3):
        self.random, self.animals, self.error_m = np.random.default_rng(seed), animals, error_m
        self.hours = np.arange(0, days * 24, step_min / 60)
        self.whole_hours = np.arange(int(days * 24))
        self.xy_m = self.random.uniform(-70, 70, (animals, len(self.hours), 2))
        for step in np.flatnonzero((self.hours + 1) % 24 < 3)[1:]:
            self.xy_m[:, step] = self.xy_m[:, step - 1]
        self.others = {}

    def during(self, start_h, end_h=np.inf):
        return (self.hours >= start_h) & (self.hours < end_h)

    def noisy(self, level, spread=0.1):
        return level * self.random.normal(1, spread, (self.animals, len(self.whole_hours)))

    def add(self, table, **columns):
        self.others[table] = rows(self.whole_hours, self.animals, **columns)

    def tables(self, *, planar=False):
        x_m, y_m = (self.xy_m + np.random.default_rng(1).normal(0, self.error_m, self.xy_m.shape)).transpose(
            2, 0, 1
        )
        places = (
            {"x": x_m, "y": y_m} if planar else {"lon": LON + x_m / DEGREE_M, "lat": LAT + y_m / DEGREE_M}
        )
        return {"fixes": rows(self.hours, self.animals, **places, flag="")} | self.others


def as_frame(found):
    """Each alert once, with times in hours from the start."""
    frame = pd.DataFrame([row for table in found if table for row in table.to_pylist()])
    if frame.empty:
        return pd.DataFrame(columns=["rule", "animal_id", "notify"])
    for name in ("time", "opened", "closed", "raised"):
        frame[name] = (
            pd.to_datetime(frame[name], utc=True) - pd.Timestamp(START_US, unit="us", tz="UTC")
        ) / pd.Timedelta("1h")
    return frame.drop_duplicates("alert_id", keep="last").sort_values(
        ["raised", "alert_id"], ignore_index=True
    )


def watched(tables, resolver=None, cuts_h=(), *, restart=False):
    """Played in slices that end at the cuts, perhaps from a checkpoint each time."""
    watch, found, resolver = Watch(), [], resolver or Resolver()
    cuts_us = [int(each) for each in at(cuts_h)]
    for clock_us, part in zip([*cuts_us, END_US], arrays.cut_in_time(tables, cuts_us), strict=True):
        watch.observe(part)
        found.append(watch.advance("herd", clock_us, resolver, live=False))
        watch = load_state(dump_state(watch), Watch) if restart else watch
    return as_frame(found)


class Live:
    """A live watch, with a clock in hours."""

    def __init__(self, resolver=None):
        self.watch, self.resolver, self.written = Watch(), resolver or Resolver(), []

    def tick(self, hour, tables=None):
        self.watch.observe(tables or {})
        self.written.append(self.watch.advance("herd", int(at(hour)), self.resolver, live=True))

    def follow(self, tables, hours):
        """At each hour it gets the rows since the one before."""
        cuts_us = [int(each) for each in at(hours)]
        for hour, part in zip(hours, arrays.cut_in_time(tables, cuts_us), strict=False):
            self.tick(hour, part)

    @property
    def alerts(self):
        return as_frame(self.written)
