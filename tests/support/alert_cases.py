"""For each rule, a herd in which it should speak once."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from herdstream.records.observations import TIME
from support.watching import Herd, at, box, site

# Trouble begins at 08:00 on the sixth day.
ONSET_H, DAYS = 128, 10
CASES = {}


class Case(NamedTuple):
    tables: dict
    resolver: object
    animal_id: str | None
    within_h: float
    ends: bool


def case(animal_id="a0", *, within_h, ends=True, **herd):
    def register(hurt):
        @cache
        def build():
            animals = Herd(days=DAYS, **herd)
            resolver = hurt(animals) or site()
            return Case(animals.tables(), resolver, animal_id, within_h, ends)

        CASES[hurt.__name__] = build
        return hurt

    return register


def scaled(herd, level, factor, hours):
    values = herd.noisy(level)
    values[0, ONSET_H : ONSET_H + hours] *= factor
    return values


def away(herd, hours, who=0, east_m=400):
    herd.xy_m[who, herd.during(ONSET_H, ONSET_H + hours), 0] += east_m


def of_herd(herd, table, hours, **columns):
    columns = {name: np.broadcast_to(values, len(hours)) for name, values in columns.items()}
    herd.others[table] = pa.table(
        {"herd_id": ["herd"] * len(hours), "time": pa.array(at(hours), TIME), **columns}
    )


@case(within_h=6)
def immobile(herd):
    herd.xy_m[0, herd.during(ONSET_H, ONSET_H + 12)] = (20, 20)


@case(within_h=3)
def no_motion(herd):
    vedba = scaled(herd, 2.0, 0.015, 8)
    vedba[0, ONSET_H - 2 : ONSET_H] = 0.12
    herd.add("hourly", windows=100.0, path_fixes=6.0, vedba_m_s2=vedba)


@case(within_h=3)
def dropped_collar(herd):
    herd.add("hourly", windows=100.0, path_fixes=6.0, vedba_m_s2=scaled(herd, 2.0, 0.015, 8))


@case(within_h=26, step_min=60)
def slow(herd):
    herd.xy_m += np.cumsum(herd.random.normal(0, 300, herd.xy_m.shape[1:]), axis=0)
    lame = herd.during(ONSET_H, ONSET_H + 40)
    herd.xy_m[0, lame] = herd.xy_m[0, lame][0] + 0.3 * (herd.xy_m[0, lame] - herd.xy_m[0, lame][0])
    return site(off=["separated"])


@case(within_h=20)
def low_grazing(herd):
    herd.add("readings", grazing_min=scaled(herd, 25, 0.5, 36))
    return site(off=["unwell"])


@case(within_h=20)
def low_rumination(herd):
    herd.add("hourly", windows=100.0, path_fixes=6.0, share_Ruminating=scaled(herd, 0.3, 0.5, 36))


@case(within_h=30)
def unwell(herd):
    herd.add("readings", grazing_min=scaled(herd, 25, 0.83, 48), rumination_min=scaled(herd, 20, 0.83, 48))


@case(within_h=8)
def oestrus(herd):
    herd.add("hourly", windows=100.0, path_fixes=6.0, vedba_m_s2=scaled(herd, 1.5, 2, 14))


@case(within_h=0.5)
def outside_fence(herd):
    away(herd, 1.5)
    return site({"farm": box(-100, -100, 100, 100)}, stay_inside=["farm"])


@case(within_h=0.5)
def forbidden_zone(herd):
    away(herd, 1.5)
    return site({"maize": box(250, -200, 600, 200)}, keep_out=["maize"])


@case(within_h=0.5)
def near_feature(herd):
    away(herd, 1.5)
    road = {"type": "LineString", "coordinates": box(500, -900, 600, 900)["coordinates"][0][3:]}
    return site({"road": road}, near_m={"road": 200})


@case(within_h=0.5)
def near_animal(herd):
    herd.xy_m[9] = 0.5 * herd.xy_m[9] + (900, 0)
    away(herd, 1.5, east_m=900)
    return site(near_animal_m={"a9": 200}, off=["separated", "immobile"])


@case(within_h=1.5)
def left_paddock(herd):
    # The whole herd has moved to the next paddock, which is no alert, and one goes back.
    herd.xy_m[:, herd.during(56), 0] -= 200
    away(herd, 1.9, east_m=200)
    return site(roster={"paddocks": {"old": box(-100, -100, 100, 100), "new": box(-300, -100, -100, 100)}})


@case(within_h=2.5)
def separated(herd):
    away(herd, 6, east_m=800)


@case(within_h=3)
def silent(herd):
    herd.xy_m[0, herd.during(ONSET_H, ONSET_H + 9)] = np.nan


@case(within_h=7)
def battery_low(herd):
    herd.add("readings", battery_percent=scaled(herd, 70, 0.1, 30))


@case(None, within_h=1.5)
def outage(herd):
    herd.xy_m[:, herd.during(ONSET_H, ONSET_H + 9)] = np.nan


@case(None, within_h=1.5)
def split(herd):
    away(herd, 5, slice(4), 700)


@case(None, within_h=0.1)
def stampede(herd):
    hours = np.arange(0, DAYS * 24, 1 / 60)
    running = (hours >= ONSET_H) & (hours < ONSET_H + 0.05)
    of_herd(
        herd, "herd", hours, speed_m_s=np.where(running, 3, 0.8 * (hours % 12 < 0.3)), step_s=60, animals=10
    )


@case(None, within_h=2)
def travel(herd):
    herd.xy_m[..., 0] += np.clip(herd.hours - ONSET_H, 0, 4) * 2000


@case(None, within_h=0.5)
def drift(herd):
    index = 0.6 * herd.during(ONSET_H, ONSET_H + 5)
    # Outside the journey AICc often prefers a drift too, but only just.
    margin = np.where(index, 40, herd.random.exponential(2, len(index)))
    of_herd(
        herd,
        "correlation",
        herd.hours,
        drift=index + 0.05,
        drift_low=0.6 * index,
        drift_high=index + 0.2,
        aicc_margin=margin,
    )


@case(None, within_h=7)
def pasture_low(herd):
    low = herd.during(ONSET_H, ONSET_H + 30)[::6]
    of_herd(
        herd, "environment", herd.whole_hours, variable="biomass_kg_ha", estimate=np.where(low, 1200.0, 2200)
    )
