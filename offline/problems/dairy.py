"""A dairy farm: paddocks on both sides of a lane, a fresh one each morning, and two milkings a day."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from herdstream.offline.problems.trial import DAY_S, Trial
from herdstream.offline.problems.walking import MARCH, OPEN, REJOIN, Ground, Order
from herdstream.offline.problems.world import Animal, Case, Map, World, shape
from herdstream.offline.simulator.farm import numbered
from herdstream.offline.simulator.gps import FARM_PROJECTION
from herdstream.offline.simulator.scenario import HOUR_S
from herdstream.records.observations import SIMULATED_PREFIX

_AREA_PER_COW_M2 = 120
_LEAST_SIDE_M = 100
_HALF_LANE_M = 3
_COLUMNS = 5  # Of paddocks, on each side of the shed.
_FRESH_KG_HA, _GRAZED_KG_HA = 2950, 1850
_MOVE_HOUR = 6

# The herd's day: when each spell begins, and the chance of grazing in it. None is a milking.
_DAY = (
    (0.3, 0.6), (1.0, 0.02), (5.0, None), (7.6, 0.9), (9.6, 0.1), (11.8, 0.8), (13.3, 0.1),
    (15.0, None), (17.6, 0.92), (19.0, 0.9), (20.9, 0.03),
)  # fmt: skip


class Dairy(World):
    projection = FARM_PROJECTION
    mean_air_c = 14
    measurement_interval_s = DAY_S
    fix_loss = (0.01, 0.08)
    milking = ("05:30", "15:30")
    animal_hours = ((0, 4.5), (9, 14.5), (19, 24))
    herd_hours = ((9, 10.3), (19, 24))
    grazers = 0

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self._side_m = side_m = max(math.sqrt(trial.animal_count * _AREA_PER_COW_M2), _LEAST_SIDE_M)
        columns = [column for column in range(-_COLUMNS, _COLUMNS + 1) if column]
        ring = [(column, 1) for column in columns] + [(column, -1) for column in reversed(columns)]
        self._paddocks = [self._add_plot(column, side, side_m) for column, side in ring]
        self._names = dict(
            zip(self._paddocks, numbered(f"{SIMULATED_PREFIX}paddock", len(ring)), strict=True)
        )
        self._yard = self._add_plot(0, 1, max(20, side_m / 5))
        self._pond = self._add_plot(0, -1, side_m - 20)
        self._silage = self._add_plot(_COLUMNS + 1.75, -1, 50)
        self._pens = [self._add_plot(column, 1, 60) for column in (-_COLUMNS - 1, _COLUMNS + 0.8)]

        west, east = -(_COLUMNS + 1.5) * side_m, (_COLUMNS + 2) * side_m
        self.map = Map(
            boundary=shapely.box(west, -side_m - _HALF_LANE_M, east, side_m + _HALF_LANE_M),
            forbidden={"effluent pond": shape(self.grounds[self._pond])},
            features={"silage stack": shape(self.grounds[self._silage]).centroid},
            near_feature_m=50,
            paddocks={name: shape(self.grounds[ground]) for ground, name in self._names.items()},
            lanes={
                "lane": shapely.box(west, -_HALF_LANE_M, east, _HALF_LANE_M),
                "yard": shape(self.grounds[self._yard]),
            },
            roof=self.grounds[self._yard],
        )
        rng = trial.generator("pasture")
        self._first_paddock = int(rng.integers(len(ring)))
        self._growth = rng.uniform(0.92, 1.08, len(ring))

        interval_s = trial.fix_interval_s or 600
        for name in numbered(f"{SIMULATED_PREFIX}cow", trial.animal_count):
            self.animals.append(Animal(name, f"{SIMULATED_PREFIX}dairy", "cattle", 0, interval_s, True, True))
        if "near_animal" in (*trial.drawn_problems, *(each.problem for each in trial.placed)):
            self.pair = (trial.animal_count, trial.animal_count + 1)
            for group, name in enumerate(numbered(f"{SIMULATED_PREFIX}bull", 2), 1):
                self.animals.append(Animal(name, f"{SIMULATED_PREFIX}bulls", "cattle", group, interval_s))
            for number, pen in enumerate(self._pens, 1):
                self.map.paddocks[f"{SIMULATED_PREFIX}bull-pen-{number}"] = shape(self.grounds[pen])

    def _add_plot(self, column: float, side: int, width_m: float) -> int:
        x = column * self._side_m
        south, north = sorted((side * _HALF_LANE_M, side * (_HALF_LANE_M + width_m)))
        return self.add_ground(Ground(x - width_m / 2, south, x + width_m / 2, north, x))

    def _rotation(self, time_s: float) -> tuple[int, float]:
        """The herd's place in the ring of paddocks, and the share of its stay that has passed."""
        moves, share = divmod((time_s - _MOVE_HOUR * HOUR_S) / DAY_S, 1)
        return (self._first_paddock + int(moves)) % len(self._paddocks), share

    def pasture(self, time_s: float) -> tuple[str, float]:
        place, share = self._rotation(time_s)
        biomass_kg_ha = self._growth[place] * (_FRESH_KG_HA + share * (_GRAZED_KG_HA - _FRESH_KG_HA))
        return self._names[self._paddocks[place]], float(biomass_kg_ha)

    def _spot(self, ground: int, rng: np.random.Generator, margin: float = 0.15) -> tuple[float, float, int]:
        west, south, east, north, _ = self.grounds[ground]
        across, up = rng.uniform(margin, 1 - margin, 2)
        return west + across * (east - west), south + up * (north - south), ground

    def plan(self, cases: Sequence[Case]) -> None:
        rng = self.trial.generator("plan")
        shortages = [case for case in cases if case.problem == "low_pasture"]
        night = Order(0, *self._spot(self._paddocks[self._rotation(0)[0]], rng), spread_m=self._side_m / 6)
        self.orders = [
            [night, *(order for day in range(self.days) for order in self._day(day, shortages, rng))]
        ]
        for pen in self._pens if self.pair else ():
            spells = [
                (day * DAY_S + hour * HOUR_S, grazing) for day in range(self.days) for hour, grazing in _DAY
            ]
            self.orders.append(
                [Order(start_s, *self._spot(pen, rng), grazing=grazing or 0.5) for start_s, grazing in spells]
            )
        for case in cases:
            if case.problem in ("stampede", "travel"):
                orders = list((self._stampede if case.problem == "stampede" else self._break_out)(case, rng))
                calm_s = orders.pop().start_s
                before = [order for order in self.orders[0] if order.start_s < case.since_s]
                self.orders[0] = before + orders + self.orders_between(0, calm_s, math.inf)

    def _day(self, day: int, shortages: Sequence[Case], rng: np.random.Generator) -> Iterator[Order]:
        rain, appetite = self.rain[day], rng.lognormal(0, 0.04)
        for hour, grazing in _DAY:
            start_s = day * DAY_S + (hour + rng.uniform(-0.3, 0.3) * (1 if grazing else 0.5)) * HOUR_S
            if grazing is None:
                yield Order(
                    start_s, *self._spot(self._yard, rng, 0.5), spread_m=self._side_m / 20,
                    restless=0.1, grazing=0, ruminating=0.35, stagger_s=min(120 + 2 * len(self.animals), 600),
                )  # fmt: skip
                # Each cow walks back alone when she has been milked.
                paddock = self._paddocks[self._rotation(start_s + 2 * HOUR_S)[0]]
                walk_s = abs(self.grounds[paddock].gate_x) / 0.8
                yield Order(
                    start_s + walk_s + 1200, *self._spot(paddock, rng), spread_m=self._side_m / 4,
                    grazing=0.9 * (1 - 0.3 * rain), stagger_s=min(900 + 18 * len(self.animals), 6300),
                )  # fmt: skip
                continue
            if hour < 1 and rng.random() < 0.4:  # On some nights nobody gets up to graze.
                continue
            place, eaten = self._rotation(start_s)
            hunger = 1.3 if any(case.since_s <= start_s < case.over_s for case in shortages) else eaten
            sheltering = grazing < 0.5 and rain > 0
            yield Order(
                start_s,
                *self._spot(self._paddocks[place], rng, 0.05 if sheltering else 0.15),
                spread_m=self._side_m / (12 if sheltering else 4),
                restless=0.02 if grazing > 0.05 else 0.003,
                grazing=grazing * appetite * (1 - 0.35 * rain),
                ruminating=0.6 * (1 - 0.15 * rain),
                grazing_m_s=0.07 * (1 + 0.4 * hunger) * (1 - 0.3 * rain),
            )

    def _stampede(self, case: Case, rng: np.random.Generator) -> Iterator[Order]:
        """The herd is chased from corner to corner of its paddock, and stays uneasy for half an hour."""
        here = self.order_at(0, case.since_s)
        west, south, east, north, _ = self.grounds[here.ground]
        corners = [(west, south), (east, south), (east, north), (west, north)]
        speed_m_s, first = case.sizes["speed_m_s"], int(rng.integers(4))
        run = here._replace(kind=MARCH, spread_m=self._side_m / 12, walking_m_s=speed_m_s)
        for leg, start_s in enumerate(np.arange(case.since_s, case.over_s, (east - west) / speed_m_s)):
            x, y = corners[(first + leg) % 4]
            yield (run := run._replace(start_s=start_s, x=x, y=y))
        yield Order(
            case.over_s, run.x, run.y, here.ground, spread_m=self._side_m / 6, restless=0.5, grazing=0.1
        )
        yield Order(case.over_s + rng.uniform(1200, 2400))

    def _break_out(self, case: Case, rng: np.random.Generator) -> Iterator[Order]:
        """The herd walks off through the back fence, and is driven home the same way."""
        here, speed_m_s = self.order_at(0, case.since_s), case.sizes["speed_m_s"]
        heading = math.copysign(math.pi / 2, here.y) + rng.uniform(-0.6, 0.6)
        east_m_s, north_m_s, half_s = (
            speed_m_s * math.cos(heading),
            speed_m_s * math.sin(heading),
            case.duration_s / 2,
        )
        out = Order(case.since_s, here.x, here.y, OPEN, MARCH, east_m_s, north_m_s, 30, walking_m_s=1.3)
        yield out
        x, y = here.x + east_m_s * half_s, here.y + north_m_s * half_s
        yield out._replace(start_s=case.since_s + half_s, x=x, y=y, east_m_s=-east_m_s, north_m_s=-north_m_s)
        yield Order(case.over_s)

    def trip(self, case: Case, group: int, rng: np.random.Generator) -> list[Order]:
        here = self.order_at(group, case.since_s)
        match case.problem:
            case "near_animal":
                return self.visit_partner(case, group)
            case "outside":
                y = math.copysign(_HALF_LANE_M + self._side_m + rng.uniform(50, 300), here.y)
                field = self.add_ground(Ground(here.x - 60, y - 25, here.x + 60, y + 25))
                return self.visit(case, group, here.x, y, field, 15)
            case "forbidden" | "near_feature":
                ground = self._pond if case.problem == "forbidden" else self._silage
                return self.visit(case, group, *self._spot(ground, rng, 0.35), 10)
            case "separated" | "split":
                used = [self._paddocks[self._rotation(each_s)[0]] for each_s in (case.since_s, case.over_s)]
                gates_x = np.array([self.grounds[paddock].gate_x for paddock in self._paddocks])
                apart = np.min([np.abs(gates_x - self.grounds[each].gate_x) for each in used], axis=0)
                apart = np.round(apart / self._side_m)
                paddock = int(rng.choice(np.array(self._paddocks)[(apart >= 3) & (apart <= 5)]))
                return self.visit(case, group, *self._spot(paddock, rng), self._side_m / 5)
        # A lame cow stays with her herd.
        return [Order(case.since_s, kind=REJOIN)]
