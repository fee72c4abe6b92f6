"""The six measures of group structure of Strandburg-Peshkin et al. 2017. See docs/gps-features.md."""

import math
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats, Ints, kernel
from herdstream.models.positions.neighbour_features import ZERO_M, principal_axes

HEADING_BASE_M = 5.0
CENTROID_STEP_M = 1.0


class GroupMeasures(NamedTuple):
    """A herd at one mark, and its movement since the previous one. NaN is undefined."""

    animals: int
    speed_m_s: float
    spread_m: float
    polarisation: float
    elongation: float
    tilt: float
    directedness: float


def headings(offsets: Ints, xy: Floats, current: Floats) -> Floats:
    """Unit vectors to each animal's current position from its latest fix at least 5 m away, else NaN.

    Animal i's earlier fixes are rows offsets[i]:offsets[i + 1] of `xy`, oldest first.
    """
    found = np.full((len(current), 2), np.nan)
    _fill_headings(
        np.ascontiguousarray(offsets, np.int64),
        np.ascontiguousarray(xy, np.float64),
        np.ascontiguousarray(current, np.float64),
        HEADING_BASE_M - ZERO_M,
        found,
    )
    return found


def group_measures(track: Floats, headings: Floats, duration_s: float, spread_m: float) -> GroupMeasures:
    """Measure a herd from its positions at evenly spaced instants over `duration_s`.

    `track` is [instant, animal, xy], from the previous mark to this one, with NaN where unknown.
    """
    known = np.isfinite(track[:, :, 0] + track[:, :, 1])
    positions = track[-1, known[-1]]

    steps = _centroid_steps(np.ascontiguousarray(track, np.float64))
    moved = steps.sum(axis=0)
    moved_m = math.hypot(*moved)
    speed_m_s = directedness = math.nan
    if len(steps) > 0 and 2 * len(steps) >= len(track) - 1:
        speed_m_s = moved_m / (duration_s * len(steps) / (len(track) - 1))
        # A path that is mostly interpolated would look straight whatever the herd did.
        if np.count_nonzero(known.any(axis=1)) > max(2, len(track) / 2):
            directedness = float(np.minimum(moved_m / _discretised_length_m(steps, ZERO_M), 1.0))

    elongation = tilt = math.nan
    if len(positions) >= 2:
        long_sd_m, short_sd_m, (axis_x, axis_y) = principal_axes(positions)
        if len(positions) >= 3 and long_sd_m > ZERO_M:
            elongation = 1 - short_sd_m / long_sd_m
        if long_sd_m - short_sd_m > ZERO_M and moved_m > ZERO_M and not math.isnan(speed_m_s):
            along_m, across_m = moved @ (axis_x, axis_y), moved @ (-axis_y, axis_x)
            tilt = math.atan2(abs(across_m), abs(along_m)) / (math.pi / 2)

    return GroupMeasures(
        len(positions), speed_m_s, float(spread_m), _polarisation(headings), elongation, tilt, directedness
    )


def _polarisation(headings: Floats) -> float:
    known = headings[np.isfinite(headings).all(axis=1)]
    return min(math.hypot(*known.mean(axis=0)), 1.0) if len(known) >= 2 else math.nan


def _centroid_steps(track: Floats) -> Floats:
    """The mean displacement in each sub-step that some animal's positions span.

    Averaging displacements, not positions, keeps the centroid from jumping when an animal comes or goes.
    """
    totals, animals = np.zeros((len(track) - 1, 2)), np.zeros(len(track) - 1)
    _sum_displacements(track, totals, animals)
    spanned = animals > 0
    steps: Floats = totals[spanned] / animals[spanned, None]
    return steps


@kernel()
def _sum_displacements(track: Floats, totals: Floats, animals: Floats) -> None:
    """Share each animal's displacement between two known positions evenly among the sub-steps between."""
    for animal in range(track.shape[1]):
        last = -1
        for instant in range(len(track)):
            if not (math.isfinite(track[instant, animal, 0]) and math.isfinite(track[instant, animal, 1])):
                continue
            if last >= 0:
                for step in range(last, instant):
                    totals[step, 0] += (track[instant, animal, 0] - track[last, animal, 0]) / (instant - last)
                    totals[step, 1] += (track[instant, animal, 1] - track[last, animal, 1]) / (instant - last)
                    animals[step] += 1
            last = instant


@kernel()
def _discretised_length_m(steps: Floats, tolerance_m: float) -> float:
    """Path length through a new point each CENTROID_STEP_M, and the end. NaN if there is no such point."""
    length_m = away_x = away_y = 0.0
    for step in range(len(steps)):
        away_x += steps[step, 0]
        away_y += steps[step, 1]
        away_m = math.hypot(away_x, away_y)
        if away_m >= CENTROID_STEP_M - tolerance_m:
            length_m += away_m
            away_x = away_y = 0.0
    return length_m + math.hypot(away_x, away_y) if length_m > 0 else np.nan


@kernel()
def _fill_headings(offsets: Ints, xy: Floats, current: Floats, base_m: float, found: Floats) -> None:
    for animal in range(len(current)):
        for fix in range(offsets[animal + 1] - 1, offsets[animal] - 1, -1):
            dx, dy = current[animal, 0] - xy[fix, 0], current[animal, 1] - xy[fix, 1]
            squared_m2 = dx * dx + dy * dy
            if squared_m2 >= base_m * base_m:
                found[animal, 0], found[animal, 1] = dx / math.sqrt(squared_m2), dy / math.sqrt(squared_m2)
                break
