"""A span of a herd's archive through a fresh engine, and how far results reach beyond a span."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import chain, pairwise, product

import msgspec
import numpy as np

from herdstream.models.positions.alignment import (
    LONGEST_BURST_US,
    MAX_INTERVAL_US,
    animal_interval_us,
    step_for,
)
from herdstream.models.units import END_US, HOUR_US, MINUTE_US, SECOND_US, ceil_to, floor_to
from herdstream.records import arrays
from herdstream.records.identity import distinct_collars
from herdstream.records.observations import Observations
from herdstream.records.results import archived
from herdstream.records.storage.commits import Stale, merge_spans
from herdstream.records.storage.snapshot import ALL_TIME, Snapshot, Span
from herdstream.streams.bulk import read_ahead
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.engine.herd import HerdEngine
from herdstream.streams.engine.marks import look_ahead_us, look_back_us
from herdstream.streams.engine.output import Output

# Covers a window's context of earlier windows, and the run that it starts in.
SAMPLES_MARGIN_US = 2 * MINUTE_US
# About how many samples take the engine as long as one fix, where they come every few seconds and otherwise.
FAST_FIX_COST, SLOW_FIX_COST = 8, 200

ModelAt = Callable[[int], ActivityModel]


def affected_spans(snapshot: Snapshot, marks: Collection[Stale]) -> list[Stale]:
    """The whole hours whose results depend on observations in the marked spans, by herd and time.

    A span is `exact` if all its marks were.
    """
    exact = [_whole_hours(mark.herd_id, mark.start_us, mark.end_us) for mark in marks if mark.exact]
    widened = defaultdict(list)
    for mark in merge_spans((mark for mark in marks if not mark.exact), HOUR_US):
        step_us = longest_step_us(snapshot, mark.herd_id, Span(mark.start_us, mark.end_us))
        start_us = mark.start_us - max(look_ahead_us(step_us), SAMPLES_MARGIN_US)
        widened[mark.herd_id].append(
            _whole_hours(
                mark.herd_id,
                start_us,
                mark.end_us + (look_back_us(step_us) if step_us else SAMPLES_MARGIN_US),
            )
        )
    spans = [
        msgspec.structs.replace(
            span, exact=not any(span.covers(snapshot.census.retained(each)) for each in widened[span.herd_id])
        )
        for span in merge_spans(map(snapshot.census.retained, chain(exact, *widened.values())), 0)
    ]
    only_measured = {mark.herd_id for mark in marks} - {span.herd_id for span in spans}
    return spans + [Stale(herd_id) for herd_id in sorted(only_measured)]


def _whole_hours(herd_id: str, start_us: int, end_us: int) -> Stale:
    return Stale(herd_id, floor_to(start_us, HOUR_US), ceil_to(end_us, HOUR_US))


def longest_step_us(snapshot: Snapshot, herd_id: str, span: Span) -> int:
    """The longest step that the herd can have on either side of each end of a span; 0 with no fixes near."""
    collars = snapshot.collars_of(herd_id)
    longest_us = 0
    for edge_us, side in product(set(span), (-1, 1)):
        # A fast collar shows its interval at once, so look further until most collars have.
        reach_us, intervals_us = 10 * MINUTE_US, np.empty(0, np.int64)
        while 2 * len(intervals_us) <= collars and reach_us < 32 * MAX_INTERVAL_US:
            intervals_us = _fix_intervals_us(
                snapshot, herd_id, Span(*sorted((edge_us, edge_us + side * reach_us)))
            )
            if len(intervals_us):
                longest_us = max(longest_us, step_for(int(np.quantile(intervals_us, 0.75, method="higher"))))
            reach_us *= 8
    return longest_us


def _fix_intervals_us(snapshot: Snapshot, herd_id: str, span: Span) -> arrays.Times:
    """The interval of each collar that shows one in the first slice of a span."""
    for _, observations in snapshot.observations({"fixes": span}, herd_id):
        time_us = arrays.times_us(observations["fixes"])
        collar = distinct_collars(observations["fixes"])[1]
        order = np.lexsort([time_us, collar])
        tracks_us = map(np.unique, np.split(time_us[order], np.flatnonzero(np.diff(collar[order])) + 1))
        # A few fixes close together may be just one burst.
        shown = [each for each in tracks_us if len(each) > 3 and each[-1] - each[0] > LONGEST_BURST_US]
        intervals_us = np.array([animal_interval_us(each, int(each[-1])) for each in shown], np.int64)
        return intervals_us.compress(intervals_us > 0)
    return np.empty(0, np.int64)


def replay(
    snapshot: Snapshot,
    herd_id: str,
    span: Span = ALL_TIME,
    model_at: ModelAt = lambda _: LABEL_FREE,
    *,
    with_features: bool = False,
    kinds: Collection[str] = ("fixes", "samples", "readings"),
    new_engine: Callable[[str], HerdEngine] = HerdEngine,
) -> Iterator[Output]:
    """The outputs of a fresh engine over a span. They include the margins on which it warms up."""
    spans = dict.fromkeys(("fixes", "samples", "readings"), span)
    if span != ALL_TIME:
        step_us = longest_step_us(snapshot, herd_id, span) or MINUTE_US
        spans["fixes"] = Span(span.start_us - look_back_us(step_us), span.end_us + look_ahead_us(step_us))
        spans["samples"] = Span(span.start_us - SAMPLES_MARGIN_US, span.end_us + SAMPLES_MARGIN_US)
    engine = new_engine(herd_id)
    model = LABEL_FREE
    slices = snapshot.observations({kind: spans[kind] for kind in kinds}, herd_id)
    for until_us, whole in read_ahead(slices):
        for clock_us, observations, model in _by_model(whole, until_us, model_at):
            engine.observe(observations, played=True)
            yield from engine.ticks(clock_us, model, snapshot.census.resolver, with_features=with_features)
    yield from engine.ticks(END_US, model, snapshot.census.resolver, with_features=with_features)


def _by_model(
    whole: Observations, until_us: int, model_at: ModelAt
) -> Iterator[tuple[int, Observations, ActivityModel]]:
    """Cut a slice where its hours' models differ, a second into the new hour so the old one's windows close."""
    sample_times_us = arrays.times_us(whole["samples"]) if "samples" in whole else np.array([until_us])
    first_us, last_us = int(sample_times_us.min()) - SECOND_US, int(sample_times_us.max())
    if last_us - first_us < 1000 * HOUR_US:
        hours_us = list(range(floor_to(first_us, HOUR_US), last_us + 1, HOUR_US))
    else:
        hours_us = (np.unique(sample_times_us // HOUR_US) * HOUR_US).tolist()
    changes_us = [
        hour_us + SECOND_US
        for earlier_us, hour_us in pairwise(hours_us)
        if model_at(hour_us) is not model_at(earlier_us) and hour_us + SECOND_US < until_us
    ]
    models = map(model_at, [hours_us[0], *(cut_us - SECOND_US for cut_us in changes_us)])
    yield from zip([*changes_us, until_us], arrays.cut_in_time(whole, changes_us), models, strict=True)


def split(snapshot: Snapshot, span: Stale, parts: int) -> list[Stale]:
    """Up to so many spans of whole hours and like size, none so short that warming up outweighs it."""
    pieces = snapshot.archive_pieces(span.herd_id, span=Span(span.start_us, span.end_us)) if parts > 1 else []
    groups = sorted(
        (piece.group.first_us, piece.group.rows, piece.table == archived("samples"))
        for piece in pieces
        if span.start_us <= piece.group.first_us < END_US
    )
    if not groups:
        return [span]
    starts_us, rows, of_samples = np.array(groups).T
    edges_us = [span.start_us]
    for place in np.searchsorted(np.cumsum(rows), np.arange(1, parts) * rows.sum() / parts):
        cut_us = floor_to(int(starts_us[place]) + HOUR_US // 2, HOUR_US)
        step_us = longest_step_us(snapshot, span.herd_id, Span(cut_us, cut_us))
        # Only fixes are warmed up on.
        fixes_cost = rows[of_samples == 0].sum() * (FAST_FIX_COST if step_us <= MINUTE_US else SLOW_FIX_COST)
        fixes_share = fixes_cost / (fixes_cost + rows[of_samples == 1].sum()) if step_us else 0
        warm_up_us = fixes_share * min(look_back_us(step_us or MINUTE_US), cut_us - int(starts_us[0]))
        if cut_us < span.end_us and cut_us - max(edges_us[-1], int(starts_us[0])) > 2 * warm_up_us >= 0:
            edges_us.append(cut_us)
    return [Stale(span.herd_id, start_us, end_us) for start_us, end_us in pairwise([*edges_us, span.end_us])]
