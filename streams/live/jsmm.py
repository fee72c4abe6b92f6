"""A joint species model in the stream: how surprising each move is, and where the animal is expected next."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import shapely
from pyproj import Geod

from herdstream.models.geodesy import metres_from
from herdstream.models.jsmm.forecast import Forecast
from herdstream.models.jsmm.landscapes import OUTSIDE, Landscape, landscape_from
from herdstream.models.jsmm.redistribution import Kernel
from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.paths import STATE_COLUMNS, StepRule, Tracks, cut_steps
from herdstream.models.stored_arrays import take
from herdstream.models.units import duration_text
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.habitat.layers import as_json
from herdstream.records.habitat.plane import Plane
from herdstream.records.sheets.species_names import NameIndex
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.live.following import Fixes, Scored

# What is known of a species: its own tracks, its traits and relatives, or nothing but the other species.
BASES = ("tracks", "traits", "community")
COLUMNS = ("surprise", "chance", "length_m", "radius_50_m", "radius_95_m", "area_50_ha", "area_95_ha")
SHARES = (0.5, 0.95)
HECTARE_M2 = 10_000
STEPS_AT_ONCE = 2000
MOST_ANIMALS_DRAWN, PIXELS_TO_A_RADIUS = 200, 24
CIRCLE_DEG = np.arange(360.0, 0, -7.5)


class Recipe(msgspec.Struct, frozen=True):
    rule: StepRule
    # Of the landscape. Open ground has lon and lat, and fixes in x and y have none.
    crs: str | None
    cell_size: float
    # The fitted species come first, and then the predicted ones.
    species: tuple[str, ...]
    bases: tuple[int, ...]


def place_steps(land: Landscape, plane: Plane, start: Floats, end: Floats) -> tuple[Floats, Floats, Ints]:
    """Where steps start and end, and the habitat reached, or OUTSIDE if either end is off the landscape."""
    if land.is_uniform:
        # Only the way from start to end counts, so species may live on different continents.
        origin = np.zeros(start.shape)
        return origin, *land.locate(metres_from(start, end, plane.crs is None))
    (origin, left), (place, reached) = (land.locate(plane.from_lon_lat(each)) for each in (start, end))
    return origin, place, np.where(left == OUTSIDE, OUTSIDE, reached)


@dataclass(frozen=True)
class JointFollower:
    recipe: Recipe
    kernel: Kernel
    # [species, draw, parameter], with a last row for any other species.
    theta: Floats

    @property
    def look_back_us(self) -> int:
        rule = self.recipe.rule
        return rule.round_us + rule.every_us + rule.late_us

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.recipe.species, "the model")

    def rows_of(self, species: list[str | None]) -> Ints:
        def row_of(name: str | None) -> int:
            try:
                row = self._index.find(name) if name else None
            except InputError:
                row = None
            return len(self.recipe.species) if row is None else row

        rows = {name: row_of(name) for name in set(species)}
        return np.array([rows[name] for name in species], np.int64)

    def _forecasts(self, rows: Ints, places: Floats) -> Iterator[tuple[Ints, Forecast]]:
        for row in np.unique(rows):
            own = np.flatnonzero(rows == row)
            for these in np.split(own, range(STEPS_AT_ONCE, len(own), STEPS_AT_ONCE)):
                yield these, Forecast.of(self.kernel, self.theta[row], places[these])

    def score(self, rows: Ints, start: Floats, end: Floats) -> dict[str, Floats]:
        """Steps between positions as fixes give them. NaN for one that starts or ends off the map."""
        origin, place, reached = place_steps(self.kernel.landscape, Plane(self.recipe.crs), start, end)
        known = np.flatnonzero(reached != OUTSIDE)
        width_m = self.kernel.landscape.cell_width
        cell_ha, length = width_m**2 / HECTARE_M2, np.hypot(*(place - origin).T)
        found = {name: np.full(len(rows), np.nan) for name in COLUMNS}
        found["length_m"] = length * width_m
        for part, forecast in self._forecasts(rows[known], origin[known]):
            these = known[part]
            log_chance = forecast.log_chance(length[these], reached[these])
            found["surprise"][these] = np.log(cell_ha) - log_chance
            found["chance"][these] = forecast.as_unlikely(log_chance)
        for part, forecast in self._forecasts(rows[known], place[known]):
            for share in SHARES:
                found[f"radius_{100 * share:.0f}_m"][known[part]] = forecast.radius(share) * width_m
                found[f"area_{100 * share:.0f}_ha"][known[part]] = forecast.smallest_area(share)[0] * cell_ha
        return found

    def follow(self, memory: Arrays, fixes: Fixes) -> Scored | None:
        if fixes.planar != (self.recipe.crs is None):
            return None
        state = np.full((len(fixes.animal_ids), STATE_COLUMNS), np.nan)
        state[: len(memory.get("state", ()))] = memory.get("state", np.nan)
        tracks = Tracks.of_rows(fixes.animal, fixes.time_us, fixes.positions, len(state))
        steps, _ = cut_steps(tracks, self.recipe.rule, state)
        memory["state"] = state
        if not len(steps):
            return None
        rows = self.rows_of(fixes.species)[steps.animal]
        found = self.score(rows, steps.start, steps.end)
        if not (scored := np.isfinite(found["surprise"])).any():
            return None
        basis = np.array([*self.recipe.bases, BASES.index("community")], np.int32)[rows[scored]]
        columns = {name: values[scored] for name, values in found.items()} | {
            "basis": arrays.texts(basis, BASES)
        }
        return Scored(steps.animal[scored], steps.end_us[scored], columns)

    def layer(self, fixes: Fixes, rows: pa.Table) -> dict[str, Any]:
        """The areas in which each animal is expected one step after its newest fix."""
        features: list[dict[str, Any]] = []
        if not fixes.planar and self.recipe.crs and len(fixes.animal):
            newest = np.flatnonzero(np.diff(fixes.animal, append=-1))
            places, habitat = self.kernel.landscape.locate(
                Plane(self.recipe.crs).from_lon_lat(fixes.positions[newest])
            )
            age_us = fixes.time_us.max() - fixes.time_us[newest]
            shown = np.flatnonzero((habitat != OUTSIDE) & (age_us <= 2 * self.recipe.rule.every_us))
            shown = shown[np.argsort(age_us[shown], kind="stable")[:MOST_ANIMALS_DRAWN]]
            animals, places = fixes.animal[newest[shown]], places[shown]
            for these, forecast in self._forecasts(self.rows_of(fixes.species)[animals], places):
                for share in SHARES:
                    for each, reach in zip(these, forecast.reach(share), strict=True):
                        features += self._area(fixes.animal_ids[animals[each]], places[each], reach, share)
        # The wider areas go beneath.
        features.sort(key=lambda feature: feature["properties"]["value"])
        return {"type": "FeatureCollection", "features": features}

    def _outline(self, place: Floats, reach: Floats) -> Any:
        """A shape in lon and lat."""
        land = self.kernel.landscape
        if land.is_uniform:
            lon, lat = place
            lons, lats, radii_m = (np.full(len(CIRCLE_DEG), each) for each in (lon, lat, reach[0]))
            ring = np.column_stack(Geod(ellps="WGS84").fwd(lons, lats, CIRCLE_DEG, radii_m)[:2])
            ring[:, 0] = lon + (ring[:, 0] - lon + 180) % 360 - 180
            return shapely.Polygon(ring.round(7))
        centre = land.centres(place)
        pixel = max(np.ceil(reach.max() / PIXELS_TO_A_RADIUS), 1)
        offsets = pixel * np.arange(-PIXELS_TO_A_RADIUS, PIXELS_TO_A_RADIUS + 1)
        east, north = np.meshgrid(offsets, offsets)
        _, habitat = land.locate(centre + land.cell_width * np.column_stack([east.ravel(), north.ravel()]))
        inside = np.hypot(east, north) <= np.r_[reach, -1][habitat].reshape(east.shape)
        # One box for each run of pixels along a row.
        row, edge = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
        pixels = shapely.union_all(shapely.box(edge[::2], row[::2], edge[1::2], row[::2] + 1)).simplify(0)
        plane, size_m = Plane(self.recipe.crs), pixel * land.cell_width
        return shapely.transform(
            pixels, lambda xy: plane.to_lon_lat(centre + (xy - PIXELS_TO_A_RADIUS - 0.5) * size_m).round(7)
        )

    def _area(self, animal_id: str, place: Floats, reach: Floats, share: float) -> list[dict[str, Any]]:
        if (area := self._outline(place, reach)).is_empty:
            return []
        later = duration_text(self.recipe.rule.every_us)
        properties = {
            "animal_id": animal_id,
            "label": f"{animal_id}: a {share:.0%} chance of being in this area {later} after its last fix",
            "value": 1.0 if share == SHARES[0] else 0.3,
        }
        return [
            {
                "type": "Feature",
                "geometry": msgspec.json.decode(shapely.to_geojson(area)),
                "properties": properties,
            }
        ]

    def to_arrays(self) -> Arrays:
        return {"recipe": as_json(self.recipe), "theta": self.theta, **self.kernel.landscape.to_arrays()}


def load(version: Version) -> JointFollower:
    recipe = msgspec.json.decode(version.arrays["recipe"].tobytes(), type=Recipe)
    theta = take(version.arrays, "theta", float, len(recipe.species) + 1, None, None)
    if len(recipe.bases) != len(recipe.species) or not (recipe.rule.every_us > 0 and recipe.cell_size > 0):
        raise ValueError("its species or its time step are not whole")
    return JointFollower(
        recipe, Kernel(landscape_from(version.arrays, theta.shape[2]), recipe.cell_size), theta
    )
