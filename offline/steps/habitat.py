"""Opening the habitat files that a fit names."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from herdstream.offline.steps.herds import Range
from herdstream.offline.steps.settings import StepSettings
from herdstream.records.errors import InputError
from herdstream.records.habitat.features import file_and_layer
from herdstream.records.habitat.grids import Grid, Raster
from herdstream.records.habitat.layers import Layers
from herdstream.records.habitat.lines import REACH_M, read_lines
from herdstream.records.habitat.plane import check_comparable
from herdstream.records.habitat.vegetation import Vegetation

# 1 GB as bits: 160 km² at 20 cm.
MOST_VEGETATION_CELLS = 4_000_000_000


@dataclass
class OpenHabitat:
    layers: Layers
    files: list[Path]
    notes: list[str]
    # Rasters that were made from a point cloud.
    made: dict[str, Grid] = field(default_factory=dict)


def open_habitat(settings: StepSettings, study: Range, margin_m: float) -> OpenHabitat:
    """`margin_m` is how far beyond the fixes anything will be measured."""
    plane, outline = study.plane, study.outline(margin_m)
    files: list[Path] = []
    notes: list[str] = []
    made: dict[str, Grid] = {}

    def checked(raster: Raster, name: str) -> Raster:
        check_comparable(name, raster.placement.crs, plane.crs)
        if not raster.placement.window_around(raster.placement.locate(outline, plane.crs)).cells:
            hint = " They have only x and y, so give their system with --crs." * (plane.crs is None)
            raise InputError(f"{name} does not cover the fixes.{hint}")
        if plane.crs is None and raster.placement.crs is not None:
            notes.append(f"The fixes' x and y were taken to be in the coordinates of {Path(name).name}.")
        return raster

    def opened(source: Path, *, dated: bool = False) -> Raster:
        from herdstream.records.habitat.rasters import open_raster

        raster = open_raster(source)
        if len(raster.dates_us) > 1 and not dated:
            raise InputError(f"{source} is a dated stack, which only --raster takes")
        files.extend(raster.paths)
        return checked(raster, str(raster.paths[0]))

    rasters = {name: opened(source, dated=True) for name, source in settings.rasters.items()}
    cover = opened(settings.vegetation) if settings.vegetation else None
    elevation = opened(settings.elevation) if settings.elevation else None
    lines = {}
    for kind, source in (("road", settings.roads), ("path", settings.paths)):
        if source is not None:
            lines[kind] = read_lines(source, plane, REACH_M[kind])
            files.append(file_and_layer(source)[0])
    if settings.point_cloud:
        from herdstream.records.habitat.point_clouds import read_point_cloud

        survey = read_point_cloud(settings.point_cloud)
        made = {"vegetation": survey.vegetation, "elevation": survey.elevation}
        cover = cover or checked(survey.vegetation, str(settings.point_cloud))
        elevation = elevation or survey.elevation
        files.append(settings.point_cloud)
        notes.append(survey.note)
    vegetation = None
    if cover is not None:
        window = cover.placement.window_around(cover.placement.locate(outline, plane.crs))
        if window.cells > MOST_VEGETATION_CELLS:
            raise InputError(
                f"the fixes span {window.cells:,} cells of vegetation, over the limit of "
                f"{MOST_VEGETATION_CELLS:,}. Use a coarser raster, or give it as a plain --raster."
            )
        vegetation = Vegetation.read(cover, window, plane, study.centre)
        if np.array_equal(vegetation.cover.covered, vegetation.cover.known):
            raise InputError(
                f"{settings.vegetation or settings.point_cloud} has no open ground near the fixes. Vegetation is 0 "
                "where open (and 0 must not be its no-data value), and above 0 where covered. "
                "Give a continuous index as a plain --raster."
            )
    return OpenHabitat(Layers(plane, rasters, elevation, vegetation, lines), files, notes, made)
