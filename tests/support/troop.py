"""A simulated troop that follows known weights on the nine features. It shares no code with the fit."""

import json
import math
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
import pyproj
import rasterio

CRS, ORIGIN = "EPSG:32637", np.array([270_000.0, 38_000.0])
FIRST_DAY = pd.Timestamp("2012-08-01", tz="Africa/Nairobi")
PERSISTENCE = 1.0
WEIGHTS = {
    "environment_density": -1.5,
    "social_density": 2.5,
    "sleep_site:morning": -0.5,
    "sleep_site:midday": 0.1,
    "sleep_site:evening": 0.5,
    "road": 0.4,
    "road:road_start": 0.6,
    "recently_used": 0.5,
    "ever_used": 0.4,
    "path": 0.4,
    "path:path_start": 0.3,
    "visible_neighbours": 1.0,
    "slope": -0.8,
}


@dataclass
class World:
    """A square with bushes, hills, a grid of roads and diagonal paths. Row 0 of `cover` is its southern edge."""

    size_m: float = 600.0
    cell_m: float = 0.5
    road_spacing_m: float = 70.0
    path_spacing_m: float = 25.0

    def __post_init__(self):
        rng, cells = np.random.default_rng(0), round(self.size_m / self.cell_m)
        self.cover = np.zeros((cells, cells), np.uint8)
        discs = [
            np.hypot(*np.ogrid[-r : r + 1, -r : r + 1]) <= r
            for r in (round(m / self.cell_m) for m in (1, 2, 3))
        ]
        for row, column in rng.integers(0, cells - len(discs[-1]), (int(self.size_m**2 / 120), 2)):
            disc = discs[(row + column) % 3]
            self.cover[row : row + len(disc), column : column + len(disc)] |= disc

    def write(self, folder):
        """The habitat files, as the arguments of `fit_steps`."""
        x, y = np.ogrid[0.5 : self.size_m, 0.5 : self.size_m][::-1]
        files = {name: folder / f"{name}.tif" for name in ("vegetation", "elevation")}
        for name, values, cell_m in (
            ("vegetation", self.cover, self.cell_m),
            ("elevation", _height_m.py_func(x, y).astype("f4"), 1),
        ):
            place = rasterio.Affine(cell_m, 0, ORIGIN[0], 0, -cell_m, ORIGIN[1] + self.size_m)
            with rasterio.open(
                files[name],
                "w",
                "GTiff",
                *values.shape,
                1,
                CRS,
                place,
                values.dtype,
                tiled=True,
                compress="deflate",
                zlevel=1,
            ) as out:
                out.write(values[::-1], 1)
        along = np.arange(0, self.size_m + 1, 20.0)
        across = np.arange(0, self.size_m, self.road_spacing_m)
        lines = {
            "roads": [np.c_[along, 0 * along + at][:, ::order] for at in across for order in (1, -1)],
            "paths": [
                np.c_[along, at - along][(at - along > -40) & (at - along < self.size_m + 40)]
                for at in np.arange(0, 2 * self.size_m, self.path_spacing_m)
            ],
        }
        for name, each in lines.items():
            files[name] = folder / f"{name}.geojson"
            shape = {"type": "MultiLineString", "coordinates": [lon_lat(line).tolist() for line in each]}
            files[name].write_text(json.dumps({"type": "Feature", "properties": {}, "geometry": shape}))
        return files


def lon_lat(xy):
    return np.column_stack(pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform(*(xy + ORIGIN).T))


def simulate(world, weights=WEIGHTS, *, animals=8, days=3, ticks=100, seed=0):
    """Three outings a day, from a huddle, with a fix every 5 s. The first begins at the sleep site."""
    rng = np.random.default_rng(seed)
    starts_s = (np.arange(days)[:, None] * 24 + [7, 13, 16]).ravel() * 3600
    huddles = world.size_m * rng.uniform(0.4, 0.6, (len(starts_s), 1, 2)) + rng.normal(
        0, 4, (len(starts_s), animals, 2)
    )
    seconds = (starts_s[:, None] + 5 * np.arange(ticks)).ravel()
    return table(seconds, walk(world, weights, seconds, huddles, moving=0.5, seed=seed))


def walk(world, weights, seconds, huddles, *, moving, seed, directions=60, step_m=5.1, goals=None):
    """[tick, animal, xy]. An animal moves at a tick with probability `moving`, and is drawn to any `goals`."""
    terms = np.array([weights.get(name, 0.0) for name in WEIGHTS])
    lines_m = (world.road_spacing_m, world.path_spacing_m)
    goals = np.empty((0, 2)) if goals is None else goals
    return _walk(
        world.cover, world.cell_m, *lines_m, terms, seconds, huddles, moving, directions, step_m, goals, seed
    )


def table(seconds, positions, names=None):
    ticks, animals, _ = positions.shape
    lon, lat = lon_lat(positions.transpose(1, 0, 2).reshape(-1, 2)).T
    names = pd.Categorical(names or [f"baboon{animal:02}" for animal in range(animals)]).repeat(ticks)
    time = FIRST_DAY + pd.to_timedelta(np.tile(seconds, animals), unit="s")
    return pd.DataFrame({"animal_id": names, "time": time, "lon": lon, "lat": lat})


@numba.njit(cache=True)
def _height_m(x, y):
    return 2 * np.sin(x / 13) + 2 * np.cos(y / 17)


@numba.njit(cache=True)
def _near(at, spacing, reach):
    return abs((at + spacing / 2) % spacing - spacing / 2) <= reach


@numba.njit(cache=True)
def _density(cover, cell_m, x, y):
    hits = cells = 0
    for row in range(int((y - 2.5) / cell_m), int((y + 2.5) / cell_m) + 1):
        for column in range(int((x - 2.5) / cell_m), int((x + 2.5) / cell_m) + 1):
            if ((column + 0.5) * cell_m - x) ** 2 + ((row + 0.5) * cell_m - y) ** 2 <= 2.5**2:
                cells += 1
                hits += cover[row % len(cover), column % len(cover)]
    return hits / cells


@numba.njit(cache=True)
def _sees(cover, cell_m, x, y, to_x, to_y):
    parts = int(4 * math.hypot(to_x - x, to_y - y) / cell_m) + 1
    edge, dx, dy = len(cover) - 1, (to_x - x) / cell_m / parts, (to_y - y) / cell_m / parts
    for part in range(parts + 1):
        row, column = int(y / cell_m + part * dy), int(x / cell_m + part * dx)
        if 0 <= row <= edge and 0 <= column <= edge and cover[row, column]:
            return False
    return True


@numba.njit(cache=True)
def _walk(cover, cell_m, road_m, path_m, w, seconds, huddles, moving, directions, step_m, goals, seed):
    np.random.seed(seed)
    animals = huddles.shape[1]
    track = np.empty((len(seconds), animals, 2))
    # Every place that anyone has stood at: x, y, the animal, and the time of its last fix there.
    stays, count = np.empty((int(1.2 * moving * track.size / 2) + huddles.size + 100, 4)), 0
    stay_of, heading, close = np.zeros(animals, np.int64), np.zeros(animals), np.empty(len(stays), np.int64)
    came = np.zeros(animals, np.int64)
    outing, home_x, home_y = -1, 0.0, 0.0
    for tick in range(len(seconds)):
        now, hour = seconds[tick], seconds[tick] % 86_400 / 3600
        fresh = tick == 0 or now - seconds[tick - 1] > 60
        outing += fresh
        if fresh and hour < 9:
            home_x, home_y = huddles[outing, :, 0].mean(), huddles[outing, :, 1].mean()
        known = count
        for me in range(animals):
            moved = fresh or np.random.random() < moving
            x, y = (
                (huddles[outing, me, 0], huddles[outing, me, 1])
                if fresh
                else (track[tick - 1, me, 0], track[tick - 1, me, 1])
            )
            if fresh:
                heading[me] = 2 * math.pi * np.random.random()
            elif moved:
                nearby = 0
                for stay in range(0 if w[8] else max(known - 40 * animals, 0), known):
                    if (
                        stays[stay, 2] != me
                        and abs(stays[stay, 0] - x) < step_m + 2
                        and abs(stays[stay, 1] - y) < step_m + 2
                    ):
                        close[nearby] = stay
                        nearby += 1
                on_road = _near(x, road_m, 3.0) or _near(y, road_m, 3.0)
                on_path = _near(x + y, path_m, 2**0.5)
                best, best_x, best_y, offset = -np.inf, x, y, np.random.random()
                for option in range(directions):
                    bearing, length_m = (
                        2 * math.pi * (option + offset) / directions,
                        step_m + 0.4 * np.random.random(),
                    )
                    to_x, to_y = x + length_m * math.cos(bearing), y + length_m * math.sin(bearing)
                    pull = PERSISTENCE * math.cos(bearing - heading[me]) + w[0] * _density(
                        cover, cell_m, to_x, to_y
                    )
                    pull += w[2 + (hour >= 12) + (hour >= 15)] * math.cos(
                        bearing - math.atan2(home_y - y, home_x - x)
                    )
                    pull += (w[5] + w[6] * on_road) * (_near(to_x, road_m, 3.0) or _near(to_y, road_m, 3.0))
                    pull += (w[9] + w[10] * on_path) * _near(to_x + to_y, path_m, 2**0.5)
                    pull += w[12] * (_height_m(to_x, to_y) - _height_m(x, y))
                    if len(goals):
                        pull -= math.hypot(goals[tick, 0] - to_x, goals[tick, 1] - to_y) ** 2 / 500
                    for other in range(animals):
                        came[other] = 0
                        if other != me:
                            at_x, at_y = track[tick - 1, other, 0], track[tick - 1, other, 1]
                            pull += (
                                w[1] * ((at_x - to_x) ** 2 + (at_y - to_y) ** 2 <= 4.25**2) / (animals - 1)
                            )
                            if w[11]:
                                pull += w[11] * _sees(cover, cell_m, to_x, to_y, at_x, at_y) / (animals - 1)
                    ever = False
                    for index in range(nearby):
                        stay = close[index]
                        if (stays[stay, 0] - to_x) ** 2 + (stays[stay, 1] - to_y) ** 2 <= 1:
                            ever = True
                            came[int(stays[stay, 2])] |= stays[stay, 3] >= now - 270
                    pull += w[7] * came.sum() + w[8] * ever - math.log(-math.log(np.random.random()))
                    if pull > best:
                        best, best_x, best_y = pull, to_x, to_y
                heading[me], x, y = math.atan2(best_y - y, best_x - x), best_x, best_y
            track[tick, me, 0], track[tick, me, 1] = x, y
            if moved:
                stay_of[me], count = count, count + 1
            stay = stay_of[me]
            stays[stay, 0], stays[stay, 1], stays[stay, 2], stays[stay, 3] = x, y, me, now
    return track
