"""One time step for all species. The kernel ignores time, so a slower collar would look like a faster animal."""

import numpy as np

from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.paths import StepRule, Tracks, cut_steps
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US, duration_text
from herdstream.offline.steps.herds import ROUND_INTERVALS_US
from herdstream.records.errors import InputError
from herdstream.records.site.sources import duration_s

# Shorter steps are mostly GPS error.
SHORTEST_DEFAULT_US = 5 * MINUTE_US
USUAL_STEPS_US = np.r_[ROUND_INTERVALS_US, 36 * HOUR_US, DAY_US * np.array([2, 3, 4, 5, 7, 14])]
# A step suits an animal if it covers this share of the time that the animal's best step does,
# and a species if it suits this share of its animals.
LEAST_COVER, LEAST_ANIMALS = 0.4, 0.8
MOST_LEAN = 0.055
MOST_DEFAULT_STEPS, MOST_STEPS = 50_000, 500_000


def _intervals_us(tracks: Tracks) -> Floats:
    """The usual one of each animal that has any."""
    gaps_us = [np.diff(each) for each in np.split(tracks.time_us, tracks.offsets[1:-1])]
    return np.array(
        [np.quantile(each[each > 0], 0.5, method="lower") for each in gaps_us if each.any()], float
    )


def _rule(every_us: int, fastest_us: float) -> StepRule:
    late_us = every_us // 10
    # With fixes to spare, taking the first within the tolerance would make every step short.
    early_us = min(late_us, max(int(fastest_us) // 2, every_us // 25))
    return StepRule(0.0, every_us, early_us, late_us, every_us + late_us)


def _rounded_us(interval_us: float) -> int:
    nearest_us = USUAL_STEPS_US[np.abs(np.log(USUAL_STEPS_US / interval_us)).argmin()]
    if abs(nearest_us / interval_us - 1) <= 0.05:
        return int(nearest_us)
    return max(round(float(f"{interval_us / SECOND_US:.2g}")), 1) * SECOND_US


def common_step(tracks: Tracks, species: Ints, every: str | None) -> tuple[StepRule, str]:
    """By default, the shortest that suits every species. `species` is by animal. A sentence gives the rates."""
    intervals_us = _intervals_us(tracks)
    if not len(intervals_us):
        raise InputError("no animal has more than one good fix, so there are no steps")
    fastest, slowest = (duration_text(_rounded_us(each)) for each in (intervals_us.min(), intervals_us.max()))
    if every is None:
        rule = _chosen(tracks, species, intervals_us)
    else:
        if not 1 <= (every_s := duration_s(str(every), "--every")) <= 366 * 86_400:
            raise InputError(f"--every must be from 1s to 366d, not {every}")
        rule = _rule(round(every_s * SECOND_US), intervals_us.min())
    rates = fastest if fastest == slowest else f"{fastest} to {slowest}"
    return rule, f"Fixes come about every {rates}."


def _steps_on_time(tracks: Tracks, rule: StepRule) -> Ints:
    """By animal. None count if they all lean to one side of the tolerance, as steps of 12 h do for 11 h."""
    steps, _ = cut_steps(tracks, rule)
    count = np.bincount(steps.animal, minlength=tracks.animals)
    excess_us = np.bincount(steps.animal, steps.end_us - steps.start_us - rule.every_us, tracks.animals)
    return np.where(np.abs(excess_us) <= MOST_LEAN * rule.every_us * count, count, 0)


def _chosen(tracks: Tracks, species: Ints, intervals_us: Floats) -> StepRule:
    own_us = {_rounded_us(each) for each in intervals_us}
    candidates_us = (
        own_us | {each_us * times for each_us in own_us for times in (2, 3)} | set(USUAL_STEPS_US.tolist())
    )
    rules = [
        _rule(int(each_us), intervals_us.min())
        for each_us in sorted(candidates_us)
        if each_us >= 0.9 * intervals_us.min()
    ]
    steps = np.array([_steps_on_time(tracks, rule) for rule in rules])
    every_us = np.array([rule.every_us for rule in rules])
    cover_us = steps * every_us[:, None]
    # One chance step across a long gap is not a schedule.
    best_us = (cover_us * (steps >= np.minimum(steps.max(axis=0), 3))).max(axis=0)
    moving = steps.any(axis=0)
    suits = (steps > 0) & (cover_us >= LEAST_COVER * best_us)
    shares = np.array(
        [suits[:, moving & (species == each)].mean(axis=1) for each in np.unique(species[moving])]
    )
    served = np.minimum(shares / LEAST_ANIMALS, 1).sum(axis=0) if len(shares) else np.zeros(len(rules))
    is_apt = (every_us >= SHORTEST_DEFAULT_US) & (steps.sum(axis=1) <= MOST_DEFAULT_STEPS)
    best = np.flatnonzero(served >= served.max() - 1e-9)
    return rules[int(best[is_apt[best].argmax()])]
