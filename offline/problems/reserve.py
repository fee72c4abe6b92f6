"""A reserve with five species: herds that drink daily, cats that sleep and stay at kills, and lone rhinos."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from herdstream.offline.problems.catalogue import Range
from herdstream.offline.problems.trial import DAY_S, Trial
from herdstream.offline.problems.walking import MARCH, REJOIN, Ground, Order
from herdstream.offline.problems.world import Animal, Case, Map, World, restated, shape, within_hours
from herdstream.offline.simulator.farm import numbered
from herdstream.offline.simulator.scenario import HOUR_S
from herdstream.records.observations import SIMULATED_PREFIX

_FENCE = Ground(-18_000, -12_000, 18_000, 12_000)
# Healthy animals go right up to the fence in the north and south, but keep clear of the village and the road.
_RANGE = Ground(-15_500, -12_000, 15_500, 12_000)
_VILLAGE = Ground(15_800, -1000, 17_800, 1000)
_ROAD_X = -16_500


@dataclass(frozen=True)
class _Species:
    name: str
    fix_hours: int
    active_hours: tuple[Range, ...]
    # Of the group while it feeds or, for a hunter, while it patrols.
    speed_m_s: Range
    spread_m: float
    range_m: float
    drinks_at_hour: float | None = None
    kills_a_day: float = 0
    kill_hours: Range = (0, 0)


_NIGHT = ((0, 6.5), (18, 24))
_ELEPHANT = _Species("elephant", 1, ((0, 1.5), (4.5, 12), (13.5, 24)), (0.04, 0.2), 60, 5000, 14)
_BUFFALO = _Species("buffalo", 1, ((0, 2), (5, 10), (15.5, 20), (23, 24)), (0.04, 0.16), 70, 4000, 9)
_LION = _Species("lion", 2, _NIGHT, (0.2, 0.6), 20, 6000, None, 0.3, (8, 36))
_LEOPARD = _Species("leopard", 4, _NIGHT, (0.1, 0.4), 10, 3000, None, 0.18, (24, 72))
_RHINO = _Species("black rhino", 3, ((0, 9), (16, 24)), (0.02, 0.12), 20, 1200)


class Reserve(World):
    # On the prime meridian, so that UTC is the reserve's solar time.
    projection = "+proj=tmerc +lon_0=0 +lat_0=11 +ellps=WGS84"
    mean_air_c = 26
    measurement_interval_s = 7 * DAY_S
    fix_loss = (0.03, 0.15)
    upload_hours = (4, 6, 8, 12)

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        rng = trial.generator("map")
        grid = [(x, y) for x in range(-12_500, 12_501, 5000) for y in range(-9000, 9001, 4500)]
        self._waterholes = np.array(grid) + rng.uniform(-1500, 1500, (len(grid), 2))
        self.map = Map(
            boundary=shape(_FENCE),
            forbidden={"village": shape(_VILLAGE)},
            features={"road": shapely.LineString([(_ROAD_X, _FENCE.south), (_ROAD_X, _FENCE.north)])},
            near_feature_m=500,
            waterholes=dict(
                zip(numbered("waterhole", len(grid)), shapely.points(self._waterholes), strict=True)
            ),
        )
        self._range = self.add_ground(_RANGE)
        self._groups: list[tuple[_Species, int]] = []
        part = trial.animal_count * 3 // 20
        lions = trial.animal_count // 10
        for herd, species, count in (
            ("elephants-1", _ELEPHANT, part),
            ("elephants-2", _ELEPHANT, part),
            ("lions", _LION, lions),
            ("buffalo", _BUFFALO, trial.animal_count - 4 * part - lions),
        ):
            self._groups.append((species, self._range))
            self._add_animals(herd, numbered(f"{SIMULATED_PREFIX}{herd}", count))
        self.grazers = len(self._groups) - 1
        for name in numbered(f"{SIMULATED_PREFIX}leopard", part):
            self._groups.append((_LEOPARD, self._range))
            self._add_animals("leopards", [name])
        self.pair = (len(self.animals), len(self.animals) + 1)
        columns = max(5, math.ceil(math.sqrt(part)))
        pitch_m = 22_000 / columns
        for number, name in enumerate(numbered(f"{SIMULATED_PREFIX}rhino", part)):
            south, west = np.array(divmod(number, columns)) * pitch_m - 11_000
            territory = Ground(west, south, west + 0.85 * pitch_m, south + 0.85 * pitch_m)
            self._groups.append((_RHINO, self.add_ground(territory)))
            self._add_animals("rhinos", [name])

    def _add_animals(self, herd: str, names: Sequence[str]) -> None:
        species, group = self._groups[-1][0], len(self._groups) - 1
        interval_s = self.trial.fix_interval_s or species.fix_hours * HOUR_S
        habits = (species is _BUFFALO, species in (_BUFFALO, _ELEPHANT))
        self.animals += [
            Animal(name, SIMULATED_PREFIX + herd, species.name, group, interval_s, *habits) for name in names
        ]

    def pasture(self, time_s: float) -> tuple[None, float]:
        return None, 2300 + 400 * math.sin(time_s / (10 * DAY_S) + self.trial.seed)

    def plan(self, cases: Sequence[Case]) -> None:
        for group in range(len(self._groups)):
            journeys = [
                case for case in cases if case.group == group and case.problem in ("stampede", "travel")
            ]
            self.orders.append(list(self._life(group, sorted(journeys, key=lambda case: case.since_s))))

    def _life(self, group: int, journeys: list[Case]) -> Iterator[Order]:
        (species, ground), rng = self._groups[group], self.trial.generator("plan", group)
        low, high = np.array(self.grounds[ground][:2]) + 20, np.array(self.grounds[ground][2:4]) - 20
        home = low + (high - low) * rng.uniform(0.1, 0.9, 2)
        here, heading, now_s, drunk_day = home, rng.uniform(0, 2 * math.pi), 0.0, -1
        while now_s < self.days * DAY_S:
            day, hour = int(now_s // DAY_S), now_s % DAY_S / HOUR_S
            order = Order(
                now_s, here[0], here[1], ground, spread_m=species.spread_m, restless=0.005, grazing=0.02
            )
            duration_s, speed_m_s, journey = rng.uniform(2400, 6000), 0.0, None
            homeward = math.atan2(*(home - here)[::-1])
            pull = min(math.dist(here, home) / species.range_m, 1.5) ** 2
            heading += 0.6 * pull * math.sin(homeward - heading) + rng.normal(0, 0.8)

            if journeys and now_s >= journeys[0].since_s:
                journey = journeys.pop(0)
                duration_s, speed_m_s = journey.duration_s, journey.sizes["speed_m_s"]
                # Towards the furthest corner, and slowly enough to stay short of it.
                corner = np.where(here > 0, low, high) * 0.9
                heading = math.atan2(*(corner - here)[::-1])
                speed_m_s = journey.sizes["speed_m_s"] = min(speed_m_s, math.dist(corner, here) / duration_s)
                order = order._replace(kind=MARCH)
            elif species.drinks_at_hour and drunk_day < day and hour >= species.drinks_at_hour:
                drunk_day = day
                water = self._waterholes[np.argmin(np.linalg.norm(self._waterholes - here, axis=1))]
                heading, speed_m_s = math.atan2(*(water - here)[::-1]), rng.uniform(0.4, 0.7)
                duration_s = max(math.dist(water, here) / speed_m_s, 1)
                order = order._replace(kind=MARCH)
            elif within_hours(now_s + rng.normal(0, 1800), species.active_hours):
                pace = rng.uniform(*species.speed_m_s) * (1 - 0.3 * self.rain[day])
                if not species.kills_a_day:
                    speed_m_s = pace
                    order = order._replace(restless=0.02, grazing=0.88, grazing_m_s=0.05 + 1.3 * pace)
                elif rng.random() < species.kills_a_day * duration_s / (12.5 * HOUR_S):
                    duration_s = rng.uniform(*species.kill_hours) * HOUR_S
                    order = order._replace(spread_m=15, restless=0.03, grazing=0.12, grazing_m_s=0.01)
                elif rng.random() < 0.45:
                    speed_m_s, order = pace, order._replace(kind=MARCH)

            if journeys:
                duration_s = min(duration_s, max(journeys[0].since_s - now_s, 1))
            step = speed_m_s * duration_s * np.array([math.cos(heading), math.sin(heading)])
            there = np.clip(here + step, low, high)
            east_m_s, north_m_s = (there - here) / duration_s
            yield order._replace(
                east_m_s=east_m_s,
                north_m_s=north_m_s,
                walking_m_s=max(0.8, 1.4 * speed_m_s),
                ruminating=0.6 * (species is _BUFFALO),
            )
            here, now_s = there, now_s + duration_s
            if journey:
                home = here

    def trip(self, case: Case, group: int, rng: np.random.Generator) -> list[Order]:
        here = self.order_at(group, case.since_s)
        match case.problem:
            case "near_animal":
                return self.visit_partner(case, group)
            case "outside":
                x, y = here.x, math.copysign(_FENCE.north + rng.uniform(500, 3000), here.y)
            case "forbidden":
                x, y = rng.uniform(_VILLAGE.west + 400, _VILLAGE.east - 400), rng.uniform(-600, 600)
            case "near_feature":
                x, y = _ROAD_X + rng.uniform(-150, 150), float(np.clip(here.y, -11_000, 11_000))
            case _:
                return [*self._apart(case, group, rng), Order(case.over_s, kind=REJOIN)]
        return self.visit(case, group, x, y, self.add_ground(Ground(x - 300, y - 300, x + 300, y + 300)), 80)

    def _apart(self, case: Case, group: int, rng: np.random.Generator) -> Iterator[Order]:
        """The group's own route: shrunk for a lame animal, and for others moved some kilometres inwards."""
        orders = self.orders_between(group, case.since_s, case.over_s - 1)
        first, scale = restated(orders[0], case.since_s), case.sizes.get("pace", 1)
        shift_m = 0 if case.problem == "slow" else rng.uniform(2000, 5000)
        inwards = math.atan2(-first.y, -first.x)
        for order in orders:
            yield order._replace(
                x=first.x + scale * (order.x - first.x) + shift_m * math.cos(inwards),
                y=first.y + scale * (order.y - first.y) + shift_m * math.sin(inwards),
                east_m_s=scale * order.east_m_s,
                north_m_s=scale * order.north_m_s,
            )
