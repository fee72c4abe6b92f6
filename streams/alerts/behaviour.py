"""The base of rules that compare hours of behaviour with the animal's own earlier days and with its herd."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from herdstream.models.baselines import (
    BASELINE_DAYS,
    contrast,
    earlier_days,
    mean_of_others,
    median,
    trailing_sum,
)
from herdstream.models.kernel import Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story

_LOOK_BACK_H = 24 * (BASELINE_DAYS + 1)


class BehaviourRule(Rule):
    """Trouble is a change over any of the windows that is both large and beyond chance."""

    problem = "health"
    explained_by: ClassVar[tuple[str, ...]] = ("down", "apart", "fence", "oestrus")
    explained_for_us = DAY_US
    windows_h: ClassVar[tuple[int, ...]] = (12, 24)
    # The setting that holds the least change, as a share. It is a drop, unless the rule is about a rise.
    setting: ClassVar[str]
    rises: ClassVar[bool] = False
    # With {name}, {percent} and {hours}.
    words: ClassVar[str]

    @abstractmethod
    def measure(self, scene: Scene, feed: Feed, rows: Ints) -> tuple[Floats, str, str]:
        """A value for each of the feed's rows, with a title and a unit for the plot."""

    def min_hours(self, feed: Feed) -> int:
        """A window needs values in this many."""
        return 1

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        ledger = scene[feed]
        rows = rows[~np.isnan(self.measure(scene, feed, rows)[0])]
        if not len(rows):
            return None
        animal, hour = ledger.subject(rows), -(-ledger.time_us(rows) // HOUR_US)
        first_hour = int(hour.min()) - _LOOK_BACK_H
        hourly, title, unit = self._hourly(scene, feed, first_hour, int(hour.max()))
        columns, place = np.unique(hour - first_hour, return_inverse=True)
        sign = 1 if self.rises else -1
        least = np.abs(np.log1p(sign * scene.cast.limit(self.setting)))[animal]
        # For each window and look: how many times over the change is enough, and its size.
        excess, change = np.full((2, len(self.windows_h), len(rows)), np.nan)
        for number, group in enumerate(scene.cast.groups):
            if (own := scene.cast.group_of[animal] == number).any():
                cells = np.searchsorted(group.animals, animal[own]), place[own]
                for at, window_h in enumerate(self.windows_h):
                    found = contrast(
                        hourly[group.animals],
                        columns,
                        window_h,
                        self.min_hours(feed),
                        together=not group.solitary,
                    )
                    change[at, own] = sign * found.beyond_herd[cells]
                    # It must have changed itself, too: an animal is not ill because the others are lively.
                    excess[at, own] = np.minimum(
                        change[at, own] / np.maximum(least[own], found.chance[cells]),
                        sign * found.own[cells] / (least[own] / 3),
                    )
        wrong = np.fmax.reduce(excess) >= 1
        fine = (np.fmax.reduce(change) < least / 3) & ~np.isnan(change[-1])
        window = np.nan_to_num(excess, nan=-np.inf).argmax(axis=0)
        time_us = hour * HOUR_US

        def tell(at: int) -> Story:
            window_h, group = self.windows_h[window[at]], scene.cast.groups[scene.cast.group_of[animal[at]]]
            end = columns[place[at]] + 1
            kind = hourly[group.animals, end - _LOOK_BACK_H : end]
            own = int(np.searchsorted(group.animals, animal[at]))
            both = np.stack([kind[own], mean_of_others(kind)[own]])
            with np.errstate(invalid="ignore"):
                means = trailing_sum(both, window_h) / trailing_sum(~np.isnan(both) * 1.0, window_h)
            shown = np.arange(_LOOK_BACK_H - 60, _LOOK_BACK_H)
            shown_us = time_us[at] + (shown - shown[-1]) * HOUR_US
            percent = abs(round(100 * math.expm1(sign * change[window[at], at])))
            return Story(
                self.words.format(name=scene.names[animal[at]], percent=percent, hours=window_h),
                f"{title}, mean of {window_h} hours",
                unit,
                {
                    "This animal": (shown_us, means[0, shown]),
                    "Its earlier days": (shown_us, median(earlier_days(means[0], shown, 24))),
                    "The herd": (shown_us, means[1, shown]),
                },
            )

        return Verdicts(
            animal, time_us, wrong, fine, time_us - np.array(self.windows_h)[window] * HOUR_US // 2, tell
        )

    def settled_us(self, until_us: int) -> int:
        return until_us // HOUR_US * HOUR_US

    def _hourly(self, scene: Scene, feed: Feed, first_hour: int, last_hour: int) -> tuple[Floats, str, str]:
        """As [animal, hour], the mean of the values in the hour that ends then."""
        ledger, shape = scene[feed], (len(scene.names), last_hour - first_hour + 1)
        rows = ledger.between(np.arange(shape[0]), (first_hour - 1) * HOUR_US, last_hour * HOUR_US)
        values, title, unit = self.measure(scene, feed, rows)
        rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
        cell = ledger.subject(rows) * shape[1] - (-ledger.time_us(rows) // HOUR_US) - first_hour
        sums, counts = (np.bincount(cell, each, shape[0] * shape[1]) for each in (values, None))
        return (sums / np.where(counts, counts, np.nan)).reshape(shape), title, unit


def lacks(scene: Scene, feed: Feed, rows: Ints, better: Feed, column: int) -> Floats:
    """1 for each row whose animal had no value in a column of a better feed just before, else NaN."""
    if not (ledger := scene[better]):
        return np.ones(len(rows))
    time_us = scene[feed].time_us(rows)
    known = np.concatenate([[0], np.cumsum(~np.isnan(ledger.values[:, column]))])
    first, end = (
        ledger.after(scene[feed].subject(rows), at_us) for at_us in (time_us - 3 * HOUR_US, time_us)
    )
    return np.where(known[end] > known[first], np.nan, 1)


def reported_minutes(scene: Scene, feed: Feed, rows: Ints, column: int) -> Floats:
    """The mean of an hour's reports: of grazing for column 0, of rumination for 1."""
    total, count = scene[feed].values[rows][:, [column, column + 2]].T.astype(float)
    minutes: Floats = total / np.where(count, count, np.nan)
    return minutes
