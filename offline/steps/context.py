"""The group's structure, and its members' choices, in each context."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.special import expit

from herdstream.models.kernel import Floats, Ints
from herdstream.models.steps.importance import MOST_FEATURES
from herdstream.models.steps.paths import PERIODS
from herdstream.models.steps.structure import (
    LEAST_ANIMALS,
    MEASURES,
    Structure,
    group_structure,
    linear_model,
    mark_spacing_us,
)
from herdstream.models.steps.terms import features_in
from herdstream.offline.steps.comparing import feature_evidence, ranked
from herdstream.offline.steps.estimates import estimate, least_steps
from herdstream.offline.steps.study import Member, Study, Workers
from herdstream.records.habitat.layers import Layers

LEVELS = {
    "time_of_day": PERIODS,
    "habitat": ("open", "medium", "dense"),
    "roads": ("off road", "on road"),
    "paths": ("few", "some", "many"),
    "position": ("back", "middle", "front"),
}
LEAST_MARKS = 30
STEPS_TO_WEIGH = 2_000
MARKS_AT_ONCE = 500
_SAMPLES = (np.indices((12, 12)).reshape(2, -1).T + 0.5) / 12


@dataclass(frozen=True)
class Contexts:
    marks: pd.DataFrame
    linear_models: pd.DataFrame
    coefficients: pd.DataFrame
    importance: pd.DataFrame

    @property
    def kinds(self) -> list[str]:
        """Those in which the group was seen at more than one level."""
        return [kind for kind in LEVELS if kind in self.marks and self.marks[kind].nunique() > 1]


def by_context(study: Study, workers: Workers) -> Contexts | None:
    structures = {}
    for index, (herd, company) in enumerate(zip(study.herds, study.companies, strict=True)):
        if (~herd.solitary).sum() >= LEAST_ANIMALS:
            tracks = company.tracks
            if herd.solitary.any():
                tracks = tracks.take(np.flatnonzero(np.repeat(~herd.solitary, np.diff(tracks.offsets))))
            if len((structure := group_structure(tracks, study.rule)).time_us):
                structures[index] = structure
    if not structures:
        return None
    marks = pd.concat(
        [_marks(study, herd, structure, workers) for herd, structure in structures.items()],
        keys=list(structures),
    )
    codes = {"time_of_day": marks.pop("period").to_numpy()}
    for kind, column in (("habitat", "habitat_density"), ("roads", "road"), ("paths", "path_density")):
        if column in marks:
            values = marks[column].to_numpy(float)
            edges = [0.5] if kind == "roads" else marks[column].quantile([1 / 3, 2 / 3])
            codes[kind] = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    for kind, code in codes.items():
        marks[kind] = pd.Categorical.from_codes(code, pd.Index(LEVELS[kind]))
    members = [member for member in study.members if member.herd in structures]
    of_steps = [
        _levels_of_steps(study, each, structures[each.herd], marks.loc[[each.herd]]) for each in members
    ]
    marks = marks.reset_index(drop=True)
    return Contexts(marks, _linear_models(marks), *_fits(study, members, of_steps, workers))


def _marks(study: Study, herd: int, structure: Structure, workers: Workers) -> pd.DataFrame:
    centres, plane = np.nanmean(structure.positions, axis=1), study.range.plane
    table = pd.DataFrame(
        {
            "herd_id": study.herds[herd].herd_id,
            "time": pd.to_datetime(structure.time_us, unit="us", utc=True),
            "animals": np.isfinite(structure.positions[:, :, 0]).sum(axis=1),
        }
    )
    table[list(MEASURES)] = structure.measures
    table[["lon", "lat"] if plane.crs else ["x", "y"]] = plane.to_lon_lat(centres)
    parts = np.array_split(structure.positions, -(-len(table) // MARKS_AT_ONCE))
    within = workers.map("Measuring the group", lambda part: _within_hulls(part, study.habitat.layers), parts)
    return table.join(pd.concat(within, ignore_index=True)).assign(
        period=study.rule.period(structure.time_us)
    )


def _within_hulls(positions: Floats, layers: Layers) -> pd.DataFrame:
    """The habitat inside the convex hull of each of [mark, animal, xy]."""
    present = np.isfinite(positions[:, :, 0])
    hulls = shapely.convex_hull(shapely.multipoints(positions[present], indices=np.nonzero(present)[0]))
    table = pd.DataFrame(index=range(len(hulls)))
    if layers.vegetation:
        table["habitat_density"] = [_density_within(hull, layers) for hull in hulls]
    if "road" in layers.lines:
        table["road"] = layers.lines["road"].reach(hulls)
    if "path" in layers.lines:
        table["path_density"] = [layers.lines["path"].share_of(hull) for hull in hulls]
    return table


def _density_within(hull: shapely.Geometry, layers: Layers) -> float:
    """From discs that tile the hull's smallest rectangle, as far as their centres are inside it."""
    if not hull.area:
        return np.nan
    corner, along, _, across = shapely.get_coordinates(shapely.oriented_envelope(hull))[:4]
    sides = np.array([along - corner, across - corner])
    points = corner + _SAMPLES @ sides
    radius_m = min(np.linalg.norm(sides, axis=1).min() / 24, 5.0)
    densities = layers.vegetation_density(points[shapely.contains_xy(hull, points)], radius_m)
    return float(np.nanmean(densities)) if 2 * np.isfinite(densities).sum() > len(densities) else np.nan


def _linear_models(marks: pd.DataFrame) -> pd.DataFrame:
    predictors = {
        name: marks[[name]].astype(float)
        for name in ("habitat_density", "road", "path_density")
        if name in marks
    }
    periods = pd.get_dummies(
        marks["time_of_day"].cat.remove_unused_categories(), drop_first=True, dtype=float
    )
    predictors["time_of_day"] = periods
    predictors = {name: each for name, each in predictors.items() if (each.nunique() > 1).any()}
    rows = []
    for measure in MEASURES if predictors else ():
        columns = pd.concat(predictors, axis=1)
        known = marks[measure].notna() & columns.notna().all(axis=1)
        if known.sum() >= LEAST_MARKS and marks[measure][known].nunique() > 1:
            of_column = np.repeat(np.arange(len(predictors)), [each.shape[1] for each in predictors.values()])
            model = linear_model(marks[measure][known].to_numpy(), columns[known].to_numpy(), of_column)
            figures = zip(
                columns.columns.to_flat_index().to_list(),
                model.estimates,
                model.standard_errors,
                expit(model.evidence)[of_column],
                strict=True,
            )
            rows += [(measure, *names, *numbers) for names, *numbers in figures]
    return pd.DataFrame(rows, columns=["measure", "predictor", "term", "estimate", "se", "weight"])


def _levels_of_steps(
    study: Study, member: Member, structure: Structure, marks: pd.DataFrame
) -> dict[str, Ints]:
    """From the last mark before each step, so that the step itself does not decide its context. -1 is unknown."""
    seen_us = member.choices.seen_us
    mark = np.searchsorted(structure.time_us, seen_us) - 1
    spacing_us = max(mark_spacing_us(study.rule), int(np.median(np.diff(structure.time_us, prepend=0))))
    known = (mark >= 0) & (seen_us - structure.time_us[mark] <= spacing_us)
    levels = {
        kind: np.where(known, marks[kind].cat.codes.to_numpy()[mark], -1) for kind in LEVELS if kind in marks
    }
    thirds = np.nan_to_num(np.floor(3 * structure.frontness[mark, member.choices.animal]), nan=-1)
    return levels | {
        "time_of_day": study.rule.period(member.choices.time_us),
        "position": np.where(known, thirds, -1).astype(np.int64),
    }


def _fits(
    study: Study, members: Sequence[Member], levels: Sequence[dict[str, Ints]], workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    terms, features = study.terms, features_in(study.terms)
    cases = []
    for kind in levels[0] if levels else ():
        codes = np.concatenate([each[kind] for each in levels])
        filled = np.flatnonzero(np.bincount(codes[codes >= 0]) >= 2 * least_steps(terms))
        cases += [(kind, int(code)) for code in filled if len(filled) > 1]

    def fit(case: tuple[str, int]) -> tuple[pd.DataFrame, pd.DataFrame]:
        kind, code = case
        parts = [member.take(each[kind] == code) for member, each in zip(members, levels, strict=True)]
        found = estimate([part for part in parts if len(part)], terms, Workers())
        weights = pd.DataFrame()
        if 0 < len(features) <= MOST_FEATURES:
            evidence = [
                feature_evidence(each.thinned(STEPS_TO_WEIGH), terms, 1, 0)[0] for each in found.fitted
            ]
            weights = ranked(features, np.array(evidence))
        label: dict[str, Any] = {"context": kind, "level": LEVELS[kind][code], "steps": sum(map(len, parts))}
        return found.population.assign(**label), weights.assign(**label)

    if not cases:
        return pd.DataFrame(), pd.DataFrame()
    coefficients, weights = (
        pd.concat(each, ignore_index=True)
        for each in zip(*workers.map("Fitting by context", fit, cases), strict=True)
    )
    first = ["context", "level"]
    return coefficients.set_index(first).reset_index(), weights.set_index(first).reset_index()
