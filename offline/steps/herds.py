"""Fixes on the study's plane, and the choice of how to cut them into steps."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.steps.paths import StepRule, Tracks
from herdstream.models.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US, duration_text
from herdstream.offline.steps.settings import AUTO, StepSettings
from herdstream.records.errors import InputError
from herdstream.records.habitat.plane import Plane

STEP_M = 5.0
# Slower fixes than this overshoot a 5 m step, and shorter runs of fast ones hold too few steps.
FAST_US, LEAST_RUN_US = 10 * SECOND_US, 5 * MINUTE_US
LEAST_GAP_US, GAP_INTERVALS = 30 * SECOND_US, 5
ROUND_INTERVALS_US = MINUTE_US * np.array([0.5, 1, 2, 3, 5, 10, 15, 20, 30, *(60 * np.r_[1:14, 24])])
SHARE_SERVED, WORTHWHILE_STEPS = 0.85, 50
SAMPLE = 200_000
SIGHTINGS_A_STEP = 8


@dataclass(frozen=True)
class Herd:
    herd_id: str
    animal_ids: list[str]
    solitary: Bools
    tracks: Tracks


@dataclass(frozen=True)
class Range:
    """Where and when the study was."""

    plane: Plane
    low: Floats
    high: Floats
    centre: Floats
    first_us: int
    last_us: int

    def outline(self, margin_m: float) -> Floats:
        """Points all over the range, since its edges are curved in other projections."""
        x, y = np.linspace(self.low - margin_m, self.high + margin_m, 17).T
        return np.stack(np.meshgrid(x, y), axis=2).reshape(-1, 2)


def herds_of(fixes: pd.DataFrame) -> tuple[list[Herd], Range]:
    """From fixes by animal and time."""
    planar = fixes["lon"].isna()
    if planar.any() and not planar.all():
        raise InputError(
            f"{fixes['animal_id'][planar].iloc[0]!r} has only x and y, and others have lon and lat. "
            "Give --crs, or fit them apart."
        )
    columns = ["x", "y"] if planar.all() else ["lon", "lat"]
    stride = len(fixes) // SAMPLE + 1
    plane = Plane() if planar.all() else Plane.around(fixes.iloc[::stride][columns].to_numpy())
    herds = []
    for herd_id in fixes["herd_id"].cat.categories:
        own = fixes if len(fixes["herd_id"].cat.categories) == 1 else fixes[fixes["herd_id"] == herd_id]
        codes = own["animal_id"].cat.codes.to_numpy()
        offsets = np.r_[0, np.flatnonzero(np.diff(codes)) + 1, len(codes)]
        xy = np.empty((len(own), 2))
        for first in range(0, len(own), SAMPLE):
            xy[first : first + SAMPLE] = plane.from_lon_lat(
                own.iloc[first : first + SAMPLE][columns].to_numpy()
            )
        time_us = np.array(own["time"].dt.as_unit("us").astype("int64"))
        firsts = own.iloc[offsets[:-1]]
        herds.append(
            Herd(
                herd_id,
                list(firsts["animal_id"]),
                firsts["solitary"].to_numpy(bool),
                Tracks(offsets, time_us, xy),
            )
        )
    every = [herd.tracks for herd in herds]
    return herds, Range(
        plane,
        np.nanmin([[axis.min() for axis in each.xy.T] for each in every], axis=0),
        np.nanmax([[axis.max() for axis in each.xy.T] for each in every], axis=0),
        np.nanmedian(np.concatenate([each.xy[::stride] for each in every]), axis=0),
        min(int(each.time_us.min()) for each in every),
        max(int(each.time_us.max()) for each in every),
    )


def _intervals_us(herds: list[Herd]) -> list[Ints]:
    return [
        np.diff(herd.tracks.time_us[first : min(end, first + SAMPLE)])
        for herd in herds
        for first, end in zip(herd.tracks.offsets, herd.tracks.offsets[1:], strict=False)
        if end - first > 1
    ]


def _typical(values: list[Ints]) -> int:
    """The middle animal's middle value, and never a mean of two schedules."""
    middles = [np.quantile(each, 0.5, method="lower") for each in values if len(each)]
    return int(np.quantile(middles, 0.5, method="higher")) if middles else 0


def _rounded_us(interval_us: int) -> int:
    nearest_us = ROUND_INTERVALS_US[np.abs(np.log(ROUND_INTERVALS_US / interval_us)).argmin()]
    if abs(nearest_us - interval_us) <= 0.05 * interval_us:
        return int(nearest_us)
    return max(round(interval_us / SECOND_US), 1) * SECOND_US


def _shared_step_us(intervals_us: list[Ints], usual_us: int) -> int:
    """Where collars differ, the shortest step that nearly as many animals can supply as any."""
    own_us = np.array([_rounded_us(max(_typical([each]), 1)) for each in intervals_us])
    fixes = np.array(list(map(len, intervals_us)))
    tried_us = np.unique(np.r_[_rounded_us(usual_us), own_us[own_us > usual_us]])[:, None]
    served = ((tried_us % own_us == 0) & (fixes * own_us >= WORTHWHILE_STEPS * tried_us)).sum(axis=1)
    return int(tried_us[(served >= SHARE_SERVED * served.max()).argmax(), 0])


def utc_offset_us(study: Range, timezone: str | None) -> int:
    """One offset for the whole study, as animals keep no summer time."""
    if timezone is not None:
        first = (
            pd.Timestamp(study.first_us, unit="us", tz="UTC").to_pydatetime().astimezone(ZoneInfo(timezone))
        )
        return int(pd.Timedelta(first.utcoffset() or 0).total_seconds()) * SECOND_US
    if study.plane.crs is None:
        return 0
    return round(float(study.plane.to_lon_lat(study.centre)[0]) / 360 * DAY_US / MINUTE_US) * MINUTE_US


def choose_rule(herds: list[Herd], settings: StepSettings, offset_us: int) -> tuple[StepRule, int, str]:
    """The rule, the usual interval between fixes, and a sentence on them."""
    intervals_us = _intervals_us(herds)
    if not intervals_us:
        raise InputError("no animal has more than one good fix, so there are no steps")
    interval_us = max(_typical(intervals_us), 1)
    gap_us = max(LEAST_GAP_US, GAP_INTERVALS * interval_us)
    usual_us = _rounded_us(interval_us) if interval_us > SECOND_US else interval_us
    rate = f"Fixes come about every {duration_text(usual_us)}"
    every_us = settings.microseconds("every")
    if every_us is None:
        gaps_us = [each[each > gap_us] for each in intervals_us]
        run_us = sum(int(each[each <= gap_us].sum()) for each in intervals_us) / sum(
            len(each) + 1 for each in gaps_us
        )
        in_bursts = run_us < LEAST_RUN_US and _typical(gaps_us) > run_us
        in_time = in_bursts or settings.every or settings.tolerance
        if settings.distance or (interval_us <= FAST_US and not in_time):
            rule = StepRule(float(settings.distance or STEP_M), gap_us=gap_us, utc_offset_us=offset_us)
            why = ". Steps are" if settings.distance else ", so steps are"
            other = "" if settings.distance else "; --every gives steps in time"
            return rule, interval_us, f"{rate}{why} by distance, of {rule.distance_m:g} m{other}."
        if in_bursts:
            starts_us = [np.diff(np.cumsum(each)[each > gap_us]) for each in intervals_us]
            interval_us = _typical(starts_us) or _typical(gaps_us)
            rate = f"Fixes come in bursts, about every {duration_text(_rounded_us(interval_us))}"
        every_us = _rounded_us(interval_us) if in_bursts else _shared_step_us(intervals_us, interval_us)
        if every_us != _rounded_us(interval_us):
            rate += ", and more slowly from some collars"
    late_us = settings.microseconds("tolerance") or min(every_us // 5, HOUR_US)
    if 2 * late_us >= every_us:
        raise InputError(f"--tolerance must be under half of a step's {duration_text(every_us)}")
    # With fixes to spare, taking the first within the tolerance would make every step short.
    early_us = min(late_us, interval_us // 2)
    rule = StepRule(
        0.0, every_us, early_us, late_us, every_us + late_us, offset_us, every_us // SIGHTINGS_A_STEP
    )
    why = ". Steps are" if settings.every not in (None, AUTO) else ", so steps are"
    return (
        rule,
        interval_us,
        f"{rate}{why} in time, of {duration_text(every_us)} give or take {duration_text(late_us)}.",
    )
