"""All of a study's habitat, and the bounded copy of it that travels with a model."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np
import shapely

from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.cover import Cover
from herdstream.records.habitat.grids import Grid, Placement, Raster
from herdstream.records.habitat.lines import Lines
from herdstream.records.habitat.plane import Plane
from herdstream.records.habitat.vegetation import Vegetation
from herdstream.records.storage.registry import Arrays

# What a model carries: 64 MB of rasters, 64 MB of vegetation (10 km² at 20 cm) and 8 MB of each kind of line.
CARRIED_CELLS = 16_000_000
CARRIED_VEGETATION_CELLS = 256_000_000
CARRIED_SEGMENTS = 200_000
CARRIED_DATES = 64


class _Contents(msgspec.Struct):
    crs: str | None
    covariates: list[str]
    # The covariates, then the elevation if there is one.
    grids: list[tuple[Placement, tuple[int, ...]]]
    vegetation: tuple[Placement, tuple[float, float]] | None
    reach_m: dict[str, float]


@dataclass(frozen=True)
class Layers:
    plane: Plane
    rasters: dict[str, Raster] = field(default_factory=dict)
    elevation: Raster | None = None
    vegetation: Vegetation | None = None
    lines: dict[str, Lines] = field(default_factory=dict)

    @property
    def covariates(self) -> Collection[str]:
        return self.rasters.keys()

    def covariate(self, name: str, points: Floats, time_us: Ints) -> Floats:
        return self.rasters[name].sample(points, self.plane.crs, time_us)

    def elevation_m(self, points: Floats) -> Floats:
        assert self.elevation is not None
        return self.elevation.sample(points, self.plane.crs, smooth=True)

    def on_line(self, kind: str, points: Floats) -> Floats:
        return self.lines[kind].hold(points).astype(np.float64)

    def vegetation_density(self, points: Floats, radius_m: float) -> Floats:
        assert self.vegetation is not None
        return self.vegetation.cover.density(self.vegetation.locate(points, self.plane), radius_m)

    def visible(self, points: Floats, others: Floats) -> Floats:
        assert self.vegetation is not None
        cells, cover = self.vegetation.locate(points, self.plane), self.vegetation.cover
        shares = cover.visible(cells, self.vegetation.locate(others, self.plane))
        return np.where(np.isnan(cover.density(cells, 0.0)), np.nan, shares)

    def carried(self, outline: Floats, centre: Floats) -> "Layers":
        """A copy in memory of what lies within the outline's points, or of as much about the centre as fits."""
        cells_each = CARRIED_CELLS // max(len(self.rasters) + (self.elevation is not None), 1)

        def cut(raster: Raster) -> Grid:
            placement, dates = raster.placement, range(len(raster.dates_us))[-CARRIED_DATES:]
            window = placement.window_around(placement.locate(outline, self.plane.crs))
            window = window.shrunk(cells_each // len(dates), placement.locate(centre, self.plane.crs))
            values = np.stack([raster.read(window, layer) for layer in dates])
            return Grid(replace(placement, window=window), values, raster.dates_us[-CARRIED_DATES:])

        return Layers(
            self.plane,
            {name: cut(raster) for name, raster in self.rasters.items()},
            self.elevation and cut(self.elevation),
            self.vegetation and self.vegetation.shrunk(CARRIED_VEGETATION_CELLS, centre, self.plane),
            {kind: lines.nearest(centre, CARRIED_SEGMENTS) for kind, lines in self.lines.items()},
        )

    def to_arrays(self) -> Arrays:
        """Of layers that are in memory."""
        grids = [each for each in (*self.rasters.values(), self.elevation) if isinstance(each, Grid)]
        contents = _Contents(
            self.plane.crs,
            list(self.rasters),
            [(grid.placement, grid.dates_us) for grid in grids],
            (self.vegetation.placement, self.vegetation.cover.cell_m) if self.vegetation else None,
            {kind: lines.reach_m for kind, lines in self.lines.items()},
        )
        arrays = {"habitat": as_json(contents)} | {
            f"grid_{index}": grid.values for index, grid in enumerate(grids)
        }
        for kind, lines in self.lines.items():
            arrays[kind] = np.frombuffer(shapely.geometrycollections(lines.parts).wkb, np.uint8)
        if self.vegetation:
            arrays |= {"covered": self.vegetation.cover.covered, "known": self.vegetation.cover.known}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        contents = msgspec.json.decode(arrays["habitat"].tobytes(), type=_Contents)
        grids: list[Raster] = [
            Grid(placement, arrays[f"grid_{index}"], dates_us)
            for index, (placement, dates_us) in enumerate(contents.grids)
        ]
        vegetation = None
        if contents.vegetation:
            placement, cell_m = contents.vegetation
            if arrays["covered"].shape != arrays["known"].shape:
                raise ValueError("the vegetation's arrays differ in shape")
            vegetation = Vegetation(placement, Cover(arrays["covered"], arrays["known"], cell_m))
        return cls(
            Plane(contents.crs),
            dict(zip(contents.covariates, grids, strict=False)),
            grids[-1] if len(grids) > len(contents.covariates) else None,
            vegetation,
            {
                kind: Lines(shapely.get_parts(shapely.from_wkb(arrays[kind].tobytes())), reach_m)
                for kind, reach_m in contents.reach_m.items()
            },
        )


def as_json(value: Any) -> np.ndarray[Any, np.dtype[np.uint8]]:
    return np.frombuffer(msgspec.json.encode(value), np.uint8)
