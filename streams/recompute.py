"""Run a span of a herd's archive through a fresh engine, and replace its results in one commit."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.alignment import MAX_INTERVAL_US, step_for
from herdstream.models.units import END_US, HOUR_US, MINUTE_US, SECOND_US, ceil_to, floor_to
from herdstream.records import arrays
from herdstream.records.draft import Draft
from herdstream.records.observations import NO_HERD, Observations
from herdstream.records.registry import Registry
from herdstream.records.results import REVISABLE, archived, result
from herdstream.records.snapshot import ALL_TIME, Snapshot, Span
from herdstream.records.store import FORMAT, Commit, Revision, Stale, merge_spans
from herdstream.streams.activity_model import LABEL_FREE, ActivityModel, load_activity_model
from herdstream.streams.engine import HerdEngine
from herdstream.streams.environment import Environment
from herdstream.streams.marks import look_ahead_us, look_back_us
from herdstream.streams.output import Output

# Covers a window's context of earlier windows, and the run that it starts in.
SAMPLES_MARGIN_US = 2 * MINUTE_US

ModelAt = Callable[[int], ActivityModel]


def affected_spans(snapshot: Snapshot, marks: Collection[Stale]) -> list[Stale]:
    """The whole hours whose results depend on observations in the marked spans, by herd and time.

    A span is `exact` if all its marks were.
    """
    exact = [_whole_hours(mark.herd_id, mark.start_us, mark.end_us) for mark in marks if mark.exact]
    widened = []
    for mark in merge_spans((mark for mark in marks if not mark.exact), HOUR_US):
        step_us = _longest_step_us(snapshot, mark.herd_id, Span(mark.start_us, mark.end_us))
        start_us = mark.start_us - max(look_ahead_us(step_us), SAMPLES_MARGIN_US)
        widened.append(
            _whole_hours(
                mark.herd_id,
                start_us,
                mark.end_us + (look_back_us(step_us) if step_us else SAMPLES_MARGIN_US),
            )
        )
    spans = [
        msgspec.structs.replace(span, exact=not any(map(span.covers, widened)))
        for span in merge_spans(exact + widened, 0)
    ]
    only_measured = {mark.herd_id for mark in marks} - {span.herd_id for span in spans}
    return spans + [Stale(herd_id) for herd_id in sorted(only_measured)]


def _whole_hours(herd_id: str, start_us: int, end_us: int) -> Stale:
    return Stale(herd_id, floor_to(start_us, HOUR_US), ceil_to(end_us, HOUR_US))


def _longest_step_us(snapshot: Snapshot, herd_id: str, span: Span) -> int:
    """The step of the slowest collar on either side of each end of a span; 0 with no fixes near."""
    longest_us = 0
    for edge_us in span:
        for side in (-1, 1):
            reach_us, interval_us = 10 * MINUTE_US, 0
            while not interval_us and reach_us < 32 * MAX_INTERVAL_US:
                interval_us = _fix_interval_us(
                    snapshot, herd_id, Span(*sorted((edge_us, edge_us + side * reach_us)))
                )
                reach_us *= 8
            longest_us = max(longest_us, step_for(min(interval_us, MAX_INTERVAL_US)) if interval_us else 0)
    return longest_us


def _fix_interval_us(snapshot: Snapshot, herd_id: str, span: Span) -> int:
    for _, observations in snapshot.observations({"fixes": span}, herd_id):
        time_us = arrays.times_us(observations["fixes"])
        animal = arrays.single(observations["fixes"]["animal_id"]).indices.to_numpy()
        order = np.lexsort([time_us, animal])
        intervals_us = np.diff(time_us[order])[np.diff(animal[order]) == 0]
        if np.count_nonzero(intervals_us) >= 3:
            return int(np.quantile(intervals_us[intervals_us > 0], 0.75))
    return 0


def replay(
    snapshot: Snapshot,
    herd_id: str,
    span: Span = ALL_TIME,
    model_at: ModelAt = lambda _: LABEL_FREE,
    *,
    with_features: bool = False,
) -> Iterator[Output]:
    """The outputs of a fresh engine over a span. They include the margins on which it warms up."""
    spans = dict.fromkeys(("fixes", "samples", "readings"), span)
    if span != ALL_TIME:
        step_us = _longest_step_us(snapshot, herd_id, span) or MINUTE_US
        spans["fixes"] = Span(span.start_us - look_back_us(step_us), span.end_us + look_ahead_us(step_us))
        spans["samples"] = Span(span.start_us - SAMPLES_MARGIN_US, span.end_us + SAMPLES_MARGIN_US)
    engine = HerdEngine(herd_id)
    model = LABEL_FREE
    for until_us, whole in snapshot.observations(spans, herd_id):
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


def _model_schedule(snapshot: Snapshot, span: Stale, reclassify: list[Span]) -> ModelAt:
    """An hour keeps the model that made it. New hours, and those to reclassify, get the active one."""
    registry = Registry(snapshot.store)
    active = registry.active().get("activity")
    load = cache(lambda version: load_activity_model(registry, version))
    stored: dict[int, str | None] = {}
    for table in snapshot.results("herd_hourly", span.herd_id, Span(span.start_us, span.end_us)):
        stored |= zip(arrays.times_us(table).tolist(), table["model"].to_pylist(), strict=True)
    starts_us = [each.start_us for each in reclassify]

    def model_at(hour_us: int) -> ActivityModel:
        place = bisect_right(starts_us, hour_us + HOUR_US - 1) - 1
        anew = place >= 0 and hour_us < reclassify[place].end_us
        return load(active if anew else stored.get(hour_us) or active)

    return model_at


def recompute(
    snapshot: Snapshot,
    span: Stale,
    reclassify: list[Span],
    on_rows: Callable[[int], None],
    *,
    with_estimates: bool,
) -> None:
    """Replace a herd's results over whole hours, and estimate the hours that have no estimate yet.

    `reclassify` holds spans in time order that do not overlap. The snapshot gains the new rows.
    """
    draft = Draft(snapshot.store)
    new_hours: list[pa.Table] = []
    flagged: Counter[str] = Counter()
    try:
        if not span.is_empty:
            model_at = _model_schedule(snapshot, span, reclassify)
            for output in replay(snapshot, span.herd_id, Span(span.start_us, span.end_us), model_at):
                for name, table in output.tables().items():
                    if name in REVISABLE and len(table := _within(table, span)):
                        draft.add(result(name), span.herd_id, table)
                        new_hours += [table] if name == "herd_hourly" else []
                        if output.flag_counts and "flag" in table.column_names:
                            flagged.update(
                                {
                                    each["values"]: each["counts"]
                                    for each in pc.value_counts(table["flag"]).to_pylist()
                                    if each["values"]
                                }
                            )
                draft.spill()
                on_rows(sum(map(len, output.observations.values())))
        if with_estimates and (estimates := _estimates(snapshot, span.herd_id, new_hours)):
            draft.add(result("environment"), span.herd_id, estimates)
        tainted_until_us = None
        if not span.exact and not span.is_empty:
            # The span itself can end far ahead, where it holds a flagged row from the future.
            newest_us = int(arrays.times_us(new_hours[-1]).max()) if new_hours else span.start_us
            step_us = _longest_step_us(snapshot, span.herd_id, Span(newest_us, newest_us)) or MINUTE_US
            tainted_until_us = min(span.end_us, ceil_to(newest_us + HOUR_US + look_back_us(step_us), HOUR_US))
        revision = Revision(span, snapshot.number, tainted_until_us, dict(flagged))
        commit = Commit(FORMAT, draft.write(), revision=revision)
    except BaseException:
        draft.discard()
        raise
    snapshot.include_rows(snapshot.store.append(commit, snapshot.number), commit)


def _within(table: pa.Table, span: Stale) -> pa.Table:
    time_us = arrays.times_us(table)
    inside = (time_us >= span.start_us) & (time_us < span.end_us)
    return table if inside.all() else table.filter(inside)


def _estimates(snapshot: Snapshot, herd_id: str, new_hours: list[pa.Table]) -> pa.Table | None:
    """Teach a fresh learner the herd's history, from its hourly conditions. Returns the rows that are news."""
    measured = [each for each in (herd_id, NO_HERD) if snapshot.pieces(archived("measurements"), each)]
    if not measured:
        return None
    hours: dict[int, dict[str, float]] = {}
    for table in (*snapshot.results("herd_hourly", herd_id), *new_hours):
        hours |= zip(arrays.times_us(table).tolist(), table.drop_columns("time").to_pylist(), strict=True)
    environment, output = Environment(), Output(herd_id, [])
    for each in measured:
        for _, observations in snapshot.observations({"measurements": ALL_TIME}, each):
            environment.admit(observations["measurements"], output)
    for start_us in sorted(hours):
        environment.close_hour(start_us, hours[start_us], snapshot.census.resolver, output)
    estimates = output.tables().get("environment")
    if estimates is None:
        return None
    given = {
        key
        for table in snapshot.results("environment", herd_id)
        for key in _keys(table.filter(table["estimate"].is_valid()))
    }
    return estimates.filter([key not in given for key in _keys(estimates)])


def _keys(estimates: pa.Table) -> Iterable[tuple[int, str]]:
    return zip(arrays.times_us(estimates).tolist(), estimates["variable"].to_pylist(), strict=True)
