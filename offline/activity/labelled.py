"""Labelled windows for training, cut by the engine itself so that training sees what serving sees."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.acceleration.resampling import WINDOW_US, Windows
from herdstream.models.activity.inputs import window_inputs
from herdstream.models.activity_features import LONGEST_SPAN
from herdstream.models.kernel import Bools, Ints
from herdstream.models.units import BEGINNING_US, DAY_US, END_US, HOUR_US
from herdstream.offline.activity.sample import LabelledWindows, Sample
from herdstream.offline.activity.timeline import Timeline
from herdstream.records import arrays
from herdstream.records.storage.commits import Stale, merge_spans
from herdstream.records.storage.snapshot import Snapshot, Span
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.engine.output import Output, WindowFeatures
from herdstream.streams.history.cores import ONE_CORE, Cores, OnRows
from herdstream.streams.history.replay import replay, split
from herdstream.streams.progress import OnProgress, no_progress

MAX_CARRIED_SAMPLES = 5_000_000
# Reading on through a pause this long costs less than warming up afresh.
_SHORT_PAUSE_US = 3 * HOUR_US


def has_samples(snapshot: Snapshot, time_us: Ints) -> Bools:
    """Roughly: whether each time is within a day of some piece of acceleration, as it is in any time zone."""
    groups = [piece.group for piece in snapshot.archive_pieces(None, ["samples"])]
    begun = np.searchsorted(np.sort([group.first_us - DAY_US for group in groups]), time_us)
    covered: Bools = begun > np.searchsorted(np.sort([group.last_us + DAY_US for group in groups]), time_us)
    return covered


def labelled_spans(snapshot: Snapshot, timeline: Timeline) -> list[Stale]:
    """Where labels are, so that a few in a season's archive do not cost a replay of the season."""
    bouts = merge_spans((Stale("", bout.start_us, bout.end_us) for bout in timeline.bouts), _SHORT_PAUSE_US)
    spans = []
    for herd_id in snapshot.herds():
        for bout in bouts:
            if snapshot.archive_pieces(herd_id, ["samples"], Span(bout.start_us, bout.end_us)):
                spans.append(Stale(herd_id, bout.start_us, bout.end_us))
        for piece in snapshot.archive_pieces(herd_id, ["samples"]):
            rows = snapshot.load(
                piece, Span(BEGINNING_US, END_US), ("time", "received_at", "activity").__contains__
            )
            if rows is not None and rows["activity"].null_count < len(rows):
                time_us = arrays.times_us(rows.filter(rows["activity"].is_valid()))
                spans.append(Stale(herd_id, int(time_us.min()) - WINDOW_US, int(time_us.max()) + 1))
    return merge_spans(spans, _SHORT_PAUSE_US)


def sample_windows(
    snapshot: Snapshot,
    spans: list[Stale],
    timeline: Timeline,
    span: int,
    *,
    gps: bool,
    on_progress: OnProgress = no_progress,
    cores: Cores = ONE_CORE,
) -> Sample:
    """The windows that have one label throughout, with their inputs over `span` windows."""
    stage = "Computing features" + f" over {3 * span} s" * (span != LONGEST_SPAN)
    sample = Sample()
    work = partial(_sample_in, timeline, span, gps)
    with cores.running(snapshot, spans, stage, on_progress) as running:
        started = [
            running.start(work, part)
            for each in spans
            for part in split(snapshot, each, running.share_of(each))
        ]
        while started:
            sample.join(started.pop(0)())
    on_progress(stage, 1.0)
    return sample


def _sample_in(
    timeline: Timeline, span: int, gps: bool, snapshot: Snapshot, part: Stale, on_rows: OnRows
) -> Sample:
    sample, model = Sample(), ActivityModel(LABEL_FREE.version, span=span, reads_gps=gps)
    carried: list[pa.Table] = []
    for output in replay(
        snapshot,
        part.herd_id,
        Span(part.start_us, part.end_us),
        lambda _: model,
        with_features=True,
        kinds=["fixes", "samples"] if gps else ["samples"],
    ):
        on_rows(sum(map(len, output.observations.values())))
        if rows := output.own_rows.get("samples"):
            carried.append(pa.table({"animal": rows.animal} | rows.columns("time", "activity")))
        if not carried:
            continue
        samples = arrays.join(carried)
        if found := output.window_features:
            start_us = found.windows.start_us
            own = found.select((start_us >= part.start_us) & (start_us < part.end_us))
            sample.animals_met.update(output.animal_ids)
            sample.add(output.herd_id, _label(output, own, samples, timeline))
            # Windows still to come start after the latest one here, less the longest that a burst can wait.
            samples = samples.filter(arrays.times_us(samples) >= start_us.max() - 3 * WINDOW_US)
        carried = [samples[-MAX_CARRIED_SAMPLES:]]
    return sample


def _label(output: Output, found: WindowFeatures, samples: pa.Table, timeline: Timeline) -> LabelledWindows:
    windows, features, context = found
    labels = _column_labels(windows, samples)
    if timeline.bouts:
        for animal, first, count in zip(
            *np.unique(windows.animal, return_index=True, return_counts=True), strict=True
        ):
            rows = slice(first, first + count)
            labels[rows] = timeline.lay_over(labels[rows], output.animal_ids[animal], windows.start_us[rows])
    known = pd.notna(labels)
    return LabelledWindows(
        window_inputs(features[known], context[known]),
        labels[known],
        np.array(output.animal_ids, object)[windows.animal[known]],
        windows.start_us[known],
        windows.rate_hz[known],
        np.ones(np.count_nonzero(known)),
    )


def _column_labels(windows: Windows, samples: pa.Table) -> NDArray[Any]:
    """The label that all of a window's samples have, or None."""
    if samples["activity"].null_count == len(samples):
        return np.full(len(windows.animal), None)
    labels, animal = arrays.single(samples["activity"]), samples["animal"].to_numpy()
    time_us = arrays.times_us(samples)
    order = np.lexsort([time_us, animal])
    codes = labels.indices.fill_null(-1).to_numpy()[order]
    changes = np.cumsum(np.diff(codes, prepend=codes[0]) != 0)
    # Records compare field by field, so one search finds a time among its own animal's samples.
    keys = np.rec.fromarrays([animal[order], time_us[order]])
    first, end = (
        np.searchsorted(keys, np.rec.fromarrays([windows.animal, windows.start_us + offset_us]))
        for offset_us in (0, WINDOW_US)
    )
    names = np.array([*labels.dictionary.to_pylist(), None], object)
    found: NDArray[Any] = names[np.where(changes[first] == changes[end - 1], codes[first], -1)]
    return found
