"""Preference landscapes: around one step, and of the habitat over the whole range."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats
from herdstream.models.steps.company import NOBODY
from herdstream.models.steps.model import StepModel
from herdstream.models.steps.terms import (
    EVER_USED,
    MOVEMENT_VARIABLES,
    Term,
    features_in,
    is_social,
    variables_in,
)
from herdstream.offline.steps.study import Member, Study
from herdstream.records.habitat.grids import NO_BYTE, Grid

STEP_CELLS, RANGE_CELLS = 120, 600
STEPS_ACROSS = 6
STEPS_SEARCHED = 1_000
OF_THE_PLACE = ("environment_density", "road", "path")


class Landscape(NamedTuple):
    """Log relative preferences [row, column], from the north-west corner, on the study's plane."""

    panels: dict[str, Floats]
    west: float
    north: float
    cell_m: float

    def extent(self, origin: Floats) -> tuple[float, float, float, float]:
        rows, columns = next(iter(self.panels.values())).shape
        west, north = self.west - origin[0], self.north - origin[1]
        return west, west + columns * self.cell_m, north - rows * self.cell_m, north


def population_model(study: Study, estimates: Floats) -> StepModel:
    """Of the terms that have an estimate and can be measured anywhere."""
    kept = [
        index
        for index, term in enumerate(study.terms)
        if np.isfinite(estimates[index]) and not study.functions & set(variables_in([term]))
    ]
    return StepModel(study.surveyor, tuple(study.terms[index] for index in kept), estimates[kept])


def example_step(study: Study, model: StepModel) -> Member | None:
    """A step at which many features differ between the options, so that there is something to see."""
    if not (features := [name for name in features_in(model.terms) if name in study.members[0].variables]):
        return None

    def merits(member: Member) -> Floats:
        variables = member.variables
        varied = sum(np.nanstd(variables[name], axis=1) > 0 for name in features)
        typical = np.abs(np.log(member.choices.length_m[:, 0] / study.typical_step_m)) < 0.5
        return np.asarray(varied + 100.0 * typical)

    member = max(
        (each.thinned(STEPS_SEARCHED) for each in study.members), key=lambda each: merits(each).max()
    )
    best = np.flatnonzero(merits(member) == merits(member).max())
    return member.take(best[len(best) // 2 :][:1])


def _centres(west: float, north: float, cell_m: float, shape: tuple[int, int]) -> Floats:
    rows, columns = np.indices(shape).reshape(2, -1) + 0.5
    return np.column_stack([west + columns * cell_m, north - rows * cell_m])


def panel_terms(model: StepModel) -> dict[str, list[bool]]:
    """Each feature by itself, then their sums."""
    sums = {
        feature: [term.feature == feature for term in model.terms] for feature in features_in(model.terms)
    }
    social = [is_social(term) for term in model.terms]
    if any(social) and any(
        not is_social(term) and term.feature != EVER_USED for term in model.terms if term.feature in sums
    ):
        sums["all habitat"] = [not each for each in social]
        sums["all social"] = [is_social(term) or term.feature == EVER_USED for term in model.terms]
    if len(sums) > 1:
        sums["all features"] = [True] * len(social)
    return sums


def around_step(study: Study, model: StepModel, step: Member) -> Landscape:
    start, width_m, shape = (
        step.choices.start[0],
        STEPS_ACROSS * study.typical_step_m,
        (STEP_CELLS, STEP_CELLS),
    )
    corner = (start[0] - width_m / 2, start[1] + width_m / 2, width_m / STEP_CELLS)
    animal, seen_us = int(step.choices.animal[0]), int(step.choices.seen_us[0])
    parts = model.landscape(
        _centres(*corner, shape), start, animal, seen_us, study.companies[step.herd], study.typical_step_m
    )
    return Landscape(
        {name: parts[:, used].sum(axis=1).reshape(shape) for name, used in panel_terms(model).items()},
        *corner,
    )


def fixed_habitat(study: Study, model: StepModel) -> StepModel:
    """The terms that depend on the place alone, given a typical step."""
    places = {*study.habitat.layers.covariates, *OF_THE_PLACE}

    def is_fixed(term: Term) -> bool:
        return bool(variables := set(variables_in([term])) - set(MOVEMENT_VARIABLES)) and variables <= places

    kept = [index for index, term in enumerate(model.terms) if is_fixed(term)]
    return replace(
        model, terms=tuple(model.terms[index] for index in kept), coefficients=model.coefficients[kept]
    )


def over_range(study: Study, model: StepModel) -> Landscape:
    extent = study.range
    margin_m = (extent.high - extent.low).max() / 20 + study.typical_step_m
    size_m = extent.high - extent.low + 2 * margin_m
    corner = (extent.low[0] - margin_m, extent.high[1] + margin_m, size_m.max() / RANGE_CELLS)
    columns, rows = np.ceil(size_m / corner[2]).astype(int)
    points = _centres(*corner, (rows, columns))
    preference = model.landscape(
        points, extent.centre, NOBODY, extent.last_us, study.companies[0], study.typical_step_m
    ).sum(axis=1)
    if np.isfinite(preference).any():
        preference -= np.nanmedian(preference)
    return Landscape({"habitat": preference.reshape(rows, columns)}, *corner)


def write_landscape(path: Path, landscape: Landscape, crs: str | None) -> None:
    """Its last panel, which is the sum of the others."""
    from herdstream.records.habitat.rasters import write_geotiff

    values = list(landscape.panels.values())[-1].astype(np.float32)
    write_geotiff(path, values, landscape.west, landscape.north, landscape.cell_m, crs, np.nan)


def write_grid(path: Path, grid: Grid) -> None:
    from herdstream.records.habitat.rasters import write_geotiff

    per, _, column, _, _, row = grid.placement.to_cell
    no_data = NO_BYTE if grid.values.dtype == np.uint8 else np.nan
    write_geotiff(path, grid.values[0], -column / per, row / per, 1 / per, grid.placement.crs, no_data)
