"""Whether the data can be trusted: silent collars, batteries, flags, unknown collars and dead letters."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US, SECOND_US, as_time, ceil_to
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.animals import heard_us, page_span
from herdstream.streams.dashboard.hour_grid import HourGrid
from herdstream.streams.dashboard.positions import silent_after_s, step_s
from herdstream.streams.dashboard.replies import CollarEntry, DeadLetter, HerdHealth
from herdstream.streams.dashboard.view import View, joined_times_us, joined_values

# An animal that is not in the last days' hours is looked for among the fixes and readings.
DAYS, HOURLY_DAYS = 7, 2
LISTED = 100
LOW_BATTERY_PERCENT = 20
FLAGS_SHARE = 0.2


def herd_health(view: View, herd_id: str, share: float) -> HerdHealth:
    end_us = page_span(view, herd_id, DAYS, None).end_us
    members = {each.animal_id: each for each in view.members(herd_id, end_us - 1)}
    names = sorted(members)
    numbers = view.numbers(herd_id, names)
    span = Span(ceil_to(end_us, HOUR_US) - DAYS * DAY_US, ceil_to(end_us, HOUR_US))
    grid = HourGrid(view, herd_id, Span(span.end_us - HOURLY_DAYS * DAY_US, span.end_us))
    read_us, percent, volts = _newest_readings(view, herd_id, span, numbers, share)
    last_us = np.maximum(heard_us(view, herd_id, grid, share)[numbers], read_us)
    silent_after_us = SECOND_US * silent_after_s(step_s(view, herd_id, span))
    silent = np.flatnonzero(last_us < last_us.max(initial=0) - silent_after_us)
    with_battery = np.flatnonzero(~np.isnan(percent) | ~np.isnan(volts))
    unknown = [place for place, name in enumerate(names) if members[name].standing == "unknown"]

    def listed(places: Iterable[int]) -> list[CollarEntry]:
        return [
            {
                "animal_id": names[place],
                "device_id": members[names[place]].device_id,
                "heard": as_time(last_us[place]) if last_us[place] else None,
                "battery_percent": round(float(percent[place]), 1),
                "battery_v": round(float(volts[place]), 2),
            }
            for place in list(places)[:LISTED]
        ]

    # Flagged rows may have any time, or none.
    since = Span(start_us=span.start_us)
    fix_flags = _flag_counts(view.newest("fixes", herd_id, since, share * FLAGS_SHARE))
    return {
        "herd_id": herd_id,
        "animals": len(names),
        "live": view.is_live(herd_id),
        "heard": as_time(last_us.max()) if last_us.any() else None,
        "silent_after_s": silent_after_us // SECOND_US,
        "silent": listed(silent[np.argsort(-last_us[silent], kind="stable")]),
        "batteries": listed(with_battery[np.lexsort([volts[with_battery], percent[with_battery]])]),
        "unknown": listed(unknown),
        "counts": {
            "silent": len(silent),
            "batteries": len(with_battery),
            "low_batteries": int(np.count_nonzero(percent <= LOW_BATTERY_PERCENT)),
            "unknown": len(unknown),
        },
        "fixes_checked": fix_flags.total(),
        "fix_flags": {flag: count for flag, count in fix_flags.most_common() if flag},
        "sample_flags": dict(_flag_counts(view.newest("sample_flags", herd_id, since, share * FLAGS_SHARE))),
    }


def _newest_readings(
    view: View, herd_id: str, span: Span, numbers: Ints, share: float
) -> tuple[Ints, Floats, Floats]:
    """For some animals, the time of the newest reading, and the newest battery level in percent and volts."""
    parts = [rows for _, rows in view.newest("readings", herd_id, span, share * FLAGS_SHARE)]
    animals = len(view.names(herd_id))
    read_us, levels = np.zeros(animals, np.int64), np.full((2, animals), np.nan)
    if parts:
        time_us = joined_times_us(parts)
        order = np.argsort(time_us, kind="stable")
        animal, *columns = (
            joined_values(parts, name)[order] for name in ("animal_id", "battery_percent", "battery_v")
        )
        read_us[animal] = time_us[order]
        for level, column in zip(levels, columns, strict=True):
            level[animal[~np.isnan(column)]] = column[~np.isnan(column)]
    return read_us[numbers], levels[0, numbers], levels[1, numbers]


def _flag_counts(parts: Iterable[tuple[int, pa.Table]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for _, rows in parts:
        counts.update({each["values"]: each["counts"] for each in rows["flag"].value_counts().to_pylist()})
    return counts


def dead_letters(view: View) -> list[DeadLetter] | None:
    """The newest, without their messages. None for a token that may not read them."""
    if not view.grant.is_operator:
        return None
    found: list[DeadLetter] = []
    for _, rows in view.newest("dead_letters", "", Span(view.now_us - DAYS * DAY_US), FLAGS_SHARE):
        found += [
            {"time": row["time"], "kind": row.get("kind"), "reason": row.get("reason")}
            for row in rows[-LISTED:].to_pylist()
        ]
        if len(found) >= LISTED:
            break
    return sorted(found, key=lambda letter: letter["time"], reverse=True)[:LISTED]
