"""Gaps in what is heard from collars, told apart into those of one collar and outages of many."""

from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.positions.spells import earlier_gaps
from herdstream.models.units import DAY_US, END_US, HOUR_US, MINUTE_US
from herdstream.records.roster import Roster
from herdstream.streams.alerts.feeds import HEARD, TRACK
from herdstream.streams.alerts.scene import Scene

MIN_GAPS = 3
LEAST_US, LEAST_FOR_ALL_US = 2 * HOUR_US, HOUR_US
# Until a whole day has been seen, nobody knows whether a collar sleeps at night or loses GPS in a shed.
FIRST_DAY_US = 6 * HOUR_US
# For one that has been heard too seldom to have ordinary gaps.
NEW_COLLAR_US = 2 * DAY_US
# A file does not say when its rows arrived, and the newest of a slow collar may still await their upload.
SLOW_COLLAR_US, UPLOAD_US = 50 * MINUTE_US, 20 * HOUR_US
# Collars that stay silent after their outage has lasted this long have problems of their own.
LONGEST_PARTIAL_US = 2 * DAY_US
OUTAGE_SHARE, OUTAGE_COLLARS = 0.25, (3, 10)


class Gaps(NamedTuple):
    animal: Ints
    start_us: Ints
    # END_US while it lasts.
    end_us: Ints
    allowed_us: Ints


class Outage(NamedTuple):
    start_us: int
    found_us: int
    end_us: int
    collars: int
    # The gaps that it explains begin before this.
    until_us: int


def _allowed_us(rows: Ints, first: Ints, time_us: Ints, interval_us: Ints, least_us: int) -> Ints:
    """Twice the longest ordinary gap, and three fixes more. The very longest may have been a fault."""
    found = np.empty((len(rows), 4), np.int64)
    earlier_gaps(rows, first, time_us, found)
    longest_us, second_us, count, span_us = found.T
    interval_us = np.where(interval_us > 0, interval_us, span_us // np.maximum(count, 1))
    allowed_us = 2 * np.where(span_us < 3 * DAY_US, longest_us, second_us) + 3 * interval_us
    allowed_us = np.maximum(allowed_us, np.where(span_us < DAY_US, FIRST_DAY_US, least_us))
    return np.where(count >= MIN_GAPS, allowed_us, END_US // 2)


def _stay(scene: Scene, animal: Ints, since_us: Ints | int, until_us: Ints | int) -> Bools:
    """Whether the site keeps animals in the herd through a span. Nothing is expected from those that have left."""
    if scene.roster == Roster():
        return np.ones(len(animal), bool)
    looks = zip(animal.tolist(), np.broadcast_to(since_us, len(animal)).tolist(), strict=True)
    return np.array([scene.cast.leaves_us(scene.names[each], at_us) for each, at_us in looks]) > until_us


def long_gaps(scene: Scene) -> Gaps:
    """Those that have lasted half of what is allowed."""
    heard, track, (after_us, until_us) = scene[HEARD], scene[TRACK], scene.clock_span_us
    animal, time_us = heard.subject(), heard.time_us()
    end_us = np.where(np.diff(animal, append=-1) == 0, np.roll(time_us, -1), END_US)
    set_h = scene.cast.limit("silent_hours")
    shortest_us = int(np.fmin.reduce(set_h * HOUR_US, initial=LEAST_US)) // 2
    rows = np.flatnonzero(np.minimum(end_us, until_us) - time_us >= shortest_us)
    rows = rows[end_us[rows] > after_us - LONGEST_PARTIAL_US]
    animal, fixes = animal[rows], track.latest(animal[rows], time_us[rows])
    interval_us = np.zeros(len(rows), np.int64)
    interval_us[fixes >= 0] = track.intervals_us(fixes[fixes >= 0])
    allowed_us = _allowed_us(rows, heard.first_rows(rows), time_us, interval_us, LEAST_US)
    if scene.live:
        allowed_us[allowed_us == END_US // 2] = NEW_COLLAR_US
    else:
        allowed_us = np.maximum(allowed_us, (interval_us >= SLOW_COLLAR_US) * UPLOAD_US)
    allowed_us = np.where(np.isnan(set_h[animal]), allowed_us, set_h[animal] * HOUR_US).astype(np.int64)
    long = np.minimum(end_us[rows], until_us) - time_us[rows] >= allowed_us // 2
    long[long] = _stay(scene, animal[long], time_us[rows[long]], (time_us[rows] + allowed_us)[long])
    return Gaps(animal[long], time_us[rows[long]], end_us[rows[long]], allowed_us[long])


def _are_heard(scene: Scene, after_us: Ints | int, until_us: Ints | int) -> Bools:
    """As [animal, span]."""
    heard, animals = scene[HEARD], np.arange(len(scene.names))[:, None]
    return heard.after(animals, until_us) > heard.after(animals, after_us)


def collars_heard(scene: Scene, after_us: Ints | int, until_us: Ints | int) -> Floats:
    return np.asarray(_are_heard(scene, after_us, until_us).sum(axis=0, dtype=float))


def _hushes(scene: Scene, due_us: Ints) -> tuple[list[Outage], list[Outage]]:
    """Spells with nothing at all heard: the outages, and all those in which a collar's silence comes due.

    An outage shows sooner than most collars' silence. Of the others, `found_us` is when they would be one.
    """
    after_us, until_us = scene.clock_span_us
    heard_us = np.sort(scene[HEARD].time_us())
    cells, firsts = np.unique(heard_us // HEARD.cell_us, return_index=True)
    # It ends with the first word itself. The start of that word's cell may have been judged already.
    back_us = np.append(heard_us[firsts[1:]], END_US)
    time_us = cells * HEARD.cell_us
    end_us = np.append(time_us[1:], END_US)
    set_h = scene.cast.main.limits.silent_hours
    long = np.minimum(end_us, until_us) - time_us >= min(LEAST_FOR_ALL_US, (set_h or np.inf) * HOUR_US)
    rows = np.flatnonzero(long & (end_us > after_us - 7 * DAY_US))
    allowed_us = _allowed_us(rows, 0 * rows, time_us, 0 * rows, LEAST_FOR_ALL_US)
    found_us = time_us[rows] + (round(set_h * HOUR_US) if set_h else allowed_us)
    is_outage = (found_us < end_us[rows]) & (found_us <= until_us)
    first_due, end_due = np.searchsorted(np.sort(due_us), [time_us[rows], back_us[rows]])
    outages, hushes = [], []
    for at in np.flatnonzero((is_outage | (first_due < end_due)) & (found_us < END_US // 2)).tolist():
        start_us, at_us = int(time_us[rows[at]]), int(found_us[at])
        heard_until_us = start_us + HEARD.cell_us - 1
        lately = np.flatnonzero(_are_heard(scene, start_us - (at_us - start_us), heard_until_us))
        collars = int(_stay(scene, lately, start_us, at_us).sum())
        if collars >= OUTAGE_COLLARS[0]:
            hushes.append(Outage(start_us, at_us, int(back_us[rows[at]]), collars, heard_until_us))
            outages += hushes[-1:] if is_outage[at] else []
    return outages, hushes


def silences(scene: Scene) -> tuple[list[Outage], Gaps]:
    """The outages, and the collars' own gaps. Those count from the end of any outage that they began in."""
    gaps, until_us = long_gaps(scene), scene.clock_span_us[1]
    first_due_us = gaps.start_us + gaps.allowed_us
    due_us, (outages, hushes) = first_due_us.copy(), _hushes(scene, first_due_us)

    def put_off(outage: Outage) -> None:
        covered = (gaps.start_us <= outage.until_us) & (due_us >= outage.found_us) & (due_us < END_US // 2)
        later_us = min(outage.end_us, END_US // 2) + gaps.allowed_us[covered]
        due_us[covered] = np.maximum(due_us[covered], later_us)

    for outage in outages:
        put_off(outage)
    overdue = np.flatnonzero((due_us < gaps.end_us) & (due_us <= until_us))
    for gap in overdue[np.argsort(due_us[overdue], kind="stable")].tolist():
        if (at_us := int(due_us[gap])) != first_due_us[gap]:
            continue
        start_us, near_us = int(gaps.start_us[gap]), max(HOUR_US, int(gaps.allowed_us[gap]) // 2)
        alike = (np.abs(gaps.start_us - start_us) <= near_us) & (gaps.end_us > at_us)
        alike &= (gaps.start_us + gaps.allowed_us // 2 <= at_us) & (due_us == first_due_us)
        collars, heard = int(alike.sum()), collars_heard(scene, start_us - 2 * near_us, at_us)[0]
        if collars >= min(np.clip(OUTAGE_SHARE * heard, *OUTAGE_COLLARS), max(heard, 2)):
            end_us = min(int(np.sort(gaps.end_us[alike])[collars // 2]), at_us + LONGEST_PARTIAL_US)
            outages.append(Outage(start_us, at_us, end_us, collars, start_us + near_us))
            put_off(outages[-1])
    # A collar that was not yet overdue when all went quiet waits until it is known whether that is an outage.
    for hush in hushes:
        waits = (gaps.start_us <= hush.until_us) & (gaps.start_us + gaps.allowed_us // 2 >= hush.start_us)
        waits &= (due_us >= hush.start_us + LEAST_FOR_ALL_US) & (due_us < min(hush.found_us, hush.end_us))
        due_us[waits] = hush.found_us
    for outage in sorted(outages, key=lambda each: each.found_us):
        put_off(outage)
    own = (due_us < gaps.end_us) & (due_us <= until_us)
    return outages, Gaps(*(each[own] for each in gaps._replace(allowed_us=due_us - gaps.start_us)))
