"""The measures of an animal's behaviour, hour by hour. Each has sources, of which the best with data is used."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from herdstream.models.baselines import BASELINE_DAYS, Levels, levels
from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import HOUR_US
from herdstream.streams.alerts import feeds
from herdstream.streams.alerts.feeds import HOURS, MOVES, REPORTS, Feed
from herdstream.streams.alerts.scene import Scene

LOOK_BACK_H = 24 * (BASELINE_DAYS + 1)


class Source(NamedTuple):
    feed: Feed
    # For some of the feed's rows.
    values: Callable[[Scene, Ints], Floats]
    title: str
    unit: str
    # A day needs values in so many hours.
    min_hours: int
    # The least change that counts is this many times the setting.
    coarseness: float = 1
    # Says when the herd travels. Then the hours count most in which it moves about at its own pace.
    travel: "Source | None" = None


Measure = tuple[Source, ...]


def _sensed(column: int, scale: float, title: str, unit: str) -> Source:
    return Source(
        HOURS, lambda scene, rows: scale * scene[HOURS].values[rows, column].astype(float), title, unit, 4
    )


def _reported(column: int, title: str) -> Source:
    def mean_minutes(scene: Scene, rows: Ints) -> Floats:
        total, count = scene[REPORTS].values[rows][:, [column, column + 2]].T.astype(float)
        return np.asarray(total / np.where(count, count, np.nan))

    return Source(REPORTS, mean_minutes, title, "min a report", 1)


def _moves(column: int, scale: float, title: str, unit: str) -> Source:
    return Source(
        MOVES, lambda scene, rows: scale * scene[MOVES].values[rows, column].astype(float), title, unit, 4
    )


GRAZING = (_sensed(feeds.GRAZING, 60, "Grazing", "min an hour"), _reported(0, "Grazing"))
RUMINATION = (_sensed(feeds.RUMINATION, 60, "Rumination", "min an hour"), _reported(1, "Rumination"))
_SHORT_STEPS = _moves(0, 3600, "Pace", "m an hour")
GRAZING_PACE = (_SHORT_STEPS._replace(travel=_moves(3, 1, "Travel", "share")),)
PACE = (*GRAZING_PACE, _moves(1, 3600, "Pace", "m an hour")._replace(coarseness=2))
WALKING = (_moves(2, 60, "Walking", "min an hour"), _SHORT_STEPS)
EFFORT = (_sensed(feeds.VEDBA, 1, "Movement that the collar felt", "m/s²"),)


def hourly(scene: Scene, source: Source, first_hour: int, last_hour: int) -> Floats | None:
    """As [animal, hour], the mean in the hour that ends then. It starts `LOOK_BACK_H` before the first."""
    ledger, first_hour = scene[source.feed], first_hour - LOOK_BACK_H
    shape = len(scene.names), last_hour - first_hour + 1
    rows = ledger.between(np.arange(shape[0]), (first_hour - 1) * HOUR_US, last_hour * HOUR_US)
    if not len(rows) or np.isnan(values := source.values(scene, rows)).all():
        return None
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    cell = ledger.subject(rows) * shape[1] - (-ledger.time_us(rows) // HOUR_US) - first_hour
    sums, counts = (np.bincount(cell, each, shape[0] * shape[1]) for each in (values, None))
    return (sums / np.where(counts, counts, np.nan)).reshape(shape)


def best_levels(
    scene: Scene, measure: Measure, group: int, hours: tuple[int, ...], width: int
) -> tuple[Levels, Ints] | None:
    """A group's levels in the windows that end at some hours, and the source of each."""
    members, best = scene.cast.groups[group], None
    for number, source in enumerate(measure):
        if best and not np.isnan(best[0].own[..., 0]).any():
            break
        if (values := scene.shared(hourly, source, hours[0], hours[-1])) is not None:
            columns = np.array(hours) - hours[0] + LOOK_BACK_H
            travel = source.travel and scene.shared(hourly, source.travel, hours[0], hours[-1])
            found = levels(
                values[members.animals],
                columns,
                width,
                source.min_hours,
                together=not members.solitary,
                travel=None if travel is None else travel[members.animals],
            )
            if best is None:
                best = found, np.full(found.own.shape[:2], number)
            else:
                lacking = np.isnan(best[0].own[..., 0])
                for old, new in zip(
                    (*best[0], best[1]), (*found, np.full(lacking.shape, number)), strict=True
                ):
                    old[lacking] = new[lacking]
    return best
