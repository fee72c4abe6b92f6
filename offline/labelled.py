"""Labelled windows for training, cut by the engine itself so that training sees what serving sees."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from herdstream.models.kernel import Floats32, Ints
from herdstream.models.resampling import WINDOW_US
from herdstream.offline.replaying import replay_archive
from herdstream.records import arrays
from herdstream.records.errors import InputError
from herdstream.records.reading import ReadOptions
from herdstream.records.snapshot import Snapshot
from herdstream.streams.importing import staged
from herdstream.streams.output import Output
from herdstream.streams.progress import OnProgress, no_progress

if TYPE_CHECKING:
    import pandas as pd

MAX_CARRIED_SAMPLES = 5_000_000


class LabelledWindows(NamedTuple):
    features: Floats32
    context: Floats32
    labels: NDArray[Any]
    herds: NDArray[Any]
    animals: NDArray[Any]
    time_us: Ints
    rate_hz: Floats32


def labelled_windows(frame: "pd.DataFrame") -> LabelledWindows:
    with staged([frame], ReadOptions(), no_progress) as (snapshot, _):
        return archived_labelled_windows(snapshot, no_progress)


def archived_labelled_windows(snapshot: Snapshot, on_progress: OnProgress) -> LabelledWindows:
    """The windows in which every sample has the same label."""
    parts = []
    recent: dict[str, pa.Table] = {}
    for output in replay_archive(snapshot, on_progress, "Computing features"):
        tables = [recent[output.herd_id]] if output.herd_id in recent else []
        if rows := output.own_rows.get("samples"):
            tables.append(pa.table({"animal": rows.animal} | rows.columns("time", "activity")))
        if not tables:
            continue
        samples = arrays.join(tables)
        if output.window_features and samples["activity"].null_count < len(samples):
            parts.append(_label(output, samples))
        if output.window_features:
            # Windows still to come start after the latest one here, less the longest that a burst can wait.
            kept_from_us = output.window_features.windows.start_us.max() - 3 * WINDOW_US
            samples = samples.filter(arrays.times_us(samples) >= kept_from_us)
        recent[output.herd_id] = samples[-MAX_CARRIED_SAMPLES:]
    if not any(len(part.labels) for part in parts):
        raise InputError(
            "there are no labelled windows: training needs acc_x, acc_y and acc_z in m/s² at 5 Hz or more, "
            "and a column activity that keeps one label for at least 3 s"
        )
    return LabelledWindows(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _label(output: Output, samples: pa.Table) -> LabelledWindows:
    assert output.window_features
    windows, features, context = output.window_features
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
