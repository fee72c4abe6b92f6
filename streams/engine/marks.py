"""The engine's herd stage: at each mark, the group measures, the GPS features and the correlation."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from herdstream.models.correlation.rolling import Estimate, RollingCorrelation, look_back_s
from herdstream.models.geodesy import around_centre_m, centre_of, metres_from
from herdstream.models.kernel import Floats, Ints
from herdstream.models.positions import alignment
from herdstream.models.positions.alignment import Cadence
from herdstream.models.positions.group_measures import group_measures, headings
from herdstream.models.positions.neighbour_features import neighbour_features
from herdstream.models.positions.path_features import PATH_FEATURE_NAMES, path_features
from herdstream.models.units import BEGINNING_US, HOUR_US, MINUTE_US, SECOND_US, floor_to
from herdstream.streams.engine.hours import Hours
from herdstream.streams.engine.output import Output
from herdstream.streams.engine.tracks import Tracks

# Headings, mean squared displacement and passage times look back this far; speeds and turns, a minute.
TRAIL_US = 5 * MINUTE_US
TRAIL_STEPS = 3


def look_back_us(step_us: int) -> int:
    """No result at a mark depends on a fix from longer ago than this."""
    cadence_us = max(HOUR_US, alignment.CADENCE_HORIZON_INTERVALS * step_us * 3 // 2)
    return look_back_s(step_us // SECOND_US) * SECOND_US + cadence_us


def look_ahead_us(step_us: int) -> int:
    """No result at a mark depends on a fix from later than this."""
    return TRAIL_STEPS * step_us


@dataclass
class Marks:
    correlation: RollingCorrelation = field(default_factory=RollingCorrelation)
    cadence: Cadence | None = None
    # The first minute that has not been searched for an anchor. None until a fix has come.
    cursor_us: int | None = None
    # A mark that had to wait is not tried again before this watermark, unless a fix comes.
    retry_at_us: int = BEGINNING_US
    last_anchor_us: int = BEGINNING_US
    last_mark_us: int = BEGINNING_US
    newest_fix_us: int = BEGINNING_US
    # A fix before this time is late.
    decided_us: int = BEGINNING_US

    def notice(self, time_us: Ints, output: Output) -> None:
        """Good fixes have come with these times."""
        oldest_us = int(time_us.min())
        if oldest_us < self.decided_us:
            output.mark_late(time_us[time_us < self.decided_us])
        # The search has run on through any silence, which these fixes may fill.
        resume_us = max(
            floor_to(max(oldest_us, self.newest_fix_us), MINUTE_US), self.last_anchor_us + MINUTE_US
        )
        self.cursor_us = floor_to(
            oldest_us if self.cursor_us is None else min(self.cursor_us, resume_us), MINUTE_US
        )
        if self.last_anchor_us == BEGINNING_US:
            self.cursor_us = min(self.cursor_us, floor_to(max(oldest_us, self.decided_us), MINUTE_US))
        self.newest_fix_us = max(self.newest_fix_us, int(time_us.max()))
        self.retry_at_us = BEGINNING_US

    def advance(self, watermark_us: int, tracks: Tracks, hours: Hours, output: Output, *, live: bool) -> bool:
        """Measure the herd at every mark that the watermark settles. Returns whether the search moved on."""
        if self.cursor_us is None or watermark_us <= max(self.cursor_us, self.retry_at_us):
            return False
        fixes, started_us = tracks.merged(), self.cursor_us
        while True:
            self.cursor_us, *found = alignment.next_anchor(
                fixes.offsets, fixes.time_us, self.cursor_us, watermark_us
            )
            if not found[0]:
                break
            anchor_us = self.cursor_us
            self.cadence = cadence = Cadence(*found)
            mark_us = _mark_time_us(tracks, cadence, anchor_us)
            cell_end_us = anchor_us if cadence.fast else cadence.cell(anchor_us)[1]
            # Live, once every collar has been heard there is no more to wait for. Any other fix will be late.
            heard = (
                live
                and not cadence.fast
                and np.count_nonzero(fixes.rows_at(watermark_us) > fixes.rows_at(cadence.cell(anchor_us)[0]))
                >= cadence.collars
            )
            if (watermark_us < cell_end_us and not heard) or not alignment.is_settled(
                fixes.offsets, fixes.time_us, mark_us, cadence.tolerance_us, cadence.max_gap_us, watermark_us
            ):
                self.retry_at_us = watermark_us + cadence.tolerance_us // 8
                break
            is_new = mark_us - self.last_mark_us >= cadence.step_us // 2
            if is_new and self._measure(anchor_us, mark_us, cadence, tracks, hours, output):
                self.last_anchor_us, self.last_mark_us = anchor_us, mark_us
                self.decided_us = max(
                    self.decided_us, cell_end_us, min(watermark_us, cell_end_us + cadence.max_gap_us)
                )
            self.cursor_us += MINUTE_US
        self.decided_us = max(self.decided_us, min(self.cursor_us - MINUTE_US, self.newest_fix_us))
        return self.cursor_us > started_us

    def let_go(self, tracks: Tracks, hour_us: int) -> None:
        """Drop the fixes that neither the open hours nor a later mark needs."""
        if self.cursor_us is not None:
            at_us = floor_to(min(self.cursor_us, self.newest_fix_us), MINUTE_US)
            tracks.forget(hour_us, at_us - _trail_us(self.cadence.step_us if self.cadence else 0), at_us)

    def _measure(
        self, anchor_us: int, mark_us: int, cadence: Cadence, tracks: Tracks, hours: Hours, output: Output
    ) -> bool:
        """Returns whether any animal had a position."""
        since_us = _mark_time_us(tracks, cadence, anchor_us - cadence.step_us)
        substeps = round(MINUTE_US / max(cadence.interval_us, SECOND_US)) if cadence.fast else 1
        instants_us = since_us + np.arange(substeps + 1) * (mark_us - since_us) // substeps
        fixes = tracks.merged()
        positions, fix_times_s = alignment.positions_at(
            fixes.offsets,
            fixes.time_us,
            fixes.values,
            instants_us,
            cadence.tolerance_us,
            cadence.max_gap_us,
            tracks.planar,
        )
        unbroken_us = tracks.since_break(
            mark_us - _trail_us(cadence.step_us), np.fmax(np.round(fix_times_s[:, 1] * SECOND_US), mark_us)
        )
        if tracks.breaks:
            positions[instants_us[:, None] < unbroken_us] = np.nan
            self.correlation.forget(np.flatnonzero(unbroken_us > since_us))
        present = np.flatnonzero(~np.isnan(positions[-1, :, 0]))
        if not len(present):
            return False
        # Each animal's movement is measured from its own last position, and the herd's shape from its centre.
        known = ~np.isnan(positions[:, :, 0])
        animal = np.arange(known.shape[1])
        origins = positions[len(known) - 1 - known[::-1].argmax(axis=0), animal]
        moves_m = metres_from(origins, positions.reshape(-1, 2), tracks.planar, np.tile(animal, len(known)))
        social = np.where(tracks.solitary[:, None], np.nan, positions[-1])
        together = np.flatnonzero(~np.isnan(social[:, 0]))
        centre = centre_of(social if len(together) else positions[-1], tracks.planar)
        track_m = moves_m.reshape(positions.shape) + around_centre_m(origins, tracks.planar, centre)
        track_m[:, tracks.solitary] = np.nan
        trail = fixes.between(np.minimum(unbroken_us, mark_us + 1), mark_us + 1)
        trail_m = tracks.in_metres(trail, positions[-1])
        neighbours = neighbour_features(track_m[-1])
        paths: Floats = np.full((trail.animals, len(PATH_FEATURE_NAMES)), np.nan)
        if cadence.fast:
            paths = path_features(trail.offsets, (trail.time_us - mark_us) / SECOND_US, trail_m, -60.0)
        hours.add_mark(anchor_us, present, neighbours, paths)
        if output.with_features:
            output.gps_features.append(
                (present, np.full(len(present), mark_us), np.hstack([paths, neighbours])[present])
            )
        step_s = cadence.step_us // SECOND_US
        estimate = self.correlation.update(
            anchor_us // SECOND_US,
            mark_us / SECOND_US,
            step_s,
            social,
            partial(metres_from, planar=tracks.planar),
            fix_times_s=fix_times_s,
        )
        if len(together) > 1:
            measures = group_measures(
                track_m,
                headings(trail.offsets, trail_m, 0 * social),
                (mark_us - since_us) / SECOND_US,
                float(neighbours[together, 0].mean()),
            )
            output.add_herd_row("herd", mark_us, measures._asdict() | {"step_s": step_s})
            if estimate:
                output.add_herd_row("correlation", mark_us, _correlation_row(estimate))
        return True


def _correlation_row(estimate: Estimate) -> dict[str, object]:
    row = estimate._asdict()
    since_s = row.pop("regime_since_s")
    return row | {"regime_change": since_s is not None, "regime_since": since_s and since_s * SECOND_US}


def _trail_us(step_us: int) -> int:
    return max(TRAIL_US, TRAIL_STEPS * step_us)


def _mark_time_us(tracks: Tracks, cadence: Cadence, anchor_us: int) -> int:
    if cadence.fast:
        return anchor_us
    fixes = tracks.merged()
    return alignment.median_fix_time(fixes.offsets, fixes.time_us, anchor_us, *cadence.cell(anchor_us))
