"""The engine's acceleration stage: samples in, classified windows out, each animal on its own time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from herdstream.models.acceleration.resampling import GAP_US, WINDOW_US, cut_windows
from herdstream.models.acceleration.window_flags import WindowCheck
from herdstream.models.activity.classifier import label_free_states
from herdstream.models.activity_features import LONGEST_SPAN, Context, window_features
from herdstream.models.flags import MERGE_FLAGS, Flags, flag_samples
from herdstream.models.kernel import Bools, Ints
from herdstream.models.positions.alignment import SPEED_SPAN_US
from herdstream.models.series import Series, grown, sort_rows
from herdstream.models.units import BEGINNING_US, SECOND_US
from herdstream.records import arrays
from herdstream.streams.engine.activity_model import LABEL_FREE, ActivityModel
from herdstream.streams.engine.hours import Hours
from herdstream.streams.engine.output import Output, Rows, WindowFeatures
from herdstream.streams.engine.sensors import Sensors
from herdstream.streams.engine.tracks import Tracks
from herdstream.streams.engine.window_paths import window_paths

# A live collar that has sent nothing for this long has ended its burst.
SILENCE_US = 5 * SECOND_US


def _no_times() -> Ints:
    return np.empty(0, np.int64)


@dataclass
class Motion:
    samples: Series = field(default_factory=lambda: Series.empty(3, np.float32))
    context: Context = field(default_factory=Context)
    check: WindowCheck = field(default_factory=WindowCheck)
    sensors: Sensors = field(default_factory=Sensors)
    # The animal has worn a sensor with two axes.
    two_axes: Bools = field(default_factory=lambda: np.empty(0, bool))
    done_until_us: Ints = field(default_factory=_no_times)
    # The end of each animal's last window whose state or class rests on its fixes.
    label_free_until_us: Ints = field(default_factory=_no_times)
    # When each animal's run counts as ended: by the clock if live, in event time if played.
    silent_after_us: Ints = field(default_factory=_no_times)
    # The earliest of those still to come, so that a tick with nothing to do costs nothing.
    next_silence_us: int | None = None
    has_new_samples: bool = False

    def admit(self, rows: Rows, live_clock_us: int | None, output: Output) -> Ints:
        """Flag new samples and keep the good ones. Returns their times."""
        table, animal, animals = rows.table, rows.animal, len(output.animal_ids)
        time_us = arrays.times_us(table)
        values = arrays.numbers(table, "acc_x", "acc_y", "acc_z", axis=0)
        flags = rows.doubted(flag_samples(time_us, arrays.times_us(table, "received_at"), values))
        self.sensors.flag_second(rows, time_us, flags)
        self.label_free_until_us = grown(self.label_free_until_us, animals, BEGINNING_US)
        self.done_until_us = grown(self.done_until_us, animals, BEGINNING_US)
        self.silent_after_us = grown(self.silent_after_us, animals, BEGINNING_US)
        self.two_axes = grown(self.two_axes, animals)
        if "two_axes" in table.column_names:
            self.two_axes[animal[table["two_axes"].fill_null(False).to_numpy()]] = True
        open_from_us = self._open_from_us()
        held = grown(np.diff(self.samples.offsets), animals)
        if flags.any() or not self.samples.append(animal, time_us, values, animals):
            order = sort_rows(animal, time_us, flags == 0, animals)
            flags |= MERGE_FLAGS[self.samples.merge(order, animal, time_us, values.T.copy(), animals)]
            flagged = np.flatnonzero(flags)
            _report(output, animal[flagged], table["time"].take(flagged), flags[flagged])
            animal, time_us = animal[flags == 0], time_us[flags == 0]
        if len(time_us):
            if time_us.min() < open_from_us.max():
                output.mark_late(time_us[time_us < open_from_us[animal]])
            heard = np.flatnonzero(np.diff(self.samples.offsets) > held)
            newest_us = self.samples.time_us[self.samples.offsets[heard + 1] - 1]
            self.silent_after_us[heard] = (
                newest_us + GAP_US if live_clock_us is None else live_clock_us + SILENCE_US
            )
            self.has_new_samples = True
        return time_us

    def notice_fixes(self, animal: Ints, time_us: Ints, output: Output) -> None:
        """Fixes are late if windows got their states without them. A few seconds hardly matter."""
        until_us = grown(self.label_free_until_us, len(output.animal_ids), BEGINNING_US)
        output.mark_late(time_us[time_us < until_us[animal] - SPEED_SPAN_US])

    def _open_from_us(self) -> Ints:
        """Per animal, the earliest time at which a sample can still join a window."""
        open_from_us = self.done_until_us.copy()
        holding = np.flatnonzero(np.diff(self.samples.offsets))
        first_us = self.samples.time_us[self.samples.offsets[holding]]
        open_from_us[holding] = np.maximum(open_from_us[holding], first_us)
        return open_from_us

    def advance(
        self, now_us: int, model: ActivityModel, tracks: Tracks, hours: Hours, output: Output
    ) -> None:
        if not self.has_new_samples and (self.next_silence_us is None or now_us <= self.next_silence_us):
            return
        silent = self.silent_after_us < now_us
        self.next_silence_us = None if silent.all() else int(self.silent_after_us[~silent].min())
        self.has_new_samples = False
        raw = self.samples.values
        windows, self.samples = cut_windows(self.samples, self.done_until_us, silent)
        if not len(windows.animal):
            return
        two_axes = self.two_axes[windows.animal]
        if two_axes.any():
            two_axes &= np.count_nonzero(windows.signal, axis=2).min(axis=1) == 0
        flags = self.check.flag(windows, raw, two_axes, len(self.two_axes))
        _report(output, windows.animal[flags > 0], windows.start_us[flags > 0], flags[flags > 0])
        three_axes = (flags == 0) & ~two_axes
        # A classifier has seen neither two axes nor rates far from its own. Label-free states need neither.
        suited = three_axes & model.suits(windows.rate_hz)
        features = window_features(windows.signal)
        span = model.span if model.span == LONGEST_SPAN else np.where(suited, model.span, LONGEST_SPAN)
        context = self.context.extend(windows.animal, windows.follows, features, span)
        if model.reads_gps:
            context = np.hstack([context, window_paths(windows, tracks)])
        found = WindowFeatures(windows, features, context)
        for chosen, by in ((suited, model), ((flags == 0) & ~suited, LABEL_FREE)):
            if chosen.any():
                part = found.select(chosen)
                codes, columns = _classify(part, by, tracks)
                if model.classifier and not by.classifier:
                    columns["note"] = arrays.texts(*model.reasons(part.windows.rate_hz, two_axes[chosen]))
                output.add_animal_rows("activity", part.windows.animal, part.windows.start_us, columns)
                if by.reads_gps or not by.classifier:
                    self.label_free_until_us[part.windows.animal] = part.windows.start_us + WINDOW_US
                hours.add_windows(part.windows, codes, part.features, by, model.version, output)
        if output.with_features and three_axes.any():
            output.window_features = found.select(three_axes)


def _classify(found: WindowFeatures, model: ActivityModel, tracks: Tracks) -> tuple[Ints, dict[str, Any]]:
    """The windows' classes, and the columns of their rows."""
    windows, features, context = found
    if model.classifier:
        codes, confidence = model.classifier.predict(features, context)
    else:
        speed_m_s = tracks.recent_speed_m_s(windows.animal, windows.start_us + WINDOW_US)
        codes, confidence = label_free_states(features, context, speed_m_s)
    return codes, {
        "activity": arrays.texts(codes, model.classes),
        "confidence": confidence,
        "model": arrays.same_text(model.version, len(codes)),
        "rate_hz": windows.rate_hz,
    }


def _report(output: Output, animal: Ints, time_us: Ints | pa.ChunkedArray, flags: Flags) -> None:
    if len(flags):
        output.add_animal_rows("sample_flags", animal, time_us, {"flag": output.flag_column(flags)})
