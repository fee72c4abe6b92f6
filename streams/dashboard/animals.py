"""Animals against their own past and against their herd."""

import numpy as np

from herdstream.models.baselines import median
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.units import DAY_US, HOUR_US, SECOND_US, as_time, ceil_to
from herdstream.records.errors import InputError
from herdstream.records.storage.snapshot import Span
from herdstream.streams.dashboard.hour_grid import (
    HourGrid,
    period_for,
    period_means,
    whole_periods,
)
from herdstream.streams.dashboard.measures import hourly_measures
from herdstream.streams.dashboard.positions import last_fix_time_us, last_fixes
from herdstream.streams.dashboard.replies import AnimalReply, AnimalsReply, Comparison, as_numbers, as_seconds
from herdstream.streams.dashboard.view import View

BASELINE_DAYS, FEWEST_BASELINE_DAYS = 7, 3
MOST_PERIODS = 56
LISTED_MEASURES = ("grazing", "ruminating", "walked_m_h", "grazing_min", "rumination_min")


def page_span(view: View, herd_id: str, days: float, end_us: int | None) -> Span:
    """The days before a time, or before the herd's newest data, within those that it has."""
    extent = view.extent(herd_id) or Span(view.until_us - HOUR_US, view.until_us)
    end_us = extent.end_us if end_us is None else min(max(end_us, extent.start_us + 1), extent.end_us)
    return Span(max(end_us - round(days * DAY_US), extent.start_us), end_us)


def heard_us(view: View, herd_id: str, grid: HourGrid, share: float = 1.0) -> Ints:
    """When each animal of a grid last gave good data, or 0. The grid ends at the herd's newest."""
    fixes = last_fixes(view, herd_id, grid.span.end_us, share)
    moving = heard.activities if (heard := view.latest(herd_id)) else {}
    numbers = view.numbers(herd_id, list(moving))
    found_us = np.zeros(len(view.names(herd_id)), np.int64)
    found_us[: grid.animals] = grid.last_heard_us
    np.maximum.at(found_us, fixes.animal, fixes.time_us)
    np.maximum.at(found_us, numbers, np.array([each.time_us for each in moving.values()], np.int64))
    return found_us[: grid.animals]


def _days(grid: HourGrid, hourly: Floats32, end_us: int) -> tuple[Floats, Floats, Ints]:
    """Each animal's mean over the herd's last 24 hours, its usual day before, and its hours with a value.

    A day that is under half covered would tell of the time of day, so it is no part of the usual.
    """
    end = (ceil_to(end_us, HOUR_US) - grid.span.start_us) // HOUR_US
    end -= int(np.asarray(grid.has_data[:, :end].any(axis=0))[::-1].argmax())
    week = np.full((24 * (BASELINE_DAYS + 1), len(hourly)), np.nan, np.float32).T
    week[:, -min(end, week.shape[1]) :] = hourly[:, :end][:, -week.shape[1] :]
    days = period_means(week, 24)
    hours = np.count_nonzero(~np.isnan(week.T.reshape(-1, 24, len(week))), axis=1).T
    is_covered = hours >= 12 / grid.usual_gap_h
    usual = median(np.where(is_covered, days, np.nan)[:, :-1], 1, FEWEST_BASELINE_DAYS)
    return days[:, -1], np.where(is_covered[:, -1], usual, np.nan), hours[:, -1]


def animal_list(view: View, herd_id: str) -> AnimalsReply:
    end_us = page_span(view, herd_id, 1, None).end_us
    heard = view.latest(herd_id)
    names = sorted({each.animal_id for each in view.members(herd_id)}.union(heard.fixes if heard else ()))
    numbers = view.numbers(herd_id, names)
    grid_end_us = ceil_to(end_us, HOUR_US)
    grid = HourGrid(view, herd_id, Span(grid_end_us - (BASELINE_DAYS + 1) * DAY_US, grid_end_us))
    reply: AnimalsReply = {
        "herd_id": herd_id,
        "end": as_time(end_us),
        "animal_id": names,
        "heard_s": [each // SECOND_US or None for each in heard_us(view, herd_id, grid)[numbers].tolist()],
        "measures": {},
    }
    for name, hourly in hourly_measures(view, herd_id, grid, LISTED_MEASURES if names else ()):
        day, usual, _ = _days(grid, hourly, end_us)
        if not np.isnan(day).all():
            reply["measures"][name] = {"value": as_numbers(day[numbers]), "usual": as_numbers(usual[numbers])}
    return reply


def check_animal(view: View, herd_id: str, animal_id: str) -> None:
    heard = view.latest(herd_id)
    is_heard = heard and (animal_id in heard.fixes or animal_id in heard.activities)
    if not is_heard and not any(each.animal_id == animal_id for each in view.members(herd_id)):
        raise InputError(f"herd {herd_id!r} has no animal {animal_id[:200]!r}")


def as_now_known(view: View, herd_id: str, animal_id: str) -> tuple[str, str]:
    """An incident keeps the herd and the id of its day. Since then the site may have given the animal others."""
    if animal_id not in view.snapshot.animal_ids.get(herd_id, ()):
        found = {
            (other, each.animal_id)
            for other in ([herd_id] if herd_id in view.current_herds else view.current_herds)
            for each in view.members(other)
            if animal_id in (each.animal_id, each.device_id)
        }
        if len(found) == 1:
            return found.pop()
    check_animal(view, herd_id, animal_id)
    return herd_id, animal_id


def animal_page(view: View, herd_id: str, animal_id: str, days: float, end_us: int | None) -> AnimalReply:
    herd_id, animal_id = as_now_known(view, herd_id, animal_id)
    (number,) = view.numbers(herd_id, [animal_id])
    asked = page_span(view, herd_id, days, end_us)
    last_fix_us = last_fix_time_us(view, herd_id, animal_id, asked.end_us)
    # Of an animal that has been silent all that while, its last days are what there is to see.
    if end_us is None and last_fix_us is not None and last_fix_us < asked.start_us:
        is_silent = not HourGrid(view, herd_id, whole_periods(asked, 1, view.timezone)).has_data[number].any()
        asked = page_span(view, herd_id, days, last_fix_us + 1) if is_silent else asked
    last_days = whole_periods(Span(asked.end_us - 2 * DAY_US, asked.end_us), 1, view.timezone)
    period_h = period_for(
        max(
            (asked.end_us - asked.start_us) / HOUR_US / MOST_PERIODS,
            HourGrid(view, herd_id, last_days).usual_gap_h,
        )
    )
    shown = whole_periods(asked, period_h, view.timezone)
    grid = HourGrid(view, herd_id, Span(shown.start_us - BASELINE_DAYS * DAY_US, shown.end_us))
    members = [each for each in view.members(herd_id) if each.animal_id == animal_id]
    last_heard_us = max(grid.last_heard_us[number], last_fix_us or 0)
    return {
        "herd_id": herd_id,
        "animal_id": animal_id,
        "species": next((each.species for each in members if each.species), None),
        "collars": sorted({each.device_id for each in members if each.device_id}),
        "heard": as_time(last_heard_us) if last_heard_us else None,
        "start": as_time(asked.start_us),
        "end": as_time(asked.end_us),
        "time_s": as_seconds(np.arange(*shown, period_h * HOUR_US)),
        "period_s": period_h * HOUR_US // SECOND_US,
        "activities": grid.activities,
        "measures": {
            name: _compared(grid, hourly, number, period_h, asked.end_us)
            for name, hourly in hourly_measures(view, herd_id, grid)
            if not np.isnan(hourly[number, 24 * BASELINE_DAYS :]).all()
        },
    }


def _compared(grid: HourGrid, hourly: Floats32, number: int, period_h: int, end_us: int) -> Comparison:
    a_day = 24 // period_h
    (own,) = period_means(hourly[[number]], period_h)
    shown = len(own) - BASELINE_DAYS * a_day
    before = np.array([own[day * a_day :][:shown] for day in range(BASELINE_DAYS)])
    before[:, np.count_nonzero(~np.isnan(before), axis=0) < FEWEST_BASELINE_DAYS] = np.nan
    others = np.delete(period_means(hourly[:, 24 * BASELINE_DAYS :], period_h), number, axis=0)
    day, usual, hours = _days(grid, hourly, end_us)
    day_figures = as_numbers(np.array([day[number], usual[number], median(np.delete(day, number))]))
    return {
        "value": as_numbers(own[-shown:]),
        "usual_low": as_numbers(np.fmin.reduce(before)),
        "usual_high": as_numbers(np.fmax.reduce(before)),
        "herd": as_numbers(median(others, 0)),
        "day": day_figures[0],
        "day_usual": day_figures[1],
        "day_herd": day_figures[2],
        "day_hours": int(hours[number]),
    }
