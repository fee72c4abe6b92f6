"""A step-selection model in the stream: how surprising each step is, and the landscape around the herd."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from scipy.stats import rankdata

from herdstream.models.kernel import Bools, Floats
from herdstream.models.steps.company import NOBODY, SleepSites
from herdstream.models.steps.features import Scales, Surveyor
from herdstream.models.steps.model import Drawing, StepModel
from herdstream.models.steps.paths import STATE_COLUMNS, StepRule, Tracks, cut_steps
from herdstream.models.steps.terms import Term
from herdstream.models.units import DAY_US, SECOND_US
from herdstream.records.habitat.layers import Layers, as_json
from herdstream.records.storage.registry import Arrays, Version
from herdstream.streams.live.following import Fixes, Scored

# Beyond this from the study's centre its plane is too stretched for steps by distance.
FARTHEST_M = 2_000_000.0
# The herd's trail is kept between batches, so a model may look back over this many fixes an animal at most.
MOST_TRAIL_FIXES = 300
LANDSCAPE_CELLS = 48
LANDSCAPE_MARGIN_STEPS = 4


class _Recipe(msgspec.Struct):
    rule: StepRule
    scales: Scales
    sleep_site: tuple[float, float] | None
    quorum: int
    terms: tuple[Term, ...]
    seed: int
    alternatives: int
    animal_ids: tuple[str, ...]
    typical_step_m: float


@dataclass(frozen=True)
class StepFollower:
    model: StepModel
    drawing: Drawing
    layers: Layers
    typical_step_m: float

    @property
    def look_back_us(self) -> int:
        # A round of steps can begin with the heading of the one before, and a sleep site holds for a day.
        rule = self.model.surveyor.rule
        steps_us = rule.round_us * (1 if rule.by_distance else 2)
        return max(steps_us, DAY_US * ("sleep_site" in self.model.variables)) + self._trail_us

    @property
    def _trail_us(self) -> int:
        """How long before the newest fix a later step may look for the others."""
        surveyor = self.model.surveyor
        recent_us = round(surveyor.scales.recent_s * SECOND_US) * ("recently_used" in self.model.variables)
        return max(recent_us, surveyor.rule.gap_us) + surveyor.rule.every_us + surveyor.rule.late_us

    def follow(self, memory: Arrays, fixes: Fixes) -> Scored | None:
        surveyor, animals = self.model.surveyor, len(fixes.animal_ids)
        if (tracks := self._on_plane(fixes)) is None:
            return None
        state = np.full((animals, STATE_COLUMNS), np.nan)
        state[: len(memory.get("state", ()))] = memory.get("state", np.nan)
        steps, fresh = cut_steps(tracks, surveyor.rule, state)
        seen = _after_trail(memory, fresh)
        sites = SleepSites(memory["slept_us"], memory["slept_xy"]) if memory else None
        company = surveyor.company(seen, self.model.variables, sites, fresh.time_us)

        kept = np.flatnonzero(seen.time_us >= tracks.time_us.max() - self._trail_us)
        trail = seen.take(kept if self.model.needs_company else kept[:0])
        memory.update(state=state, offsets=trail.offsets, time_us=trail.time_us, xy=trail.xy)
        memory.update(slept_us=company.sleep_sites.since_us[-2:], slept_xy=company.sleep_sites.xy[-2:])

        steps = steps.take(steps.usable)
        if not len(steps):
            return None
        choices = self.drawing.choices(
            steps, surveyor.rule, fixes.animal_ids, self.layers.plane.stretch(steps.start)
        )
        columns = self.model.scores(choices, company)._asdict() | {"length_m": choices.length_m[:, 0]}
        scored = np.isfinite(columns["surprise"])
        if not scored.any():
            return None
        return Scored(
            steps.animal[scored], steps.end_us[scored], {name: each[scored] for name, each in columns.items()}
        )

    def _on_plane(self, fixes: Fixes) -> Tracks | None:
        """Without the fixes that have no place on the model's map."""
        plane = self.layers.plane
        if fixes.planar != (plane.crs is None):
            return None
        xy = plane.from_lon_lat(fixes.positions)
        placed: Bools = np.isfinite(xy[:, 0])
        if plane.crs is not None and self.model.surveyor.rule.by_distance:
            placed &= np.hypot(*xy.T) <= FARTHEST_M
        if not placed.any():
            return None
        return Tracks.of_rows(fixes.animal[placed], fixes.time_us[placed], xy[placed], len(fixes.animal_ids))

    def layer(self, fixes: Fixes, rows: pa.Table) -> dict[str, Any]:
        """Square cells around the herd, for a step that starts at its centre. `value` is a cell's rank."""
        surveyor, features = self.model.surveyor, []
        if not fixes.planar and (tracks := self._on_plane(fixes)) is not None:
            _, seen = cut_steps(tracks, surveyor.rule)
            now_us = int(tracks.time_us.max()) + 1
            latest = tracks.offsets[1:][np.diff(tracks.offsets) > 0] - 1
            herd = tracks.xy[latest[tracks.time_us[latest] >= now_us - self._trail_us]]
            centre = np.median(herd, axis=0)
            half_m = (
                np.quantile(np.abs(herd - centre).max(axis=1), 0.9)
                + LANDSCAPE_MARGIN_STEPS * self.typical_step_m
            )
            cell_m = 2 * half_m / LANDSCAPE_CELLS
            points = centre + cell_m * (
                np.indices((LANDSCAPE_CELLS,) * 2).reshape(2, -1).T - (LANDSCAPE_CELLS - 1) / 2
            )
            company = surveyor.company(seen, self.model.variables)
            preference = self.model.landscape(
                points, centre, NOBODY, now_us, company, self.typical_step_m
            ).sum(axis=1)
            known = np.isfinite(preference)
            if known.any() and np.ptp(preference[known]) > 0:
                features = self._cells(points[known], cell_m, preference[known])
        return {"type": "FeatureCollection", "features": features}

    def _cells(self, points: Floats, cell_m: float, preference: Floats) -> list[dict[str, Any]]:
        corners = points[:, None] + cell_m / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
        rings = self.layers.plane.to_lon_lat(corners).round(7).tolist()
        values = (rankdata(preference) - 1) / (len(preference) - 1)
        odds = np.exp(np.clip(preference - np.median(preference), -20, 20))
        return [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {
                    "label": f"{times:,.2f} times the usual pull",
                    "value": round(value, 3),
                },
            }
            for ring, value, times in zip(rings, values.tolist(), odds.tolist(), strict=True)
        ]

    def to_arrays(self) -> Arrays:
        surveyor, drawing = self.model.surveyor, self.drawing
        recipe = _Recipe(
            surveyor.rule,
            surveyor.scales,
            surveyor.sleep_site,
            surveyor.quorum,
            self.model.terms,
            drawing.seed,
            drawing.alternatives,
            drawing.animal_ids,
            self.typical_step_m,
        )
        own: Arrays = {
            "recipe": as_json(recipe),
            "coefficients": self.model.coefficients,
            "movements": drawing.movements,
        }
        return own | self.layers.to_arrays()


def _after_trail(memory: Arrays, fresh: Tracks) -> Tracks:
    if not memory:
        return fresh
    both = (Tracks(memory["offsets"], memory["time_us"], memory["xy"]), fresh)
    return Tracks.of_rows(
        np.concatenate([each.animal_of(np.arange(len(each.time_us))) for each in both]),
        np.concatenate([each.time_us for each in both]),
        np.concatenate([each.xy for each in both]),
        fresh.animals,
    )


def load(version: Version) -> StepFollower:
    arrays = version.arrays
    recipe, layers = msgspec.json.decode(arrays["recipe"].tobytes(), type=_Recipe), Layers.from_arrays(arrays)
    coefficients, movements = arrays["coefficients"], arrays["movements"]
    if coefficients.shape != (len(recipe.terms),) or len(movements) != len(recipe.animal_ids) + 1:
        raise ValueError("its arrays do not fit its terms and animals")
    if not (np.isfinite(coefficients).all() and np.isfinite(movements).all()):
        raise ValueError("it holds numbers that are not finite")
    surveyor = Surveyor(recipe.rule, recipe.scales, layers, recipe.sleep_site, recipe.quorum)
    drawing = Drawing(recipe.seed, recipe.alternatives, recipe.animal_ids, movements)
    return StepFollower(
        StepModel(surveyor, recipe.terms, coefficients), drawing, layers, recipe.typical_step_m
    )
