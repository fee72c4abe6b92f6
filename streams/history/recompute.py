"""Replace a herd's results over a span, in one commit."""

from bisect import bisect_right
from collections import Counter
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from herdstream.models.units import HOUR_US, MINUTE_US, ceil_to
from herdstream.records import arrays
from herdstream.records.results import REVISABLE, result
from herdstream.records.storage.commits import FORMAT, Commit, DataFile, Revision, Stale
from herdstream.records.storage.draft import Draft
from herdstream.records.storage.registry import Registry
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.engine.marks import look_back_us
from herdstream.streams.history.cores import OnRows, Running
from herdstream.streams.history.estimates import new_estimates
from herdstream.streams.history.online import FilePass
from herdstream.streams.history.replay import ModelAt, longest_step_us, replay, split
from herdstream.streams.live.loading import Published, shared_model


def _model_schedule(snapshot: Snapshot, span: Stale, reclassify: list[Span], active: str) -> ModelAt:
    """An hour keeps the model that made it. New hours, and those to reclassify, get the active one."""
    registry = Registry(snapshot.store)
    stored: dict[int, str | None] = {}
    for table in snapshot.results("herd_hourly", span.herd_id, Span(span.start_us, span.end_us)):
        stored |= zip(arrays.times_us(table).tolist(), table["model"].to_pylist(), strict=True)
    starts_us = [each.start_us for each in reclassify]

    @cache
    def load(version: str) -> ActivityModel:
        if version == LABEL_FREE.version:
            return LABEL_FREE
        model: ActivityModel = shared_model(registry, version).model
        return model

    def model_at(hour_us: int) -> ActivityModel:
        place = bisect_right(starts_us, hour_us + HOUR_US - 1) - 1
        anew = place >= 0 and hour_us < reclassify[place].end_us
        return load(active if anew else stored.get(hour_us) or active)

    return model_at


class _Part(NamedTuple):
    """The results of part of a span: written, and not yet committed."""

    files: list[DataFile]
    herd_hours: list[pa.Table]
    flagged: Counter[str]


def _compute(snapshot: Snapshot, span: Stale, on_rows: OnRows, reclassify: list[Span], active: str) -> _Part:
    draft = Draft(snapshot.store)
    part = _Part([], [], Counter())
    try:
        model_at = _model_schedule(snapshot, span, reclassify, active)
        for output in replay(snapshot, span.herd_id, Span(span.start_us, span.end_us), model_at):
            for name, table in output.tables().items():
                if name in REVISABLE and len(table := arrays.within(table, span.start_us, span.end_us)):
                    draft.add(result(name), span.herd_id, table)
                    if name == "herd_hourly":
                        part.herd_hours.append(table)
                    elif output.flag_counts and "flag" in table.column_names:
                        counts = pc.value_counts(table["flag"]).to_pylist()
                        part.flagged.update(
                            {each["values"]: each["counts"] for each in counts if each["values"]}
                        )
            draft.spill()
            on_rows(sum(map(len, output.observations.values())))
        return part._replace(files=draft.write())
    except BaseException:
        draft.discard()
        raise


class Recomputation:
    """Replaces a herd's results over whole hours. It starts at once where threads or processes do the work."""

    def __init__(self, cores: Running, span: Stale, reclassify: list[Span], published: Published) -> None:
        """`reclassify` holds spans in time order that do not overlap."""
        self.span, self._snapshot, self._published = span, cores.snapshot, published
        parts = [] if span.is_empty else split(cores.snapshot, span, cores.share_of(span))
        compute = partial(_compute, reclassify=reclassify, active=published.activity.version)
        self._parts = [cores.start(compute, part) for part in parts]
        # Files are marked for reclassifying. Other late data have been through a live engine's online stages.
        self._file_pass = None
        if any(each.meets(span.start_us, span.end_us - 1) for each in reclassify) and not span.is_empty:
            self._file_pass = FilePass(cores.snapshot, span, published)

    def commit(self, after: int, *, with_estimates: bool) -> int:
        """Also estimates the hours that have no estimate yet, if asked to. The snapshot gains the new rows.

        No compaction has begun between the snapshot and the commit `after`. Returns the new commit's number.
        """
        snapshot, herd_id = self._snapshot, self.span.herd_id
        draft = Draft(snapshot.store)
        new_hours: list[pa.Table] = []
        flagged: Counter[str] = Counter()
        try:
            while self._parts:
                part = self._parts.pop(0)()
                draft.files += part.files
                new_hours += part.herd_hours
                flagged += part.flagged
            # The stages that follow read the new rows, and commit their own together with them.
            snapshot.include_rows(
                snapshot.number + 1,
                Commit(FORMAT, list(draft.files), revision=Revision(self.span, snapshot.number)),
            )
            revised = len(draft.files)
            if with_estimates and (estimates := new_estimates(snapshot, herd_id, self._published)):
                draft.add(result("environment"), herd_id, estimates)
            if self._file_pass:
                self._file_pass.add_to(draft)
            commit = Commit(
                FORMAT,
                revision=Revision(
                    self.span, snapshot.number, self._tainted_until_us(new_hours), dict(flagged)
                ),
            )
            number = draft.commit(commit, after, lambda other: other.barrier)
            snapshot.include_rows(number, Commit(FORMAT, commit.files[revised:]))
        except BaseException:
            draft.discard()
            raise
        if self._file_pass:
            self._file_pass.keep_states()
        return number

    def _tainted_until_us(self, new_hours: list[pa.Table]) -> int | None:
        span = self.span
        if span.exact or span.is_empty:
            return None
        # The span itself can end far ahead, where it holds a flagged row from the future.
        newest_us = int(arrays.times_us(new_hours[-1]).max()) if new_hours else span.start_us
        step_us = longest_step_us(self._snapshot, span.herd_id, Span(newest_us, newest_us)) or MINUTE_US
        return min(span.end_us, ceil_to(newest_us + HOUR_US + look_back_us(step_us), HOUR_US))
