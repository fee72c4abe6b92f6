"""A cow is much more active for some hours, as she is on heat."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from herdstream.models.baselines import change, excess, median, unusualness, window_means
from herdstream.models.kernel import Floats
from herdstream.records.roster import Roster
from herdstream.records.species import is_cattle
from herdstream.streams.alerts.behaviour import SKEW, BehaviourRule, Finding
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.feeds import HOURS, MOVES, REPORTS
from herdstream.streams.alerts.measures import (
    EFFORT,
    GRAZING,
    LOOK_BACK_H,
    RUMINATION,
    WALKING,
    Measure,
    best_levels,
    hourly,
)
from herdstream.streams.alerts.scene import Scene

WINDOWS_H = (6, 12, 18)
# A cow that moves more because she grazes more is not on heat. One that is eats and chews less.
APPETITE = ((GRAZING, 0.6), (RUMINATION, 0.2))
# Of the rise that counts, activity must give this much by itself.
RESTLESS_SHARE = 0.6


def _scores(
    scene: Scene, measure: Measure, group: int, hours: tuple[int, ...], score: Callable[[Floats], Floats]
) -> Floats | None:
    """From the best source that has a value."""
    found = [
        score(values[scene.cast.groups[group].animals])
        for each in measure
        if (values := scene.shared(hourly, each, hours[0], hours[-1])) is not None
    ]
    return reduce(lambda best, other: np.where(np.isnan(best), other, best), found) if found else None


class Oestrus(BehaviourRule):
    problem = "oestrus"
    severity = "info"
    judges = (HOURS, MOVES)
    explained_by = ("down", "apart", "fence", "split")
    reads = (REPORTS,)
    words = "{name} has been {percent}% more active than expected for {span}. She may be on heat."

    def applies(self, group: Group, roster: Roster) -> bool:
        return group.species is None or is_cattle(group.species)

    def findings(self, scene: Scene, group: int, hours: tuple[int, ...]) -> list[Finding]:
        members, found = scene.cast.groups[group], []
        least, columns = members.limits.oestrus_rise or 0, np.array(hours) - hours[0] + LOOK_BACK_H
        appetite = {
            width_h: sum(
                weight * np.nan_to_num(scores)
                for measure, weight in APPETITE
                if (
                    scores := _scores(
                        scene, measure, group, hours, partial(excess, columns=columns, width=width_h)
                    )
                )
                is not None
            )
            for width_h in WINDOWS_H
        }
        for measure in (EFFORT, WALKING):
            if (scores := _scores(scene, measure, group, hours, unusualness)) is None:
                continue
            for width_h in WINDOWS_H:
                if best := best_levels(scene, measure, group, hours, width_h):
                    (own, in_herd), source = best
                    # A herd that is too small to have a spread of its own leaves only the shares.
                    steadier = window_means(scores, columns, width_h, measure[0].min_hours)
                    rise, chance = change(steadier - appetite[width_h], 1)
                    # Loss of appetite alone is illness, and catching up with the herd again is recovery.
                    ahead = steadier[..., 0] - np.maximum(median(steadier[..., 1:]), -chance / 4)
                    restless = ~(ahead < RESTLESS_SHARE * chance)
                    if len(small := np.flatnonzero(np.isnan(rise).all(axis=0))):
                        rise[:, small], chance[:, small] = change(np.log(in_herd[:, small] + 0.05), 1)
                    size = in_herd[..., 0] - 1
                    wrong = (
                        (rise >= SKEW ** max(12 / width_h, 1) * chance)
                        & restless
                        & (size >= least)
                        & (own[..., 0] > 1 + least / 3)
                    )
                    found.append(
                        Finding(
                            wrong, rise > chance / 4, ~np.isnan(rise), size, width_h, width_h, measure, source
                        )
                    )
        return found
