"""One herd's fixes, aligned, partitioned and fitted."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from herdstream.models.correlation import partition as partitions
from herdstream.models.correlation.partition import Partition
from herdstream.models.correlation.partition_estimate import describe_segment
from herdstream.models.correlation.steps import Mark
from herdstream.models.correlation.tracks import LONGEST_STEP, HerdTracks
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.series import Series
from herdstream.models.units import SECOND_US
from herdstream.offline.correlation.advice import advise
from herdstream.offline.correlation.distances import Distances
from herdstream.offline.correlation.settings import Settings, in_words
from herdstream.records.errors import InputError

LEAST_STEPS = partitions.LEAST_WIDTH - 1
MAX_STEPS = 3_000_000
PROGRESS_MARKS = 2000
NOTABLE_GAP = 0.01  # Of the whole span.


class Unfit(InputError):
    """This herd's tracks give no result, though another's may."""


class Analysis(NamedTuple):
    herd_id: str
    facts: dict[str, Any]
    notes: list[str]
    segments: pd.DataFrame
    cuts: pd.DataFrame
    cuts_by_width: pd.DataFrame
    distances: pd.DataFrame
    gaps: pd.DataFrame  # The long spells with no step.


class _Steps(NamedTuple):
    terms: Floats
    starts_s: Floats
    ends_s: Floats
    rows_s: Floats  # The times of all marks, whether or not a step uses them.
    took_part: Bools


def analyse(
    herd_id: str, fixes: pd.DataFrame, settings: Settings, seed: int, on_share: Callable[[float], None]
) -> Analysis:
    tracks, animal_ids = _gather(fixes)
    step_us = tracks.choose_step_us() if settings.step_s is None else round(settings.step_s * SECOND_US)
    step_s = step_us / SECOND_US
    if step_us < 0.9 * min(tracks.interval_us, tracks.base_step_us):
        raise Unfit(
            f"--step {settings.step} is shorter than the fix interval of {in_words(tracks.interval_us / SECOND_US)}"
        )
    width, is_greedy = settings.find_width(step_s), settings.method == "greedy"
    distances = Distances(step_s, np.ptp(tracks.fixes.time_us) / SECOND_US, tracks.planar, seed)
    steps = _measure(tracks, step_us, distances, on_share, complete_rows=is_greedy)
    rows, durations_s = _number_rows(steps.rows_s, step_s), steps.ends_s - steps.starts_s
    if is_greedy:
        # corrMove's outer segments reach to the table's first and last rows, complete or not.
        steps.starts_s[0], steps.ends_s[-1] = steps.rows_s[[0, -1]]
        ends = np.searchsorted(steps.rows_s, np.append(steps.starts_s, steps.ends_s[-1]))
        partition = partitions.partition_greedily(steps.terms, rows[ends], width)
    else:
        partition = partitions.partition_optimally(steps.terms, width, settings.penalty)
    segments = pd.DataFrame(
        {"start": steps.starts_s[first], "end": steps.ends_s[last - 1]}
        | describe_segment(
            steps.terms[first:last],
            float(np.median(durations_s[first:last])),
            None if is_greedy else partition.dispersion,
        )
        for first, last in pairwise(partition.edges)
    )
    for column, end in (("first_row", "start"), ("last_row", "end")):
        segments[column] = rows[np.searchsorted(steps.rows_s, segments[end])]
        segments[end] = _as_times(segments[end].to_numpy())
    cuts, cuts_by_width = _describe_cuts(partition, steps)
    segments["stability"] = [np.nan, *cuts["stability"]]
    by_period = distances.table()
    by_period.insert(0, "time", _as_times(by_period.pop("time_s").to_numpy()))
    facts = {
        "animals": int(steps.took_part.sum()),
        "fix_interval_s": tracks.interval_us / SECOND_US,
        "step_s": step_s,
        "steps": len(steps.terms),
        "window": width,
        "widths_tried": partitions.list_widths(width),
        "penalty": partition.penalty,
        "dispersion": partition.dispersion._asdict(),
        "cuts_at_pace": partition.moved is None,
        "distance_period_s": distances.period_s,
        "tracked_share": durations_s.sum() / (steps.ends_s[-1] - steps.starts_s[0]),
    }
    absent = sorted(set(fixes["animal_id"].unique()) - set(animal_ids[steps.took_part]))
    notes = list(advise(facts, segments, absent, is_greedy))
    return Analysis(herd_id, facts, notes, segments, cuts, cuts_by_width, by_period, _find_gaps(steps))


def _gather(fixes: pd.DataFrame) -> tuple[HerdTracks, np.ndarray[Any, Any]]:
    has_degrees = fixes["lon"].notna()
    planar = bool(has_degrees.mean() < 0.5)
    axes = ["x", "y"] if planar else ["lon", "lat"]
    social = fixes[~fixes["solitary"]].dropna(subset=axes).drop_duplicates(["animal_id", "time"])
    social = social[social.duplicated("animal_id", keep=False)]
    animal, animal_ids = pd.factorize(social["animal_id"])
    if len(animal_ids) < 2:
        kind = "that are not solitary and " if fixes["solitary"].any() else "that "
        raise Unfit(f"correlation needs two animals {kind}have tracks, and it has {len(animal_ids)}")
    series = Series(
        np.append(0, np.bincount(animal).cumsum()),
        np.array(social["time"].dt.as_unit("us").astype(np.int64)),
        np.array(social[axes], np.float64, order="C"),
    )
    return HerdTracks(series, planar), np.asarray(animal_ids)


def _measure(
    tracks: HerdTracks,
    step_us: int,
    distances: Distances,
    on_share: Callable[[float], None],
    *,
    complete_rows: bool,
) -> _Steps:
    anchors_us, step_s = tracks.find_anchors_us(step_us), step_us / SECOND_US
    if len(anchors_us) > MAX_STEPS:
        raise Unfit(
            f"it has more than {MAX_STEPS:,} steps of {in_words(step_s)}; "
            "give a longer --step, or --start and --end"
        )
    rows_s: list[float] = []

    def marks() -> Iterator[Mark]:
        for mark in tracks.marks(step_us, anchors_us):
            rows_s.append(mark.time_s)
            if len(rows_s) % PROGRESS_MARKS == 0:
                on_share(len(rows_s) / len(anchors_us))
            if not complete_rows or np.isfinite(mark.positions).all():
                yield mark

    terms, spans_s = [], []
    for stride in tracks.strides(marks(), np.inf if complete_rows else LONGEST_STEP * step_s):
        terms.append(stride.terms)
        spans_s.append((stride.start.time_s, stride.end.time_s))
        distances.add(stride)
    if len(terms) < LEAST_STEPS:
        who = (
            "every animal takes, as the greedy method asks" if complete_rows else "two animals take together"
        )
        raise Unfit(
            f"there are {len(terms)} steps of {in_words(step_s)} that {who}, and {LEAST_STEPS} are needed"
        )
    starts_s, ends_s = np.array(spans_s).T
    return _Steps(np.array(terms), starts_s, ends_s, np.array(rows_s), distances.find_tracked())


def _number_rows(rows_s: Floats, step_s: float) -> Ints:
    """On a regular schedule, the rows at which no collar fixed count too."""
    apart = np.diff(rows_s) / step_s
    is_regular = np.mean(np.abs(apart - apart.round()) < 0.1) > 0.9
    return np.append(
        0, np.cumsum(np.maximum(apart.round(), 1) if is_regular else np.ones_like(apart))
    ).astype(np.int64)


def _find_gaps(steps: _Steps) -> pd.DataFrame:
    before_s, after_s = steps.ends_s[:-1], steps.starts_s[1:]
    is_long = after_s - before_s > NOTABLE_GAP * (steps.ends_s[-1] - steps.starts_s[0])
    return pd.DataFrame({"start": _as_times(before_s[is_long]), "end": _as_times(after_s[is_long])})


def _as_times(times_s: Floats) -> pd.DatetimeIndex:
    return pd.to_datetime(np.round(times_s * SECOND_US).astype(np.int64), unit="us", utc=True).round("ms")


def _describe_cuts(partition: Partition, steps: _Steps) -> tuple[pd.DataFrame, pd.DataFrame]:
    by_width = partitions.cut_at_other_widths(partition)
    cuts = pd.DataFrame(
        partitions.measure_stability(partition, by_width), columns=["stability", "narrowest", "widest"]
    )
    cuts.insert(0, "time", _as_times(steps.starts_s[partition.cuts]))
    if partition.intervals is not None:
        # A cut at a gap may lie anywhere in it.
        cuts.insert(1, "time_low", _as_times(steps.ends_s[partition.intervals[:, 0] - 1]))
        cuts.insert(2, "time_high", _as_times(steps.starts_s[partition.intervals[:, 1]]))
    cuts["gain"] = partition.compute_gains()
    widths = np.repeat(list(by_width), list(map(len, by_width.values())))
    return cuts, pd.DataFrame(
        {"window": widths, "time": _as_times(steps.starts_s[np.concatenate(list(by_width.values()))])}
    )
