"""What the dairy farm and the reserve have in common."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import shapely

from herdstream.offline.problems.catalogue import Range
from herdstream.offline.problems.trial import DAY_S, Trial
from herdstream.offline.problems.walking import REJOIN, Ground, Order
from herdstream.offline.simulator.scenario import HOUR_S


@dataclass(frozen=True)
class Animal:
    animal_id: str
    herd_id: str
    species: str
    # Those who move together. A solitary animal is a group of its own.
    group: int
    fix_interval_s: int
    # Its collar counts the minutes of grazing and rumination.
    ruminant: bool = False
    # It keeps with a herd that is large enough to be left, or to split.
    gregarious: bool = False


@dataclass
class Case:
    """One injected problem. Its cause lasts from `since_s` for `duration_s`."""

    problem: str
    since_s: float
    duration_s: float
    sizes: dict[str, float]
    animal: int | None = None
    group: int | None = None

    @property
    def over_s(self) -> float:
        return self.since_s + self.duration_s


@dataclass
class Map:
    """Shapes in metres, by name."""

    boundary: shapely.Polygon
    forbidden: dict[str, shapely.Polygon]
    features: dict[str, shapely.Geometry]
    near_feature_m: float
    paddocks: dict[str, shapely.Polygon] = field(default_factory=dict)
    lanes: dict[str, shapely.Polygon] = field(default_factory=dict)
    waterholes: dict[str, shapely.Point] = field(default_factory=dict)
    roof: Ground | None = None


class World(ABC):
    projection: ClassVar[str]
    mean_air_c: ClassVar[float]
    measurement_interval_s: ClassVar[int]
    fix_loss: ClassVar[Range]
    # A collar sends what it has stored after one of these intervals. With none, it sends at once.
    upload_hours: ClassVar[tuple[int, ...]] = ()
    milking: ClassVar[tuple[str, ...]] = ()
    # The hours of the day in which a drawn problem may begin: one of an animal's, and one of a herd's.
    animal_hours: ClassVar[tuple[Range, ...]] = ((0, 24),)
    herd_hours: ClassVar[tuple[Range, ...]] = ((0, 24),)

    map: Map
    # The group whose pasture is measured.
    grazers: int

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.days = trial.end_s // DAY_S + 2
        self.animals: list[Animal] = []
        self.grounds = [Ground(-math.inf, -math.inf, math.inf, math.inf)]
        # Two animals that should be kept apart.
        self.pair: tuple[int, int] | None = None
        self.orders: list[list[Order]] = []
        # By day: 0 if it is dry, and up to 1 for the worst weather.
        weather = trial.generator("weather").random((self.days, 2))
        self.rain = np.where(weather[:, 0] < 0.18, 0.4 + 0.6 * weather[:, 1], 0)

    @abstractmethod
    def plan(self, cases: Sequence[Case]) -> None:
        """Fill `orders` for each group, stampedes and travel included."""

    @abstractmethod
    def trip(self, case: Case, group: int, rng: np.random.Generator) -> list[Order]:
        """The orders of those who leave the group in this case, ending with the one to rejoin it."""

    @abstractmethod
    def pasture(self, time_s: float) -> tuple[str | None, float]:
        """The paddock that the grazers are in, and its biomass in kg/ha when nothing is wrong."""

    def add_ground(self, ground: Ground) -> int:
        self.grounds.append(ground)
        return len(self.grounds) - 1

    def members(self, group: int) -> list[int]:
        return [number for number, animal in enumerate(self.animals) if animal.group == group]

    def orders_between(self, group: int, since_s: float, until_s: float) -> list[Order]:
        """The group's orders in this span. The first is the one in force, restated for its start."""
        orders = self.orders[group]
        first, last = (
            bisect_right(orders, each, key=lambda order: order.start_s) for each in (since_s, until_s)
        )
        return [restated(orders[max(first - 1, 0)], since_s), *orders[first:last]]

    def order_at(self, group: int, time_s: float) -> Order:
        return self.orders_between(group, time_s, time_s)[0]

    def visit(self, case: Case, group: int, x: float, y: float, ground: int, spread_m: float) -> list[Order]:
        """Walk to a place, and feed and rest there for the case's duration."""
        here = self.order_at(group, case.since_s)
        leave_s = case.over_s + (abs(x - here.x) + abs(y - here.y)) / 0.7
        stay = Order(case.since_s, x, y, ground, spread_m=spread_m, restless=0.05, grazing=0.45)
        return [stay, Order(leave_s, kind=REJOIN)]

    def visit_partner(self, case: Case, group: int) -> list[Order]:
        assert self.pair
        partner = self.animals[self.pair[1]].group
        there = self.order_at(partner, case.since_s)
        rejoin = self.visit(case, group, there.x, there.y, there.ground, 0)[-1]
        return [*self.orders_between(partner, case.since_s, rejoin.start_s - 1), rejoin]


def restated(order: Order, start_s: float) -> Order:
    elapsed_s = start_s - order.start_s
    x, y = order.x + order.east_m_s * elapsed_s, order.y + order.north_m_s * elapsed_s
    return order._replace(start_s=start_s, x=x, y=y, stagger_s=0)


def shape(ground: Ground) -> shapely.Polygon:
    return shapely.box(*ground[:4])


def within_hours(time_s: float, windows: Sequence[Range]) -> bool:
    return any(first <= time_s % DAY_S / HOUR_S < last for first, last in windows)
