"""One animal's true path and activity, as it follows its group's orders or its own.

Animals meet only through those orders and each has its own random numbers, so one can be simulated alone.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, kernel
from herdstream.offline.simulator.behaviour import GRAZING, RESTING, RUMINATING, WALKING, Activities

STEP_S = 30
ROAM, MARCH, LIE, REJOIN = range(4)
# The first ground has no fence.
OPEN = 0
_LANE = -1
_RESTLESS_M_S = 0.4

Records = NDArray[Any]


class Ground(NamedTuple):
    """A fenced rectangle, in metres. Between two that have gates, animals take the lane along y = 0."""

    west: float
    south: float
    east: float
    north: float
    gate_x: float = math.nan


class Order(NamedTuple):
    """What to do until the next order, around a focus that starts at x, y and moves steadily."""

    start_s: float
    x: float = 0
    y: float = 0
    ground: int = OPEN
    kind: int = ROAM
    east_m_s: float = 0
    north_m_s: float = 0
    spread_m: float = 10
    # The chances at each decision, taken in this order. What is left is resting.
    restless: float = 0.02
    grazing: float = 0.05
    ruminating: float = 0.57
    grazing_m_s: float = 0.08
    walking_m_s: float = 0.8
    # The last animal obeys this much later than the first.
    stagger_s: float = 0


class Effect(NamedTuple):
    """Factors on an animal's habits for a time, and an added chance of walking about."""

    start_s: float
    end_s: float
    pace: float = 1
    grazing: float = 1
    rumination: float = 1
    restless: float = 0


def records(kind: type[Order | Ground | Effect], rows: Sequence[tuple[float, ...]]) -> Records:
    fields = [(name, np.int64 if name in ("ground", "kind") else np.float64) for name in kind._fields]
    return np.array([tuple(row) for row in rows], fields)


_STATE = np.dtype(
    [(name, np.float64) for name in ("x", "y", "offset_x", "offset_y", "heading", "speed", "decide_s")]
    + [(name, np.float64) for name in ("rank", "turn", "lane_y")]
    + [(name, np.int64) for name in ("step", "ground", "activity", "order", "own_order", "catching_up")]
)


class Walker:
    def __init__(
        self,
        rng: np.random.Generator,
        grounds: Records,
        orders: Records,
        own_orders: Sequence[Order],
        effects: Sequence[Effect],
    ) -> None:
        # Lifelong differences between individuals are one more effect.
        pace, grazing, rumination = rng.lognormal(0, (0.15, 0.06, 0.08))
        habits = Effect(-math.inf, math.inf, pace, grazing, rumination)
        own = records(Order, [Order(-math.inf, kind=REJOIN), *sorted(own_orders)])
        self._plan = (rng, grounds, orders, own, records(Effect, [habits, *effects]))
        self._state = state = np.zeros(1, _STATE)
        first = orders[0]
        state["offset_x"], state["offset_y"] = offset = rng.standard_normal(2)
        west, south, east, north, _ = grounds[first["ground"]]
        state["x"] = np.clip(first["x"] + first["spread_m"] * offset[0], west + 1, east - 1)
        state["y"] = np.clip(first["y"] + first["spread_m"] * offset[1], south + 1, north - 1)
        state["ground"], state["lane_y"] = first["ground"], rng.uniform(-2, 2)
        state["rank"] = state["turn"] = rng.random()

    def advance(self, steps: int) -> tuple[Floats, Activities]:
        """The position at the start of each step and at the end of the last, and the activity in each."""
        path, activities = np.empty((steps + 1, 2)), np.empty(steps, np.int8)
        _advance(*self._plan, self._state, path, activities)
        return path, activities


@kernel()
def _advance(
    rng: np.random.Generator,
    grounds: Records,
    orders: Records,
    own: Records,
    effects: Records,
    state: Records,
    path: Floats,
    activities: Activities,
) -> None:
    me = state[0]
    path[0, 0], path[0, 1] = me.x, me.y
    for step in range(len(activities)):
        now_s = me.step * STEP_S
        while me.order + 1 < len(orders):
            if now_s < orders[me.order + 1].start_s + me.turn * orders[me.order + 1].stagger_s:
                break
            me.order += 1
            me.turn = min(max(me.rank + 0.12 * rng.standard_normal(), 0.0), 1.0)
            me.decide_s = min(me.decide_s, now_s + 300 * rng.random())
        while me.own_order + 1 < len(own) and now_s >= own[me.own_order + 1].start_s:
            me.own_order += 1
            me.decide_s = now_s
        order = orders[me.order] if own[me.own_order].kind == REJOIN else own[me.own_order]
        ground = grounds[order.ground]

        pace, grazing, rumination, restless = 1.0, order.grazing, order.ruminating, order.restless
        for effect in effects:
            if effect.start_s <= now_s < effect.end_s:
                pace *= effect.pace
                grazing *= effect.grazing
                rumination *= effect.rumination
                restless += effect.restless
        elapsed_s = now_s + STEP_S - order.start_s
        goal_x = order.x + order.east_m_s * elapsed_s + order.spread_m * me.offset_x
        goal_y = order.y + order.north_m_s * elapsed_s + order.spread_m * me.offset_y
        goal_x = min(max(goal_x, ground.west + 1), ground.east - 1)
        goal_y = min(max(goal_y, ground.south + 1), ground.north - 1)
        # A lame animal that is driven, or must keep up, slows less than it does when left alone.
        stride_m = order.walking_m_s * STEP_S * math.sqrt(pace)

        if order.kind == LIE:
            me.activity = RESTING
        elif me.ground != order.ground:
            _change_ground(me, grounds, order.ground, goal_x, goal_y, stride_m * (0.7 + 0.6 * rng.random()))
            me.activity, me.catching_up = WALKING, 1
        elif order.kind == MARCH:
            me.offset_x += 0.05 * rng.standard_normal() - 0.00125 * me.offset_x
            me.offset_y += 0.05 * rng.standard_normal() - 0.00125 * me.offset_y
            _approach(me, goal_x, goal_y, stride_m * (0.7 + 0.6 * rng.random()))
            me.activity, me.decide_s = WALKING, now_s
        else:
            if now_s >= me.decide_s and not me.catching_up:
                if math.hypot(goal_x - me.x, goal_y - me.y) > 2.5 * order.spread_m + 10:
                    me.activity, me.catching_up = WALKING, 1
                else:
                    _decide(rng, me, now_s, restless, grazing, rumination, order.grazing_m_s * pace)
            if me.catching_up:
                _approach(me, goal_x, goal_y, stride_m * (0.7 + 0.6 * rng.random()))
                if math.hypot(goal_x - me.x, goal_y - me.y) < order.spread_m:
                    me.catching_up, me.decide_s = 0, now_s
            elif me.speed > 0:
                _wander(rng, me, goal_x, goal_y, order.spread_m)
            # An animal that meets the fence goes on along it.
            me.x = min(max(me.x, ground.west + 0.5), ground.east - 0.5)
            me.y = min(max(me.y, ground.south + 0.5), ground.north - 0.5)
        me.step += 1
        path[step + 1, 0], path[step + 1, 1], activities[step] = me.x, me.y, me.activity


@kernel()
def _decide(
    rng: np.random.Generator,
    me: Any,
    now_s: int,
    restless: float,
    grazing: float,
    rumination: float,
    grazing_m_s: float,
) -> None:
    me.offset_x = 0.95 * me.offset_x + 0.31 * rng.standard_normal()
    me.offset_y = 0.95 * me.offset_y + 0.31 * rng.standard_normal()
    me.decide_s = now_s + 480 + 480 * rng.random()
    if rng.random() < restless:
        me.activity, me.speed, me.heading = WALKING, _RESTLESS_M_S, 2 * math.pi * rng.random()
        me.decide_s = now_s + 60 + 240 * rng.random()
    elif rng.random() < grazing:
        me.activity, me.speed = GRAZING, grazing_m_s * math.exp(0.35 * rng.standard_normal())
    else:
        me.activity, me.speed = RUMINATING if rng.random() < rumination else RESTING, 0.0
        if rng.random() < 0.06:  # It gets up, and lies down again nearby.
            me.x += 4 * rng.standard_normal()
            me.y += 4 * rng.standard_normal()


@kernel()
def _wander(rng: np.random.Generator, me: Any, goal_x: float, goal_y: float, spread_m: float) -> None:
    """Keep a heading for some minutes, and turn to the goal the more, the further away it is."""
    pull = min(0.12 * math.hypot(goal_x - me.x, goal_y - me.y) / spread_m, 0.6)
    off_course = math.atan2(goal_y - me.y, goal_x - me.x) - me.heading
    me.heading += pull * math.sin(off_course) + 0.45 * rng.standard_normal()
    step_m = me.speed * STEP_S * (0.4 + 1.2 * rng.random())
    me.x += step_m * math.cos(me.heading)
    me.y += step_m * math.sin(me.heading)


@kernel()
def _approach(me: Any, x: float, y: float, stride_m: float) -> bool:
    """Take a step towards a point. Returns whether it was reached."""
    distance_m = math.hypot(x - me.x, y - me.y)
    share = 1.0 if distance_m <= stride_m else stride_m / distance_m
    me.x += share * (x - me.x)
    me.y += share * (y - me.y)
    return share == 1


@kernel()
def _change_ground(me: Any, grounds: Records, wanted: int, x: float, y: float, stride_m: float) -> None:
    there = grounds[wanted]
    by_lane = not math.isnan(there.gate_x)
    if by_lane and me.ground == _LANE:
        if _approach(me, there.gate_x, me.lane_y, stride_m):
            me.ground = OPEN
    elif by_lane and not math.isnan(grounds[me.ground].gate_x):
        if _approach(me, grounds[me.ground].gate_x, me.lane_y, stride_m):
            me.ground = _LANE
    else:
        _approach(me, x, y, stride_m)
        inside = there.west <= me.x <= there.east and there.south <= me.y <= there.north
        me.ground = wanted if inside else OPEN
