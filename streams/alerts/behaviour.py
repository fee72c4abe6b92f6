"""The base of rules that compare hours of behaviour with the animal's own earlier days and with its herd."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from herdstream.models.baselines import (
    FALSE_CHANCE,
    blend,
    change,
    earlier_days,
    mean_of_others,
    median,
    trailing_sum,
)
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import DAY_US, HOUR_US
from herdstream.streams.alerts.feeds import Feed
from herdstream.streams.alerts.measures import LOOK_BACK_H, Measure, Source, best_levels, hourly
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.story import Story, duration

_SHOWN_H = 66
# Single days have a longer tail than the normal, and paces from long steps a longer one still.
SKEW, COARSE_SKEW = 1.15, 1.3


class Finding(NamedTuple):
    """One way of looking at a group, as [animal, hour]."""

    wrong: Bools
    # The latest window is still off.
    lingers: Bools
    known: Bools
    # As a share, beyond the herd's change.
    size: Floats
    span_h: int
    width_h: int
    measure: Measure
    source: Ints


class BehaviourRule(Rule):
    explained_for_us = 2 * DAY_US
    # With {name}, {percent} and {span}.
    words: ClassVar[str]

    @abstractmethod
    def findings(self, scene: Scene, group: int, hours: tuple[int, ...]) -> list[Finding]: ...

    def settled_us(self, until_us: int) -> int:
        return until_us // HOUR_US * HOUR_US

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        animal, hour = scene[feed].subject(rows), -(-scene[feed].time_us(rows) // HOUR_US)
        hours, column = np.unique(hour, return_inverse=True)
        ends, group_of, time_us = tuple(hours.tolist()), scene.cast.group_of[animal], hour * HOUR_US
        wrong, fine = np.zeros((2, len(rows)), bool)
        which, span_h, found = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64), {}
        for number, group, own in self.groups_among(scene, animal):
            found[number] = findings = scene.shared(self.findings, number, ends)
            if findings:
                cells = np.searchsorted(group.animals, animal[own]), column[own]
                wrongs, lingers, known = np.array(
                    [[each[cells] for each in one[:3]] for one in findings]
                ).swapaxes(0, 1)
                wrong[own], which[own] = wrongs.any(axis=0), wrongs.argmax(axis=0)
                fine[own] = known.any(axis=0) & ~(wrongs | lingers).any(axis=0)
                span_h[own] = np.array([each.span_h for each in findings])[which[own]]

        def tell(at: int) -> Story:
            finding, animals = found[group_of[at]][which[at]], scene.cast.groups[group_of[at]].animals
            cell = int(np.searchsorted(animals, animal[at])), column[at]
            source: Source = finding.measure[finding.source[cell]]
            values = scene.shared(hourly, source, ends[0], ends[-1])
            assert values is not None
            kind = values[animals, hour[at] - ends[0] + 1 : hour[at] - ends[0] + 1 + LOOK_BACK_H]
            both = np.stack([kind[cell[0]], mean_of_others(kind)[cell[0]]])
            counts = trailing_sum(~np.isnan(both) * 1.0, finding.width_h)
            means = trailing_sum(both, finding.width_h) / np.where(counts, counts, np.nan)
            means[:, : finding.width_h - 1] = np.nan
            shown = np.arange(LOOK_BACK_H - _SHOWN_H, LOOK_BACK_H)
            shown_us = time_us[at] + (shown - shown[-1]) * HOUR_US
            percent, span = round(100 * abs(finding.size[cell])), duration(finding.span_h * HOUR_US)
            return Story(
                self.words.format(name=scene.names[animal[at]], percent=percent, span=span),
                f"{source.title}, mean of {finding.width_h} hours",
                source.unit,
                {
                    "This animal": (shown_us, means[0, shown]),
                    "Its earlier days": (shown_us, median(earlier_days(means[0], shown, 24))),
                    "The herd": (shown_us, means[1, shown]),
                },
            )

        return Verdicts(animal, time_us, wrong, fine, time_us - span_h * HOUR_US * 3 // 4, tell)


class DropRule(BehaviourRule):
    """Trouble is a drop over one, two or three days that is both large and beyond chance."""

    problem = "health"
    explained_by: ClassVar[tuple[str, ...]] = ("down", "fence", "oestrus", "split")
    # The key of the least drop, as a share.
    setting: ClassVar[str]
    # Each is a measure, or several that are blended into one index. The plot shows the first.
    indices: ClassVar[tuple[tuple[Measure, ...], ...]]
    # The rule's part of the false incidents that a herd can bear.
    false_chance: ClassVar[float] = FALSE_CHANCE

    def findings(self, scene: Scene, group: int, hours: tuple[int, ...]) -> list[Finding]:
        least, found = getattr(scene.cast.groups[group].limits, self.setting), []
        for measures in self.indices:
            parts = [part for each in measures if (part := scene.shared(best_levels, each, group, hours, 24))]
            if len(parts) < len(measures):
                continue
            own, in_herd = (
                each[0] if len(each) == 1 else blend(list(each))
                for each in zip(*(p[0] for p in parts), strict=True)
            )
            today = 1 - in_herd[..., 0]
            lingers, known = today > least / 4, ~np.isnan(today)
            scale = np.array([source.coarseness for source in measures[0]])[parts[0][1]]
            # A hunter may do next to nothing on any one day.
            for days in (1, 2, 3) if scene.cast.groups[group].grazes else (2, 3):
                # It must have dropped itself, and on each day: an animal is not ill because the others are lively.
                wrong = (np.maximum(own[..., :days], in_herd[..., :days]) < 1 - least / 3).all(axis=-1)
                size = today
                if len(some := np.flatnonzero(wrong.any(axis=0))):
                    size, chance = np.full((2, *wrong.shape), np.nan)
                    size[:, some], chance[:, some] = change(in_herd[:, some], days, self.false_chance)
                    chance *= (SKEW if days == 1 else 1) * np.where(scale > 1, COARSE_SKEW, 1)
                    wrong &= -size >= np.maximum(least * scale, chance)
                    # One very bad day that is over is not three bad days.
                    wrong &= 1 - in_herd[..., :days].max(axis=-1) >= -size / 2
                    # As a share of the earlier days' mean, which can be well over their median.
                    size = size / np.maximum(in_herd[..., :days].mean(axis=-1) - size, 1e-9)
                found.append(Finding(wrong, lingers, known, size, 24 * days, 24, measures[0], parts[0][1]))
        return found
