"""Run a span of a herd's archive through a fresh engine, and replace its results in one commit."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from herdstream.models.alignment import MAX_INTERVAL_US, step_for
from herdstream.models.units import END_US, HOUR_US, MINUTE_US, SECOND_US, ceil_to, floor_to
from herdstream.records import arrays
from herdstream.records.draft import Draft
from herdstream.records.observations import Observations
from herdstream.records.registry import Registry
from herdstream.records.results import REVISABLE, archived, result
from herdstream.records.snapshot import ALL_TIME, Snapshot, Span
from herdstream.records.store import FORMAT, Commit, Revision, Stale
from herdstream.streams.activity_model import LABEL_FREE, ActivityModel, load_activity_model
from herdstream.streams.engine import HerdEngine
from herdstream.streams.environment import Environment
from herdstream.streams.marks import look_ahead_us, look_back_us
from herdstream.streams.output import Output

# Covers a window's context of earlier windows, and the run that it starts in.
SAMPLES_MARGIN_US = 2 * MINUTE_US

ModelAt = Callable[[int], ActivityModel]
OnOutput = Callable[[Output], None]


def affected_spans(snapshot: Snapshot, marks: Collection[Stale]) -> list[Stale]:
    """The whole hours whose results depend on observations in the marked spans, merged where they meet."""
    spans = []
    for mark in merge_spans(marks, HOUR_US):
        step_us = _longest_step_us(snapshot, mark.herd_id, Span(mark.start_us, mark.end_us))
        start_us = mark.start_us - max(look_ahead_us(step_us), SAMPLES_MARGIN_US)
        end_us = mark.end_us + (look_back_us(step_us) if step_us else SAMPLES_MARGIN_US)
        spans.append(Stale(mark.herd_id, floor_to(start_us, HOUR_US), ceil_to(end_us, HOUR_US)))
    only_measured = {mark.herd_id for mark in marks} - {span.herd_id for span in spans}
    return merge_spans(spans, 0) + [Stale(herd_id) for herd_id in sorted(only_measured)]


def merge_spans(spans: Iterable[Stale], gap_us: int) -> list[Stale]:
    """Join each herd's spans that are at most a gap apart, and leave out empty ones."""
    merged: list[Stale] = []
    for span in sorted(
        (span for span in spans if not span.is_empty), key=lambda span: (span.herd_id, span.start_us)
    ):
        if merged and (last := merged[-1]).herd_id == span.herd_id and span.start_us <= last.end_us + gap_us:
            merged[-1] = Stale(span.herd_id, last.start_us, max(last.end_us, span.end_us))
        else:
            merged.append(span)
    return merged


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
    spans = {"fixes": span, "samples": span}
    if span != ALL_TIME:
        step_us = _longest_step_us(snapshot, herd_id, span) or MINUTE_US
        spans["fixes"] = Span(span.start_us - look_back_us(step_us), span.end_us + look_ahead_us(step_us))
        spans["samples"] = Span(span.start_us - SAMPLES_MARGIN_US, span.end_us + SAMPLES_MARGIN_US)
    engine = HerdEngine(herd_id)
    model = LABEL_FREE
    for until_us, whole in snapshot.observations(spans, herd_id):
        for clock_us, observations, model in _by_model(whole, until_us, model_at):
            engine.observe(observations, played=True)
            yield engine.tick(clock_us, model, with_features=with_features)
    yield engine.tick(END_US, model, with_features=with_features)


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
    model = model_at(hours_us[0])
    for hour_us in hours_us:
        if model_at(hour_us) is not model and (cut_us := hour_us + SECOND_US) < until_us:
            early = {kind: arrays.times_us(table) < cut_us for kind, table in whole.items()}
            yield (
                cut_us,
                {kind: table.filter(early[kind]) for kind, table in whole.items() if early[kind].any()},
                model,
            )
            whole = {
                kind: table.filter(~early[kind]) for kind, table in whole.items() if not early[kind].all()
            }
            model = model_at(hour_us)
    yield until_us, whole, model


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
    snapshot: Snapshot, span: Stale, reclassify: Iterable[Span] = (), on_output: OnOutput = lambda _: None
) -> int:
    """Replace a herd's results over whole hours, and estimate the hours that have no estimate yet.

    `reclassify` holds spans that do not overlap. Returns the number of the commit.
    """
    draft = Draft(snapshot.store)
    new_hours: list[pa.Table] = []
    try:
        if not span.is_empty:
            model_at = _model_schedule(snapshot, span, sorted(reclassify))
            for output in replay(snapshot, span.herd_id, Span(span.start_us, span.end_us), model_at):
                for name, table in output.tables().items():
                    if name in REVISABLE and len(table := _within(table, span)):
                        draft.add(result(name), span.herd_id, table)
                        new_hours += [table] if name == "herd_hourly" else []
                draft.spill()
                on_output(output)
        if estimates := _estimates(snapshot, span.herd_id, new_hours):
            draft.add(result("environment"), span.herd_id, estimates)
        commit = Commit(FORMAT, draft.write(), revision=Revision(span, snapshot.number))
    except BaseException:
        draft.discard()
        raise
    return snapshot.store.append(commit, snapshot.number)


def _within(table: pa.Table, span: Stale) -> pa.Table:
    time_us = arrays.times_us(table)
    inside = (time_us >= span.start_us) & (time_us < span.end_us)
    return table if inside.all() else table.filter(inside)


def _estimates(snapshot: Snapshot, herd_id: str, new_hours: list[pa.Table]) -> pa.Table | None:
    """Teach a fresh learner the herd's history, from its hourly conditions. Returns the rows that are news."""
    if not snapshot.pieces(archived("measurements"), herd_id):
        return None
    hours: dict[int, dict[str, float]] = {}
    for table in (*snapshot.results("herd_hourly", herd_id), *new_hours):
        hours |= zip(arrays.times_us(table).tolist(), table.drop_columns("time").to_pylist(), strict=True)
    environment, output = Environment(), Output(herd_id, [])
    for _, observations in snapshot.observations({"measurements": ALL_TIME}, herd_id):
        environment.admit(observations["measurements"], output)
    for start_us in sorted(hours):
        environment.close_hour(start_us, hours[start_us], output)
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
