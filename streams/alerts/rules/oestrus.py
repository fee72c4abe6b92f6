"""A cow is much more active for some hours, as she is on heat."""

from functools import reduce

import numpy as np

from herdstream.models.baselines import change, unusualness, window_means
from herdstream.records.roster import Roster
from herdstream.records.species import is_cattle
from herdstream.streams.alerts.behaviour import SKEW, BehaviourRule, Finding
from herdstream.streams.alerts.cast import Group
from herdstream.streams.alerts.feeds import HOURS, MOVES
from herdstream.streams.alerts.measures import EFFORT, LOOK_BACK_H, WALKING, best_levels, hourly
from herdstream.streams.alerts.scene import Scene

WINDOWS_H = (6, 12)


class Oestrus(BehaviourRule):
    problem, severity, judges, explained_by = (
        "oestrus",
        "info",
        (HOURS, MOVES),
        ("down", "apart", "fence", "split"),
    )
    words = "{name} has been {percent}% more active than expected for {span}. She may be on heat."

    def applies(self, group: Group, roster: Roster) -> bool:
        return group.species is None or is_cattle(group.species)

    def findings(self, scene: Scene, group: int, hours: tuple[int, ...]) -> list[Finding]:
        members, found = scene.cast.groups[group], []
        least, columns = members.limits.oestrus_rise or 0, np.array(hours) - hours[0] + LOOK_BACK_H
        for measure in (EFFORT, WALKING):
            sources = [
                values[members.animals]
                for each in measure
                if (values := scene.shared(hourly, each, hours[0], hours[-1])) is not None
            ]
            if not sources:
                continue
            scores = reduce(
                lambda best, other: np.where(np.isnan(best), other, best), map(unusualness, sources)
            )
            for width_h in WINDOWS_H:
                if best := best_levels(scene, measure, group, hours, width_h):
                    (own, in_herd), source = best
                    # A herd that is too small to have a spread of its own leaves only the shares.
                    steadier = window_means(scores, columns, width_h, measure[0].min_hours)
                    rise, chance = change(steadier, 1)
                    if len(small := np.flatnonzero(np.isnan(rise).all(axis=0))):
                        rise[:, small], chance[:, small] = change(np.log(in_herd[:, small] + 0.05), 1)
                    size = in_herd[..., 0] - 1
                    wrong = (
                        (rise >= SKEW ** (12 / width_h) * chance)
                        & (size >= least)
                        & (own[..., 0] > 1 + least / 3)
                    )
                    found.append(
                        Finding(
                            wrong, rise > chance / 4, ~np.isnan(rise), size, width_h, width_h, measure, source
                        )
                    )
        return found
