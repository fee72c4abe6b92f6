"""Turns cases into what the animals do, and finds from their true paths when each problem held."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from herdstream.models.kernel import Bools
from herdstream.offline.problems.catalogue import LOW_BATTERY_PERCENT, NEAR_ANIMAL_M
from herdstream.offline.problems.collars import battery_falls_to_s
from herdstream.offline.problems.trial import DAY_S
from herdstream.offline.problems.walking import (
    LIE,
    REJOIN,
    STEP_S,
    Effect,
    Ground,
    Order,
    Walker,
    records,
)
from herdstream.offline.problems.world import Case, World
from herdstream.offline.simulator.behaviour import WALKING

TRUTH_COLUMNS = ("problem", "herd_id", "animal_id", "start", "end", "since", "until", "size", "partner_id")
_STILL = ("fallen", "dead", "dropped_collar")
_PLACES = ("outside", "forbidden", "near_feature", "near_animal")
_TRIPS = (*_PLACES, "separated", "split", "slow")
_UNEASY_S = 2400


class Injection:
    def __init__(self, world: World, cases: Sequence[Case]) -> None:
        self._world, self._cases = world, cases
        world.plan(cases)
        self._own_orders: dict[int, list[Order]] = defaultdict(list)
        self._effects: dict[int, list[Effect]] = defaultdict(list)
        # By the case's place in the list: who leaves the ordinary routine, and when they turn back.
        self._absences: dict[int, tuple[list[int], float]] = {}
        for number, case in sorted(enumerate(cases), key=lambda each: each[1].animal is None):
            self._inject(number, case, world.trial.generator("injection", number))
        self._grounds = records(Ground, world.grounds)
        self._orders = [records(Order, orders) for orders in world.orders]

    def walker(self, animal: int) -> Walker:
        """The animal at the simulation's origin."""
        rng, orders = (
            self._world.trial.generator("animal", animal),
            self._orders[self._world.animals[animal].group],
        )
        return Walker(rng, self._grounds, orders, self._own_orders[animal], self._effects[animal])

    def _inject(self, number: int, case: Case, rng: np.random.Generator) -> None:
        world = self._world
        if case.animal is not None:
            animals = [case.animal]
            if factors := {name: size for name, size in case.sizes.items() if name in Effect._fields}:
                self._effects[case.animal].append(Effect(case.since_s, case.over_s, **factors))
        elif case.problem == "split" and case.group is not None:
            members = world.members(case.group)
            free = [animal for animal in members if not self._is_away(animal, case)]
            animals = rng.permutation(free)[: math.ceil(case.sizes["share"] * len(free))].tolist()
        else:
            return
        if case.problem in _STILL:
            orders = [Order(case.since_s, kind=LIE), Order(case.over_s, kind=REJOIN)]
        elif case.problem in _TRIPS and animals:
            orders = world.trip(case, world.animals[animals[0]].group, rng)
        else:
            return
        for animal in animals:
            self._own_orders[animal] += orders
        self._absences[number] = animals, max(orders[-1].start_s, case.over_s)

    def _is_away(self, animal: int, case: Case) -> bool:
        starts_s = [order.start_s for order in self._own_orders[animal]]
        return bool(starts_s) and min(starts_s) < case.over_s + DAY_S / 4 and case.since_s <= max(starts_s)

    def truth(self) -> pd.DataFrame:
        """The problem holds from `start` to `end`. From `since` to `until` things are out of the ordinary."""
        world, trial, rows = self._world, self._world.trial, []
        for number, case in enumerate(self._cases):
            start_s, end_s, until_s = self._span_s(number, case)
            if start_s >= trial.end_s:
                continue
            member = case.animal if case.group is None else world.members(case.group)[0]
            herd_id = None if member is None else world.animals[member].herd_id
            animal_id = None if case.animal is None else world.animals[case.animal].animal_id
            times = [
                pd.Timestamp(trial.origin_s + round(min(each_s, trial.end_s)), unit="s", tz="UTC")
                for each_s in (start_s, end_s, case.since_s, until_s)
            ]
            size = " ".join(f"{name}={value:.2f}" for name, value in case.sizes.items())
            partner = world.animals[world.pair[1]] if world.pair and case.problem == "near_animal" else None
            rows.append((case.problem, herd_id, animal_id, *times, size, partner and partner.animal_id))
        truth = pd.DataFrame(rows, columns=TRUTH_COLUMNS)
        truth = truth.astype(dict.fromkeys(TRUTH_COLUMNS[3:7], "datetime64[us, UTC]"))
        return truth.sort_values("start", kind="stable", ignore_index=True)

    def _span_s(self, number: int, case: Case) -> tuple[float, float, float]:
        if case.problem == "battery_low":
            return battery_falls_to_s(case, LOW_BATTERY_PERCENT), case.over_s, case.over_s
        if number not in self._absences:
            return case.since_s, case.over_s, case.over_s + _UNEASY_S * (case.problem == "stampede")
        animals, turn_s = self._absences[number]
        steps = int(min(turn_s + 2 * DAY_S, self._world.trial.end_s)) // STEP_S + 1
        path, activities = self.walker(animals[0]).advance(steps)
        time_s = np.arange(steps) * STEP_S
        settled_s = time_s[(time_s > turn_s + 2 * STEP_S) & (activities != WALKING)]
        until_s = float(settled_s[0]) if len(settled_s) else math.inf
        if case.problem not in _PLACES:
            return case.since_s, turn_s, until_s
        during = np.flatnonzero((time_s >= case.since_s) & (time_s <= until_s))
        there_s = time_s[during][self._is_there(case.problem, path, during)]
        return (float(there_s[0]), float(there_s[-1]), until_s) if len(there_s) else (math.inf,) * 3

    def _is_there(self, problem: str, path: np.ndarray, steps: np.ndarray) -> Bools:
        shapes, points = self._world.map, shapely.points(path[steps])
        if problem == "near_animal" and self._world.pair:
            partner, _ = self.walker(self._world.pair[1]).advance(len(path) - 1)
            there = np.linalg.norm(path - partner, axis=1)[steps] < NEAR_ANIMAL_M
        elif problem == "outside":
            there = ~shapely.intersects(shapes.boundary, points)
        elif problem == "forbidden":
            there = shapely.intersects(shapely.union_all(list(shapes.forbidden.values())), points)
        else:
            there = shapely.dwithin(
                shapely.union_all(list(shapes.features.values())), points, shapes.near_feature_m
            )
        return np.asarray(there, bool)
