"""Which paddock a herd was grazing in each hour: by a diary, by outlines, by its moves or by what was measured."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from herdstream.models.environment.targets import NEAR_H, Stays, find_moves
from herdstream.models.geodesy import around_centre_m
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, END_US, HOUR_US
from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.sheets.sheet import Sheet
from herdstream.records.sheets.side_tables import Table

# A herd that is in a paddock for fewer hours is passing through, and one that is back within a day never left.
MIN_GRAZING_H = 3
MAX_ABSENCE_US = DAY_US
# Readings of one paddock this far apart, with no other's between, are of one grazing.
MAX_UNSEEN_US = 8 * DAY_US
MIN_MOVES = 2
UNNAMED = "(unnamed)"

_DIARY_COLUMNS = {
    "paddock": ("paddock", "field"),
    "start": ("start", "in", "from", "entry", "startdate", "datein", "starttime", "timein"),
    "end": ("end", "out", "to", "exit", "enddate", "dateout", "endtime", "timeout"),
    "herd_id": ("herdid", "herd"),
}


class Grazings(NamedTuple):
    stays: Stays
    # A row a stay: herd_id, paddock (empty if none), known_by, and first and last (places among the hours).
    table: pd.DataFrame


def read_diary(table: Table, options: ReadOptions) -> pd.DataFrame:
    """Rows of paddock, start_us, end_us and herd_id, which is empty for every herd."""
    sheet = Sheet(table, _DIARY_COLUMNS, ["herd_id"])
    herds = sheet["herd_id"].fillna("") if "herd_id" in sheet.columns else ""
    diary = pd.DataFrame({"paddock": sheet.text("paddock"), "herd_id": herds}).astype(str)
    diary["start_us"] = sheet.times_us("start", options, beside=["end"])
    diary["end_us"] = sheet.times_us("end", options, beside=["start"])
    sheet.refuse(diary["start_us"] == END_US, "start", "is empty")
    diary["paddock"] = diary.groupby(diary["paddock"].str.casefold())["paddock"].transform("first")
    # In and out on one date.
    diary.loc[diary["end_us"] == diary["start_us"], "end_us"] += DAY_US
    sheet.refuse(diary["end_us"] < diary["start_us"], "end", "is before its start")
    return diary.sort_values("start_us", kind="stable")


def find_grazings(hours: pd.DataFrame, measurements: pd.DataFrame, diary: pd.DataFrame | None) -> Grazings:
    parts, passed = [], np.full(len(hours), np.nan)
    for herd_id, own in hours.groupby("herd_id"):
        time_us = own["time_us"].to_numpy()
        entries = None if diary is None else diary[diary["herd_id"].isin(["", herd_id])]
        if entries is not None and len(entries):
            known_by, (paddock, visit) = "diary", _by_diary(time_us, entries)
        elif own["paddock"].any():
            known_by, (paddock, visit) = "outline", _by_position(time_us, own["paddock"].to_numpy(object))
        else:
            named = measurements[(measurements["herd_id"] == herd_id) & (measurements["paddock"] != "")]
            _refuse_farm_walks(named)
            by_moves = _by_moves(time_us, own, named)
            known_by, (paddock, visit) = (
                ("moves", by_moves) if by_moves else ("readings", _by_readings(time_us, named))
            )
        first = np.flatnonzero(_changes(paddock) | _changes(np.where(paddock == "", -1, visit)))
        last = np.append(first[1:], len(own)) - 1
        if known_by != "readings":
            passed[own.index] = _passed(time_us, first, last, paddock[first] != "")
        places = {"first": own.index[first], "last": own.index[last]}
        parts.append(
            pd.DataFrame({"herd_id": herd_id, "paddock": paddock[first], "known_by": known_by} | places)
        )
    table = pd.concat(parts, ignore_index=True)
    of_hour = np.repeat(np.arange(len(table)), table["last"] - table["first"] + 1)
    return Grazings(Stays(of_hour, passed, (table["paddock"] != "").to_numpy()), table)


# By hour: the paddock's name, and a number that changes where the herd has left and come back.
Visits = tuple[np.ndarray, Ints]


def _changes(values: np.ndarray) -> Bools:
    return np.append(True, values[1:] != values[:-1])


def _by_diary(time_us: Ints, entries: pd.DataFrame) -> Visits:
    middle_us = time_us + HOUR_US // 2
    entry = np.searchsorted(entries["start_us"].to_numpy(), middle_us, "right") - 1
    inside = (entry >= 0) & (middle_us < entries["end_us"].to_numpy()[entry])
    return np.where(inside, entries["paddock"].to_numpy(object)[entry], ""), entry


def _by_position(time_us: Ints, paddock: np.ndarray) -> Visits:
    seen = np.flatnonzero(paddock != "")
    run = np.cumsum(_changes(paddock[seen]))
    seen = seen[np.bincount(run)[run] >= MIN_GRAZING_H]
    return _between(time_us, time_us[seen], paddock[seen], MAX_ABSENCE_US, 0)


def has_farm_walks(named: pd.DataFrame) -> bool:
    """Whether some readings are of more paddocks at a time than a herd can have been in."""
    return any(
        (named.groupby(named["time_us"] // period_us)["paddock"].nunique() > most).any()
        for period_us, most in ((HOUR_US, 1), (6 * HOUR_US, 2))
    )


def _refuse_farm_walks(named: pd.DataFrame) -> None:
    if has_farm_walks(named):
        raise InputError(
            f"herd {named['herd_id'].iloc[0]!r} has readings of several paddocks at a time, and nothing says "
            "which it was grazing. Give the paddocks' outlines in the site file, or a diary with --grazings"
        )


def _by_moves(time_us: Ints, hours: pd.DataFrame, named: pd.DataFrame) -> Visits | None:
    """None if the herd shows no rotation, or none that agrees with the paddocks that the readings name."""
    planar = bool(hours["lon"].isna().all())
    centres = hours[["x", "y"] if planar else ["lon", "lat"]].to_numpy(float)
    placed = np.isfinite(centres).all(axis=1)
    if not placed.any():
        return None
    moves_us = time_us[placed][find_moves(around_centre_m(centres[placed], planar))]
    if len(moves_us) < MIN_MOVES:
        return None
    # A reading from a time without positions can neither name a grazing nor contradict one.
    named = named[np.isin(named["time_us"] // HOUR_US, time_us[placed] // HOUR_US)]
    read_us = named["time_us"].to_numpy()
    early, late = (np.searchsorted(moves_us, read_us + side * NEAR_H * HOUR_US, "right") for side in (-1, 1))
    clear = named["paddock"][early == late].groupby(early[early == late])
    if (clear.nunique() > 1).any():
        return None
    visit = np.searchsorted(moves_us, time_us, "right")
    return clear.first().reindex(visit).fillna(UNNAMED).to_numpy(object), visit


def _by_readings(time_us: Ints, named: pd.DataFrame) -> Visits:
    read_us = named["time_us"].to_numpy() // HOUR_US * HOUR_US
    return _between(time_us, read_us, named["paddock"].to_numpy(object), MAX_UNSEEN_US, NEAR_H * HOUR_US)


def _between(time_us: Ints, seen_us: Ints, paddock: np.ndarray, gap_us: int, margin_us: int) -> Visits:
    """From sightings in time order. An hour is in a paddock between two there, or within a margin of one."""
    if not len(seen_us):
        return np.full(len(time_us), "", object), np.zeros(len(time_us), np.int64)
    visit = np.cumsum(_changes(paddock) | np.append(True, np.diff(seen_us) > gap_us))
    after = np.searchsorted(seen_us, time_us)
    before, next_one = np.maximum(after - 1, 0), np.minimum(after, len(seen_us) - 1)
    nearest = np.where(time_us - seen_us[before] < seen_us[next_one] - time_us, before, next_one)
    inside = (before != next_one) & (visit[before] == visit[next_one])
    inside |= np.abs(seen_us[nearest] - time_us) <= margin_us
    return np.where(inside, paddock[nearest], ""), visit[nearest]


def _passed(time_us: Ints, first: Ints, last: Ints, in_paddock: Bools) -> Floats:
    """A grazing that the data begin or end in is taken to be at least as long as the others usually are."""
    start_us, end_us = time_us[first].astype(float), time_us[last] + float(HOUR_US)
    if in_paddock[1:-1].any():
        usual_us = np.median((end_us - start_us)[1:-1][in_paddock[1:-1]])
        start_us[0], end_us[-1] = (
            min(start_us[0], end_us[0] - usual_us),
            max(end_us[-1], start_us[-1] + usual_us),
        )
    stay = np.repeat(np.arange(len(first)), last - first + 1)
    return np.where(
        in_paddock[stay], (time_us + HOUR_US / 2 - start_us[stay]) / (end_us - start_us)[stay], np.nan
    )
