"""The variables to fit: field measurements, time since milking, and columns that came with the collars' rows."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from herdstream.models.environment.fitting import Target
from herdstream.models.environment.online import LARGEST_VALUE
from herdstream.models.environment.targets import NEAR_H, Readings, Stays
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, END_US, HOUR_US, MINUTE_US
from herdstream.offline.environment.grazings import Grazings
from herdstream.offline.environment.hourly import Hourly
from herdstream.records import arrays
from herdstream.records.observations import NO_HERD
from herdstream.records.roster import Roster
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot

MILKING = "time_since_milking_h"
MIN_BLOCKS = 3
# A resting paddock's reading tells of the nearest grazing within this time.
MAX_REST_H = 240
# A longer grazing is held out by days, or there might be nothing left to train on.
MAX_BLOCK_H = 21 * 24
_SHORT_BLOCK_US = 4 * HOUR_US
# A reading tests an hour of behaviour this near it.
_TESTS_WITHIN_H = 2
_SLIP_IQR, _MAX_SHARE_OF_SLIPS = 10, 0.01


def read_measurements(snapshot: Snapshot) -> pd.DataFrame:
    """Rows of herd_id, paddock (empty if none), variable, value and time_us, in time order."""
    columns = ["herd_id", "paddock", "variable", "value"]
    parts = [pd.DataFrame(columns=[*columns, "time_us"]).astype({"value": float, "time_us": np.int64})]
    for _, observations in snapshot.observations({"measurements": ALL_TIME}, None):
        table = observations["measurements"]
        parts.append(pd.DataFrame(table.select(columns).to_pydict()).assign(time_us=arrays.times_us(table)))
    frame = pd.concat(parts).fillna({"paddock": ""}).astype({"value": float})
    frame = frame[(frame["value"].abs() < LARGEST_VALUE) & (frame["time_us"] < END_US)]
    return frame.sort_values("time_us", kind="stable", ignore_index=True)


def slips(measured: pd.DataFrame) -> Bools:
    """The odd reading that lies so far out that it must be mistyped. One would decide a whole score."""
    lower, upper = measured["value"].quantile([0.25, 0.75])
    reach = _SLIP_IQR * (upper - lower)
    far = ~measured["value"].between(lower - reach, upper + reach).to_numpy()
    return far if reach > 0 and far.sum() <= max(1, _MAX_SHARE_OF_SLIPS * len(far)) else np.zeros_like(far)


def measured_target(
    hourly: Hourly, grazings: Grazings, measured: pd.DataFrame, known: Collection[str]
) -> Target:
    """`known` are the paddocks that have an outline or are in the diary."""
    parts, time_us = [], hourly.hours["time_us"].to_numpy()
    for herd_id, stays in grazings.table.groupby("herd_id"):
        own = measured[measured["herd_id"].isin([herd_id, NO_HERD])]
        is_placed = own["paddock"].isin(known) & (stays["known_by"].iloc[0] in ("diary", "outline"))
        for paddock, of_paddock in own[is_placed].groupby("paddock"):
            if len(visits := stays[stays["paddock"] == paddock]):
                parts.append(_of_grazings(time_us, visits, of_paddock))
        everywhere = np.arange(stays["first"].iloc[0], stays["last"].iloc[-1] + 1)
        here = own[~is_placed & (own["herd_id"] == herd_id)]
        hour, away_h = _nearest(time_us, everywhere, here["time_us"].to_numpy())
        found = {
            "hour": hour,
            "value": here["value"].to_numpy(),
            "rest_h": np.where(abs(away_h) > _TESTS_WITHIN_H, away_h, 0),
        }
        parts.append(pd.DataFrame(found)[abs(away_h) <= NEAR_H])
    means = pd.concat(parts).groupby(["hour", "rest_h"], as_index=False)["value"].mean()
    readings = Readings(
        means["hour"].to_numpy(np.int64), *(means[name].to_numpy(float) for name in ("value", "rest_h"))
    )
    return _target(hourly, grazings.stays, readings)


def _of_grazings(time_us: Ints, visits: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """A reading taken just before the herd came in or after it left is as good as one taken then."""
    grazed = np.concatenate(
        [np.arange(first, last + 1) for first, last in visits[["first", "last"]].to_numpy()]
    )
    hour, away_h = _nearest(time_us, grazed, measured["time_us"].to_numpy())
    found = {
        "hour": hour,
        "value": measured["value"].to_numpy(),
        "rest_h": np.where(abs(away_h) > NEAR_H, away_h, 0),
    }
    return pd.DataFrame(found)[abs(away_h) <= MAX_REST_H]


def _nearest(time_us: Ints, among: Ints, read_us: Ints) -> tuple[Ints, Ints]:
    """For each reading the nearest of some hours, and by how many hours it came later."""
    hours, read = time_us[among] // HOUR_US, read_us // HOUR_US
    place = np.searchsorted((hours[1:] + hours[:-1]) / 2, read)
    return among[place], read - hours[place]


def milking_target(hourly: Hourly, grazings: Grazings, roster: Roster) -> Target:
    """Hours from the start of the last milking to the middle of each hour."""
    values = np.full(len(hourly.hours), np.nan)
    for herd_id, own in hourly.hours.groupby("herd_id"):
        if minutes := roster.milking_min.get(str(herd_id)):
            values[own.index] = hours_since(
                own["time_us"].to_numpy() + HOUR_US // 2, minutes, roster.timezone
            )
    return _hourly_target(hourly, grazings.stays, values)


def hours_since(time_us: Ints, minutes: tuple[int, ...], timezone: str | None) -> Floats:
    """Since the last of some local times of day, in real hours also when the clocks change."""
    days = np.unique(time_us // DAY_US + np.arange(-2, 2)[:, None])
    local = pd.to_datetime((days[:, None] * DAY_US + np.array(minutes) * MINUTE_US).ravel(), unit="us")
    starts = local.tz_localize(
        timezone or "UTC", ambiguous=np.ones(len(local), bool), nonexistent="shift_forward"
    )
    starts_us = np.sort(starts.as_unit("us").astype(np.int64))
    since_h: Floats = (time_us - starts_us[np.searchsorted(starts_us, time_us, "right") - 1]) / HOUR_US
    return since_h


def kept_target(hourly: Hourly, grazings: Grazings, name: str) -> Target:
    """Each animal learns from its own value, and the herd's estimate is of their mean."""
    kept, rows = hourly.kept[name], hourly.rows
    keys = hourly.hours[["herd_id", "time_us"]]
    means = keys.merge(kept.groupby(list(keys), as_index=False)["value"].mean(), "left")["value"].to_numpy()
    animal_ids = np.array([each.animal_id for each in rows.wearers], object)[rows.wearer]
    own = keys.iloc[rows.hour].assign(animal_id=animal_ids).merge(kept, "left")["value"].to_numpy()
    return _hourly_target(hourly, grazings.stays, means)._replace(own=own)


def _hourly_target(hourly: Hourly, stays: Stays, values: Floats) -> Target:
    """These are no properties of a paddock, so they follow no trend over its grazing."""
    hour = np.flatnonzero(~np.isnan(values))
    target = _target(hourly, stays, Readings(hour, values[hour], np.zeros(len(hour))))
    return target._replace(
        stays=Stays(stays.of_hour, np.full(len(values), np.nan), np.zeros_like(stays.in_paddock))
    )


def _target(hourly: Hourly, stays: Stays, readings: Readings) -> Target:
    """Grazings are held out whole if enough were read. Other hours go by days, or failing that by less."""
    hours, stay = hourly.herd_hours, stays.of_hour
    is_whole = stays.in_paddock & (np.bincount(stay) <= MAX_BLOCK_H)
    for whole, period_us in ((is_whole[stay], DAY_US), (False, DAY_US), (False, _SHORT_BLOCK_US)):
        period = np.where(whole, 0, hours.time_us // period_us)
        block = np.cumsum(np.append(False, (np.diff(stay) != 0) | (np.diff(period) != 0)))
        if len(np.unique(block[readings.direct().hour])) >= MIN_BLOCKS:
            break
    return Target(hours, stays, readings, block)


def last_readings(target: Target, herd: Ints) -> Floats:
    """By hour with a reading, the one before it: of the same grazing, or else the herd's last in any paddock."""
    found = np.full(len(herd), np.nan)
    latest: dict[tuple[str, int], float] = {}
    for hour, value, rest_h in zip(*(each.tolist() for each in target.readings), strict=True):
        of_stay, of_herd = ("stay", int(target.stays.of_hour[hour])), ("herd", int(herd[hour]))
        if rest_h == 0:
            found[hour] = latest.get(of_stay, latest.get(of_herd, np.nan))
            latest[of_herd] = value
        latest[of_stay] = value
    return found
