"""Labelled windows for training, cut by the engine itself so that training sees what serving sees."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.kernel import Floats32, Ints
from herdstream.models.resampling import WINDOW_US
from herdstream.models.units import BEGINNING_US, END_US
from herdstream.records import arrays
from herdstream.records.commits import Stale
from herdstream.records.errors import InputError
from herdstream.records.reading import ReadOptions
from herdstream.records.snapshot import Snapshot, Span
from herdstream.streams.cores import ONE_CORE, Cores, OnRows
from herdstream.streams.importing import staged
from herdstream.streams.output import Output, WindowFeatures
from herdstream.streams.progress import OnProgress, no_progress
from herdstream.streams.replay import replay, split

MAX_CARRIED_SAMPLES = 5_000_000


class LabelledWindows(NamedTuple):
    features: Floats32
    context: Floats32
    labels: NDArray[Any]
    herds: NDArray[Any]
    animals: NDArray[Any]
    time_us: Ints
    rate_hz: Floats32


def labelled_windows(frame: pd.DataFrame) -> LabelledWindows:
    with staged([frame], ReadOptions(), no_progress) as (snapshot, _):
        return archived_labelled_windows(snapshot, no_progress)


def _labelled_in(snapshot: Snapshot, span: Stale, on_rows: OnRows) -> list[LabelledWindows]:
    parts = []
    carried: list[pa.Table] = []
    for output in replay(
        snapshot, span.herd_id, Span(span.start_us, span.end_us), with_features=True, kinds=["samples"]
    ):
        on_rows(sum(map(len, output.observations.values())))
        if rows := output.own_rows.get("samples"):
            carried.append(pa.table({"animal": rows.animal} | rows.columns("time", "activity")))
        if not carried:
            continue
        samples = arrays.join(carried)
        if found := output.window_features:
            start_us = found.windows.start_us
            if samples["activity"].null_count < len(samples):
                parts.append(
                    _label(
                        output, found.select((start_us >= span.start_us) & (start_us < span.end_us)), samples
                    )
                )
            # Windows still to come start after the latest one here, less the longest that a burst can wait.
            samples = samples.filter(arrays.times_us(samples) >= start_us.max() - 3 * WINDOW_US)
        carried = [samples[-MAX_CARRIED_SAMPLES:]]
    return parts


def archived_labelled_windows(
    snapshot: Snapshot, on_progress: OnProgress, cores: Cores = ONE_CORE
) -> LabelledWindows:
    """The windows in which every sample has the same label, by herd, animal and time."""
    spans = [Stale(herd_id, BEGINNING_US, END_US) for herd_id in snapshot.herds()]
    with cores.running(snapshot, spans, "Computing features", on_progress) as running:
        started = [
            running.start(_labelled_in, part)
            for span in spans
            for part in split(snapshot, span, running.share_of(span))
        ]
        parts = [part for wait in started for part in wait()]
    on_progress("Computing features", 1.0)
    if not any(len(part.labels) for part in parts):
        raise InputError(
            "there are no labelled windows: training needs acc_x, acc_y and acc_z in m/s² at 5 Hz or more, "
            "and a column activity that keeps one label for at least 3 s"
        )
    found = LabelledWindows(*map(np.concatenate, zip(*parts, strict=True)))
    del parts, started
    # A fixed order, so that the fit does not depend on how the work was shared out.
    order = np.lexsort(
        [found.time_us, *(pd.factorize(ids, sort=True)[0] for ids in (found.animals, found.herds))]
    )
    return LabelledWindows._make(column[order] for column in found)


def _label(output: Output, found: WindowFeatures, samples: pa.Table) -> LabelledWindows:
    windows, features, context = found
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
    pure = (changes[first] == changes[end - 1]) & (codes[first] >= 0)
    return LabelledWindows(
        features[pure],
        context[pure],
        np.array(labels.dictionary.to_pylist(), object)[codes[first][pure]],
        np.full(np.count_nonzero(pure), output.herd_id, object),
        np.array(output.animal_ids, object)[windows.animal[pure]],
        windows.start_us[pure],
        windows.rate_hz[pure],
    )
