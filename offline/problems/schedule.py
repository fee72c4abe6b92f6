"""Which animal has which problem, when, and how badly."""

import math

import numpy as np

from herdstream.offline.problems.catalogue import OESTRUS_MEAN_HOURS, OESTRUS_SD_HOURS, PROBLEMS
from herdstream.offline.problems.trial import DAY_S, Placed
from herdstream.offline.problems.world import Case, World, within_hours
from herdstream.offline.simulator.scenario import HOUR_S
from herdstream.records.errors import InputError

_OF_RUMINANTS = ("less_grazing", "less_rumination", "oestrus")
# Left between problems that would hide each other, and at the end for the last data to arrive.
_GAP_S = {"dairy": 6 * HOUR_S, "reserve": 18 * HOUR_S}
_TRIES = 2000


def draw_cases(world: World) -> list[Case]:
    """The placed problems, and then the drawn ones. No animal has more than one."""
    trial, rng = world.trial, world.trial.generator("problems")
    cases: list[Case] = []
    # Those with the least choice of animals and of times go first.
    rank = {"site": 0, "herd": 1, "pair": 2, "animal": 4}
    names = sorted(trial.drawn_problems, key=lambda name: rank[PROBLEMS[name].of] - (name in _OF_RUMINANTS))
    for placed in sorted(trial.placed, key=lambda each: each.animal_id is None):
        cases.append(_case(world, placed.problem, cases, rng, placed))
    for name in names:
        for _ in range(trial.cases if PROBLEMS[name].of == "animal" else 1):
            cases.append(_case(world, name, cases, rng))
    for case in cases:
        if case.problem == "dead":
            case.duration_s = math.inf
    return cases


def _case(
    world: World, name: str, others: list[Case], rng: np.random.Generator, placed: Placed | None = None
) -> Case:
    problem = PROBLEMS[name]
    least, most = problem.hours[world.trial.setting]
    hours = rng.uniform(least, most)
    if name == "oestrus":
        hours = min(max(rng.normal(OESTRUS_MEAN_HOURS, OESTRUS_SD_HOURS), least), most)
    if placed and placed.hours:
        hours = placed.hours
    sizes = {size: rng.uniform(*bounds) for size, bounds in problem.sizes.items()}
    case = Case(name, 0, hours * HOUR_S, sizes)
    if problem.of == "animal":
        case.animal = _animal(world, name, others, rng, placed.animal_id if placed else None)
    elif problem.of == "pair" and world.pair:
        case.animal = world.pair[0]
    elif problem.of == "herd":
        herds = sorted({animal.group for animal in world.animals if animal.gregarious})
        case.group = world.grazers if name == "low_pasture" else int(rng.choice(herds))
    case.since_s = world.trial.seconds(placed.at) if placed else _free_time_s(world, case, others, rng)
    return case


def _animal(world: World, name: str, others: list[Case], rng: np.random.Generator, wanted: str | None) -> int:
    taken = {case.animal for case in others} | set(world.pair or ())
    free = [
        number
        for number, animal in enumerate(world.animals)
        if number not in taken
        and wanted in (None, animal.animal_id)
        and (animal.ruminant or name not in _OF_RUMINANTS)
        and (animal.gregarious or name != "separated")
    ]
    if free:
        return int(rng.choice(free))
    if wanted:
        raise InputError(
            f"{wanted!r} cannot be given the problem {name}: name an animal that it suits and that has no other,"
            f" such as {world.animals[_animal(world, name, others, rng, None)].animal_id}"
        )
    raise InputError(
        f"no animal is left for the problem {name}: ask for more animals, or fewer problems or cases"
    )


def _free_time_s(world: World, case: Case, others: list[Case], rng: np.random.Generator) -> float:
    trial, gap_s = world.trial, _GAP_S[world.trial.setting]
    first_s, last_s = trial.start_s + trial.baseline_days * DAY_S, trial.end_s - case.duration_s - gap_s
    hours = world.animal_hours if case.group is None else world.herd_hours
    rivals = [other for other in others if _hide_each_other(case, other)]
    for since_s in rng.uniform(first_s, last_s, _TRIES).round() if first_s < last_s else ():
        if (case.problem == "outage" or within_hours(since_s, hours)) and not any(
            since_s < other.over_s + gap_s and other.since_s < since_s + case.duration_s + gap_s
            for other in rivals
        ):
            return float(since_s)
    raise InputError(
        f"{trial.days:g} days, of which {trial.baseline_days:g} are the baseline, leave no room for the problem"
        f" {case.problem}: ask for more days, a shorter baseline or fewer problems"
    )


def _hide_each_other(case: Case, other: Case) -> bool:
    names = (case.problem, other.problem)
    same_herd = case.group is not None and case.group == other.group
    return "low_pasture" not in names and ("outage" in names or same_herd)
