"""Distances in metres from fixes to paddocks and zones, and the base of the rules about them."""

import json
from abc import abstractmethod
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from herdstream.models.geodesy import centre_of, metres_from
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.units import HOUR_US, MINUTE_US
from herdstream.records.site.alerts import Limits
from herdstream.streams.alerts.dwell import lasted, verdicts
from herdstream.streams.alerts.feeds import RECENT, Feed
from herdstream.streams.alerts.rule import Rule, Verdicts
from herdstream.streams.alerts.scene import Scene
from herdstream.streams.alerts.slots import is_milking
from herdstream.streams.alerts.story import Story, distance

# Straight edges in degrees are curves in metres, so long ones are cut into pieces of about a kilometre.
_EDGE_DEGREES = 0.01


class Place:
    """One geometry, or several as one, in metres around its own middle."""

    def __init__(self, geometries: tuple[str, ...]) -> None:
        import shapely

        shapes = shapely.segmentize(shapely.from_geojson(geometries), _EDGE_DEGREES)
        self._origin = centre_of(shapely.get_coordinates(shapes), planar=False)[None]
        self._reach_degrees = np.abs(shapely.get_coordinates(shapes)[:, 1] - self._origin[0, 1]).max()
        shapes = shapely.make_valid(shapely.transform(shapes, self.in_metres))
        self._shape = shapely.union_all(shapes)
        if len(geometries) > 1 and self._shape.area:
            # Neighbours that were drawn a little apart have no fence between them.
            self._shape = self._shape.buffer(2, join_style="mitre").buffer(-2, join_style="mitre")
        self._edge = self._shape.boundary if "Polygon" in self._shape.geom_type else self._shape
        shapely.prepare(self._shape)
        self.half_width_m: float = 2 * self._shape.area / (self._shape.length or 1)

    def in_metres(self, lon_lat: Floats) -> Floats:
        return metres_from(
            self._origin, np.ascontiguousarray(lon_lat, float), False, np.zeros(len(lon_lat), np.int64)
        )

    def contains(self, lon_lat: Floats) -> Bools:
        import shapely

        found: Bools = np.abs(lon_lat[:, 1] - self._origin[0, 1]) <= self._reach_degrees
        if found.any():
            found[found] = shapely.intersects_xy(self._shape, *self.in_metres(lon_lat[found]).T)
        return found

    def outside_m(self, lon_lat: Floats, *, depth: bool = False, reach_m: float = np.inf) -> Floats:
        """How far outside. Inside it is 0, or with `depth` negative. Beyond the reach it may be understated."""
        import shapely

        xy_m = self.in_metres(lon_lat)
        bounds_m = np.reshape(self._shape.bounds, (2, 2))
        found_m: Floats = np.hypot(*(xy_m - np.clip(xy_m, *bounds_m)).T)
        near = np.flatnonzero(found_m <= reach_m)
        inside = shapely.intersects_xy(self._shape, *xy_m[near].T)
        if not depth:
            near, inside = near[~inside], inside[~inside]
        found_m[near] = np.where(inside, -1, 1) * shapely.distance(self._edge, shapely.points(xy_m[near]))
        return found_m


_place = lru_cache(4096)(Place)


def place(scene: Scene, *names: str) -> Place:
    known: dict[tuple[str, ...], Any] = scene.cast.places
    if names not in known:
        roster = scene.roster
        known[names] = _place(
            tuple(json.dumps(roster.zones.get(name) or roster.paddocks[name]) for name in names)
        )
    found: Place = known[names]
    return found


class DistanceRule(Rule):
    """Trouble is being past some limit, for the dwell and at more than one fix."""

    judges, urgent = (RECENT,), True
    # Whether the first fix can be enough, from a collar so slow that the animal may be gone by its next.
    hasty: ClassVar[bool] = False

    @abstractmethod
    def measure(self, scene: Scene, limits: Limits, rows: Ints) -> tuple[Floats, Floats, list[str], Ints]:
        """For each row: its distance, how far that is past the limit, and from which of some names."""

    @abstractmethod
    def words(self, name: str, how_far: str, what: str) -> tuple[str, str]:
        """The message, and the plot's title."""

    def judge(self, scene: Scene, feed: Feed, rows: Ints) -> Verdicts | None:
        recent, cast = scene[RECENT], scene.cast
        looks = scene.with_earlier(
            RECENT, rows, 3 + int(cast.limit("fence_dwell_min").max()), 3 * 24 * HOUR_US
        )
        animal, time_us = recent.subject(looks), recent.time_us(looks)
        past_m = np.full(len(looks), np.nan)
        for _, group, own in self.groups_among(scene, animal):
            past_m[own] = self.measure(scene, group.limits, looks[own])[1]
        if not (past_m > 0).any() and self.name not in scene.open_rules:
            return None
        margin_m = cast.limit("fence_margin_m")[animal]
        dwell_us = cast.limit("fence_dwell_min")[animal] * MINUTE_US
        interval_us = recent.intervals_us(looks)
        fixes = np.where(
            interval_us < 20 * MINUTE_US, 3, np.where(self.hasty & (interval_us > 50 * MINUTE_US), 1, 2)
        )
        # GPS is poor under the shed's roof.
        bad = past_m > 0
        bad[bad] = past_m[bad] > margin_m[bad] * is_milking(scene, time_us[bad])
        wrong = lasted(animal, time_us, bad, dwell_us * (fixes > 1), fixes)
        fine = lasted(animal, time_us, past_m <= -margin_m, dwell_us, np.maximum(fixes, 2))

        def tell(at: int, _: int) -> Story:
            first = min(int(recent.after(animal[at], time_us[at] - HOUR_US)), looks[at] - 5)
            shown = np.arange(max(first, recent.first_rows(looks[[at]])[0]), looks[at] + 1)
            limits = cast.groups[cast.group_of[animal[at]]].limits
            distance_m, beyond_m, names, which = self.measure(scene, limits, shown)
            message, title = self.words(scene.names[animal[at]], distance(distance_m[-1]), names[which[-1]])
            limit_m = distance_m[-1] + (-1 if self.problem == "fence" else 1) * beyond_m[-1]
            return Story(message, title, "m", {"Distance": (recent.time_us(shown), distance_m)}, limit_m)

        return verdicts(animal, time_us, np.isin(looks, rows), bad, wrong, fine, tell)


def positions(scene: Scene, rows: Ints, feed: Feed = RECENT) -> Floats:
    """Lon and lat. A herd on a plane has none, and so is nowhere."""
    return np.full((len(rows), 2), np.nan) if scene.history.planar else scene[feed].values[rows].astype(float)
