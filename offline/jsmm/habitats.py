"""The landscape of a fit, from a table of cells or a raster of habitat classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from herdstream.models.jsmm.landscapes import OUTSIDE, CellTable, HabitatMap, Landscape, OpenGround
from herdstream.models.jsmm.pyramid import NO_HABITAT
from herdstream.models.jsmm.redistribution import Kernel
from herdstream.models.kernel import Floats, Ints
from herdstream.offline.jobs.inputs import Source
from herdstream.records.errors import InputError
from herdstream.records.habitat.grids import Raster
from herdstream.records.habitat.plane import Plane, check_comparable, reproject
from herdstream.records.sheets.sheet import Sheet
from herdstream.records.sheets.side_tables import Table
from herdstream.records.sheets.species_names import name_key
from herdstream.records.wording import some

MOST_HABITATS = 20
# A larger table must be a square grid, so that far cells can be taken in blocks.
MOST_EXACT_CELLS, MOST_LOOSE_CELLS = 10_000, 100_000
# A map takes in this much about the fixes, for the stream's sake, and is made coarser only beyond the limit.
ROOMY_MAP_CELLS, MOST_MAP_CELLS = 1_000_000, 16_000_000
MARGIN_MEAN_STEPS = 8
LEAST_BASELINE_SHARE = 0.05
CELL_COLUMNS = {
    "cell": ("cell", "cellid", "id"),
    "x": ("x", "xm", "easting", "column", "col"),
    "y": ("y", "ym", "northing", "row"),
    "habitat": ("habitat", "habitattype", "landcover", "cover", "class", "type"),
}


@dataclass(frozen=True)
class Habitats:
    landscape: Landscape = field(default_factory=OpenGround)
    plane: Plane = field(default_factory=Plane)
    # The first is the baseline.
    names: tuple[str, ...] = ("any",)
    # Of α.
    unit: str = "m"
    sources: tuple[Source, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.landscape, self.landscape.cell_width if self.unit == "m" else 1.0)

    @property
    def parameters(self) -> list[str]:
        return [f"log_alpha_{self.unit}", *(f"beta_{name}" for name in self.names[1:])]

    @property
    def labels(self) -> list[str]:
        """For sentences and plots, in which a bare code would read as an amount."""
        return [f"class {name}" if name.isdecimal() else name for name in self.names]

    def with_baseline(self, wanted: str | None, reached: Ints) -> "Habitats":
        """By default it is "open", as in the paper, or else the first that steps often end in."""
        land = self.landscape
        if wanted is not None and habitat_name(wanted) not in self.names:
            raise InputError(
                f"--baseline: there is no habitat {wanted!r}. There are: {', '.join(self.names)}"
            )
        if not isinstance(land, CellTable | HabitatMap):
            return self
        steps = np.bincount(reached[reached != OUTSIDE], minlength=len(self.names))
        if wanted is None and "open" not in self.names:
            first = int(np.argmax(steps >= LEAST_BASELINE_SHARE * steps.sum()))
        else:
            first = self.names.index(habitat_name(wanted or "open"))
        order = [first, *(each for each in range(len(self.names)) if each != first)]
        codes = np.arange(NO_HABITAT + 1, dtype=land.habitat.dtype)
        codes[order] = range(len(order))
        relabelled: Any = codes[land.habitat]
        return replace(
            self, landscape=replace(land, habitat=relabelled), names=tuple(self.names[each] for each in order)
        )


def habitat_name(text: str) -> str:
    return name_key(text.replace("(", " ")).replace(" ", "_")


def read_cells(source: Table) -> tuple[Habitats, pd.DataFrame]:
    """And the x and y of each cell, by its id."""
    sheet = Sheet(source, CELL_COLUMNS)
    name, ids, xy = sheet.name, sheet.ids("cell"), np.column_stack([sheet.numbers("x"), sheet.numbers("y")])
    sheet.refuse(pd.DataFrame(xy).duplicated(), "cell", "lies where an earlier one does")
    if len(xy) < 2:
        raise InputError(f"{name} has only one cell")
    written, spellings_used = pd.factorize(sheet.labels("habitat"))
    codes, names = pd.factorize(np.array([habitat_name(each) for each in spellings_used]))
    _check_classes(len(names), name)
    landscape: Landscape = (cells := CellTable(xy, codes[written].astype(np.int64), len(names)))
    if len(xy) > MOST_EXACT_CELLS:
        landscape = _as_map(cells) or cells
        if landscape is cells and len(xy) > MOST_LOOSE_CELLS:
            raise InputError(
                f"{name}: cells that are not on a square grid can number {MOST_LOOSE_CELLS:,} at most"
            )
    habitats = Habitats(landscape, Plane(), tuple(map(str, names)), "cells", (Source.of(source),))
    return habitats, pd.DataFrame(xy, index=ids)


def _as_map(cells: CellTable) -> HabitatMap | None:
    places = cells.places - cells.places.min(axis=0)
    if np.abs(places - places.round()).max() > 0.01 or np.prod(places.max(axis=0) + 1) > MOST_MAP_CELLS:
        return None
    column, row = places.round().astype(int).T
    habitat = np.full((row.max() + 1, column.max() + 1), NO_HABITAT, np.uint8)
    habitat[row, column] = cells.habitat
    return HabitatMap(habitat, cells.habitats, cells.xy.min(axis=0) - cells.cell_width / 2, cells.cell_width)


def _check_classes(count: int, source: str) -> None:
    if count > MOST_HABITATS:
        raise InputError(
            f"{source} has more than {MOST_HABITATS} habitats, the limit. It must hold a few classes, and not a "
            "measurement; codes of a raster that get one name with --class become one habitat"
        )


def read_map(
    path: Path | str, classes: Mapping[str, str], plane: Plane, positions: Floats, step_m: float
) -> Habitats:
    """The raster about the fixes' positions, on a square grid in metres. `step_m` is the longest mean step."""
    from herdstream.records.habitat.rasters import open_raster

    raster, name = open_raster(path), Path(path).name
    if len(raster.dates_us) > 1:
        raise InputError(f"{path} is a stack of dated layers, and this model takes one map")
    check_comparable(name, raster.placement.crs, plane.crs)
    if np.isnan(raster.sample(plane.from_lon_lat(positions[:: len(positions) // 5000 + 1]), plane.crs)).all():
        raise InputError(f"the fixes lie outside {name}, or where it has no data")
    plane, corner, cell_m, bounds = _frame(raster, plane, positions)
    xy = plane.from_lon_lat(positions).clip(*bounds)
    low, high = np.nanmin(xy, axis=0), np.nanmax(xy, axis=0)
    margin_m = max(
        MARGIN_MEAN_STEPS * step_m, (np.sqrt(ROOMY_MAP_CELLS) * cell_m - max(high - low)) / 2, cell_m
    )
    low, high = np.maximum(low - margin_m, bounds[0]), np.minimum(high + margin_m, bounds[1])
    coarser = int(np.ceil(np.sqrt(np.prod((high - low) / cell_m + 2) / MOST_MAP_CELLS)))
    corner = corner + np.floor((low - corner) / cell_m + 1e-6) * cell_m
    width_m = cell_m * coarser
    x, y = (
        first + width_m * (np.arange(count) + 0.5)
        for first, count in zip(corner, np.ceil((high - corner) / width_m - 1e-6), strict=True)
    )

    habitat, found = np.full((len(y), len(x)), NO_HABITAT, np.uint8), {}
    named = {class_code(code): habitat_name(text) for code, text in classes.items()}
    for rows in np.array_split(np.arange(len(y)), habitat.size // ROOMY_MAP_CELLS + 1):
        codes, values = pd.factorize(
            raster.sample(np.stack(np.meshgrid(x, y[rows]), axis=2), plane.crs).ravel()
        )
        for value in sorted(values.tolist()):
            found[value] = named.get(value, f"{value:g}")
            _check_classes(len(names := list(dict.fromkeys(found.values()))), name)
        lookup = np.array([*(names.index(found[value]) for value in values.tolist()), NO_HABITAT], np.uint8)
        habitat[rows] = lookup[codes].reshape(len(rows), -1)
    ordered = list(dict.fromkeys(found[value] for value in sorted(found)))
    lookup = np.full(NO_HABITAT + 1, NO_HABITAT, np.uint8)
    lookup[: len(ordered)] = [ordered.index(each) for each in dict.fromkeys(found.values())]
    notes = [
        f"The fixes spread so far that {name} is read in cells of {width_m:.4g} m, not {cell_m:.4g} m."
    ] * (coarser > 1)
    if absent := [f"{code:g}" for code in named if code not in found]:
        notes.append(f"{name} has no cell of class {some(absent)} near the fixes.")
    if named and (unnamed := [found[code] for code in sorted(found) if code not in named]):
        notes.append(
            f"These codes of {name} have no --class, so each is a habitat of its own: {some(unnamed)}."
        )
    landscape = HabitatMap(lookup[habitat], len(ordered), corner, float(width_m))
    return Habitats(landscape, plane, tuple(ordered), "m", tuple(map(Source.of, raster.paths)), tuple(notes))


def class_code(text: str) -> float:
    try:
        return float(np.float32(text))
    except ValueError:
        raise InputError(
            f"--class: write the raster's code and a name, as 3=forest; {text!r} is no code"
        ) from None


def _frame(raster: Raster, plane: Plane, positions: Floats) -> tuple[Plane, Floats, float, Floats]:
    """The plane, a cell's corner, its width, and the raster's bounds. Square cells in true metres are kept."""
    placement = raster.placement
    centre = np.nanmedian(plane.from_lon_lat(positions), axis=0)
    cells = placement.locate(centre + np.array([[0.0, 0], [1, 0], [0, 1]]), plane.crs)
    cell_m = float(abs(np.linalg.det(cells[1:] - cells[0])) ** -0.5)
    a, b, c, d, e, f = placement.to_cell
    edges = np.stack(np.meshgrid(*(np.linspace(0, size, 33) for size in placement.window[:1:-1])), axis=2)
    outline = (edges.reshape(-1, 2) - (c, f)) @ np.linalg.inv([[a, b], [d, e]]).T
    on_ground_m = 1 / np.linalg.svd(cells[1:] - cells[0], compute_uv=False)
    if b == d == 0 and np.isclose(abs(a), abs(e)) and np.allclose(on_ground_m * abs(a), 1, atol=0.01):
        bounds = np.array([outline.min(axis=0), outline.max(axis=0)])
        return Plane(plane.crs and placement.crs), bounds[0], 1 / abs(a), bounds
    outline = reproject(outline, placement.crs, plane.crs)
    # The outline of a continent says nothing on a local plane.
    if np.isfinite(outline).all() and cell_m * max(placement.window[2:]) < 3e6:
        return plane, np.zeros(2), cell_m, np.array([outline.min(axis=0), outline.max(axis=0)])
    return plane, np.zeros(2), cell_m, np.array([[-np.inf] * 2, [np.inf] * 2])
