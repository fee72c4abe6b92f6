"""The group's structure through time, and linear models of it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from herdstream.models.kernel import Floats, Ints
from herdstream.models.positions.alignment import positions_at
from herdstream.models.positions.group_measures import GroupMeasures, group_measures, headings
from herdstream.models.steps.importance import evidence_from, feature_sets
from herdstream.models.steps.paths import StepRule, Tracks
from herdstream.models.units import MINUTE_US, SECOND_US

MEASURES = GroupMeasures._fields[1:]
LEAST_ANIMALS = 3
MOST_MARKS = 20_000
TRAIL_MARKS = 5
# Neighbouring marks are alike, so errors are taken from runs of them.
LEAST_RUNS, MOST_MARKS_TO_A_RUN = 10, 60


class Structure(NamedTuple):
    """The group at each mark, and its movement since the one before."""

    time_us: Ints
    measures: Floats  # [mark, MEASURES]
    positions: Floats  # [mark, animal, xy]
    frontness: Floats  # [mark, animal]: its rank along the direction of travel, from near 0 behind to near 1.


def mark_spacing_us(rule: StepRule) -> int:
    return MINUTE_US if rule.by_distance else max(rule.every_us, MINUTE_US)


def group_structure(tracks: Tracks, rule: StepRule) -> Structure:
    spacing_us = mark_spacing_us(rule)
    half_us = 0 if rule.by_distance else spacing_us // 2
    runs = (tracks.time_us[first:end] for first, end in zip(tracks.offsets, tracks.offsets[1:], strict=False))
    marks_us = (
        np.unique(np.concatenate([np.unique((run + half_us) // spacing_us) for run in runs])) * spacing_us
    )
    marks_us = marks_us[:: -(-len(marks_us) // MOST_MARKS) or 1]
    instants_us = np.linspace(-spacing_us, 0, 61 if rule.by_distance else 2).astype(np.int64)
    trails = np.array(
        [
            first
            + np.searchsorted(tracks.time_us[first:end], [marks_us - TRAIL_MARKS * spacing_us, marks_us])
            for first, end in zip(tracks.offsets, tracks.offsets[1:], strict=False)
        ]
    )
    found = Structure(
        marks_us,
        np.full((len(marks_us), len(MEASURES)), np.nan),
        np.full((len(marks_us), tracks.animals, 2), np.nan),
        np.full((len(marks_us), tracks.animals), np.nan),
    )
    for mark, at_us in enumerate(marks_us):
        limits_us = (max(rule.early_us, SECOND_US // 2), rule.gap_us)
        track, _ = positions_at(
            tracks.offsets, tracks.time_us, tracks.xy, at_us + instants_us, *limits_us, True
        )
        present = np.isfinite(track[-1, :, 0])
        if present.sum() < LEAST_ANIMALS:
            continue
        first, end = trails[:, :, mark].T
        offsets = np.r_[0, np.cumsum(end - first)]
        trail = tracks.xy[np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], end - first)]
        here = track[-1, present]
        found.positions[mark] = track[-1]
        found.measures[mark] = group_measures(
            track, headings(offsets, trail, track[-1]), spacing_us / SECOND_US, pdist(here).mean()
        )[1:]
        travel_m = np.nansum(track[-1] - track[0], axis=0)
        if travel_m.any():
            found.frontness[mark, present] = ((here @ travel_m).argsort().argsort() + 0.5) / len(here)
    kept = np.isfinite(found.positions).any(axis=(1, 2))
    return Structure(marks_us[kept], found.measures[kept], found.positions[kept], found.frontness[kept])


class LinearModel(NamedTuple):
    estimates: Floats
    standard_errors: Floats
    evidence: Floats  # By predictor, as in importance.py.


def linear_model(response: Floats, columns: Floats, predictor_of_column: Ints) -> LinearModel:
    """Least squares with an intercept, on rows in time order, and Akaike weights over all sets of predictors."""
    columns, response = columns - columns.mean(axis=0), response - response.mean()
    sets, aic = feature_sets(int(predictor_of_column.max()) + 1), []
    for used in sets[:, predictor_of_column]:
        estimates = np.linalg.lstsq(columns[:, used], response)[0]
        residuals = response - columns[:, used] @ estimates
        aic.append(len(response) * np.log(np.mean(residuals**2) + 1e-300) + 2 * used.sum())
    # The last set is the full model.
    runs = max(LEAST_RUNS, len(response) // MOST_MARKS_TO_A_RUN)
    pulls = np.linalg.pinv(columns) * residuals
    by_run = np.array([run.sum(axis=1) for run in np.array_split(pulls, runs, axis=1)])
    errors = np.sqrt((by_run**2).sum(axis=0) * runs / (runs - 1))
    return LinearModel(estimates, errors, evidence_from(np.array(aic), sets))
