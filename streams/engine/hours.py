"""The engine's hourly variables, per animal and for the herd, kept as running sums."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from herdstream.models.acceleration.resampling import Windows
from herdstream.models.activity_features import FEATURE_NAMES
from herdstream.models.geodesy import centre_of
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.moments import Moments
from herdstream.models.positions.neighbour_features import NEIGHBOUR_FEATURE_NAMES
from herdstream.models.positions.path_features import PATH_FEATURE_NAMES, path_features
from herdstream.models.series import grown
from herdstream.models.units import BEGINNING_US, END_US, HOUR_US, MINUTE_US, SECOND_US, floor_to
from herdstream.streams.engine.activity_model import ActivityModel
from herdstream.streams.engine.output import Output, named_columns
from herdstream.streams.engine.tracks import Tracks

# An hour waits this long for the windows that began in it.
CLOSING_DELAY_US = 15 * SECOND_US
# An animal is grazing at a mark if it was for most of the minute that ended this long before, by which
# time that minute's windows have all closed.
VOTE_LEAD_US = 9 * SECOND_US
VOTES_KEPT_US = 10 * MINUTE_US

WINDOW_VARIABLES = ("grazing_share", "resting_share", "vedba_m_s2")
# The herd's means that describe an hour to the environment model, and the variables they are of.
CONDITIONS = {name: name for name in WINDOW_VARIABLES} | {
    "grazing_vedba_m_s2": "grazing_vedba_m_s2_mean",
    "speed_m_s": "speed_mean_m_s",
    "grazing_speed_m_s": "grazing_speed_mean_m_s_mean",
    "straightness": "straightness",
    "neighbour_distance_m": "neighbour_mean_distance_m_mean",
}
_VEDBA = FEATURE_NAMES.index("vedba_m_s2")

Variables = dict[str, Floats]


@dataclass
class Hour:
    model: str | None = None
    # Of the herd's fixes, as lon and lat. It is set when the hour closes.
    centre: list[float] = field(default_factory=lambda: [np.nan, np.nan])
    windows_by_class: dict[str, Ints] = field(default_factory=dict)
    windows: Moments = field(default_factory=lambda: Moments.of(len(WINDOW_VARIABLES)))
    neighbours: Moments = field(default_factory=lambda: Moments.of(len(NEIGHBOUR_FEATURE_NAMES)))
    grazing_paths: Moments = field(default_factory=lambda: Moments.of(len(PATH_FEATURE_NAMES)))
    grazing_windows: Moments = field(default_factory=lambda: Moments.of(len(FEATURE_NAMES)))

    def variables(self, start_us: int, tracks: Tracks, animals: int) -> tuple[Ints, Variables]:
        """The animals with data in the hour, and every variable that its sensors support."""
        path = tracks.hour_path(start_us)
        counts = {name: grown(count, animals) for name, count in self.windows_by_class.items()}
        windows = sum(counts.values(), np.zeros(animals))
        found: Variables = {"windows": windows, "path_fixes": np.diff(path.offsets).astype(float)}
        if counts:
            found |= zip(WINDOW_VARIABLES, self.windows.mean_and_sd(animals)[0].T, strict=True)
            found |= {
                f"share_{name}": count / np.where(windows, windows, np.nan) for name, count in counts.items()
            }
        if len(path.time_us):
            firsts = path.values[np.minimum(path.offsets[:-1], len(path.values) - 1)]
            path_m = tracks.in_metres(path, firsts)
            if not tracks.planar:
                self.centre = centre_of(path.values, planar=False).tolist()
            features = path_features(path.offsets, (path.time_us - start_us) / SECOND_US, path_m, -np.inf)
            found |= zip(PATH_FEATURE_NAMES, features.T, strict=True)
        for prefix, names, moments in (
            ("", NEIGHBOUR_FEATURE_NAMES, self.neighbours),
            ("grazing_", PATH_FEATURE_NAMES, self.grazing_paths),
            ("grazing_", FEATURE_NAMES, self.grazing_windows),
        ):
            if len(moments.sums):
                for suffix, values in zip(("mean", "sd"), moments.mean_and_sd(animals), strict=True):
                    found |= {
                        f"{prefix}{name}_{suffix}": column
                        for name, column in zip(names, values.T, strict=True)
                    }
        return np.flatnonzero(windows + found["path_fixes"]), found


@dataclass
class Hours:
    open: dict[int, Hour] = field(default_factory=dict)
    closed_until_us: int = BEGINNING_US
    # By anchor and animal: grazing windows less other windows.
    grazing_votes: dict[int, Ints] = field(default_factory=dict)

    @property
    def first_open_us(self) -> int:
        return min(self.open, default=END_US)

    @property
    def has_windows(self) -> bool:
        return any(hour.model for hour in self.open.values())

    def _hour(self, time_us: int) -> Hour | None:
        start_us = floor_to(time_us, HOUR_US)
        if start_us >= self.closed_until_us and start_us not in self.open:
            self.open[start_us] = Hour()
        return self.open.get(start_us)

    def notice(self, time_us: Ints, output: Output) -> None:
        """Good fixes or windows have come with these times."""
        if time_us.min() < self.closed_until_us:
            output.mark_late(time_us[time_us < self.closed_until_us])
        for start_us, _ in _rows_by(time_us, HOUR_US):
            self._hour(start_us)

    def add_windows(
        self,
        windows: Windows,
        codes: Ints,
        features: Floats32,
        model: ActivityModel,
        active_version: str,
        output: Output,
    ) -> None:
        self.notice(windows.start_us, output)
        animal, animals, classes = windows.animal, len(output.animal_ids), len(model.classes)
        grazing = model.is_grazing[codes]
        values = np.column_stack([grazing, model.is_resting[codes], features[:, _VEDBA]])
        for start_us, rows in _rows_by(windows.start_us, HOUR_US):
            if hour := self._hour(start_us):
                hour.model = active_version
                counts = np.bincount(codes[rows] * animals + animal[rows], minlength=classes * animals)
                for name, count in zip(model.classes, counts.reshape(classes, animals), strict=True):
                    hour.windows_by_class[name] = _added(hour.windows_by_class.get(name), count)
                hour.windows.add(animal, values, rows, animals)
                hour.grazing_windows.add(animal, features, rows[grazing[rows]], animals)
        for minute_us, rows in _rows_by(windows.start_us + VOTE_LEAD_US, MINUTE_US):
            votes = np.bincount(animal[rows], 2 * grazing[rows] - 1, animals).astype(np.int16)
            self.grazing_votes[minute_us + MINUTE_US] = _added(
                self.grazing_votes.get(minute_us + MINUTE_US), votes
            )

    def add_mark(self, anchor_us: int, present: Ints, neighbours: Floats, paths: Floats) -> None:
        if hour := self._hour(anchor_us):
            animals = len(neighbours)
            animal = np.arange(animals)
            hour.neighbours.add(animal, neighbours.astype(np.float32), present, animals)
            if anchor_us in self.grazing_votes:
                grazing = grown(self.grazing_votes[anchor_us], animals)[present] > 0
                hour.grazing_paths.add(animal, paths.astype(np.float32), present[grazing], animals)

    def close(
        self, watermark_us: int, marks_done_us: int, tracks: Tracks, output: Output
    ) -> list["ClosedHour"]:
        """Close the hours that nothing can change any more, and return them in order."""
        for anchor_us in [each for each in self.grazing_votes if each < watermark_us - VOTES_KEPT_US]:
            del self.grazing_votes[anchor_us]
        closed = []
        while self.open and self.first_open_us + HOUR_US <= min(
            watermark_us - CLOSING_DELAY_US, marks_done_us
        ):
            start_us = self.first_open_us
            hour = self.open.pop(start_us)
            self.closed_until_us = start_us + HOUR_US
            animal, variables = hour.variables(start_us, tracks, len(output.animal_ids))
            if len(animal):
                conditions = {
                    name: _mean(variables.get(source), animal) for name, source in CONDITIONS.items()
                }
                conditions |= zip(("lon", "lat"), hour.centre, strict=True)
                closed.append(ClosedHour(start_us, hour.model, animal, variables, conditions))
                output.add_herd_row(
                    "herd_hourly", start_us, {"model": hour.model, "animals": len(animal)} | conditions
                )
        if closed:
            _report(closed, output)
        return closed


@dataclass
class ClosedHour:
    start_us: int
    model: str | None
    # The animals with data, as places in the variables and in the herd's ids.
    animal: Ints
    variables: Variables
    # The herd's CONDITIONS, and its centre.
    conditions: dict[str, float]


def _report(hours: list[ClosedHour], output: Output) -> None:
    """One table for all the hours, since a table of this width is slow to make."""
    names = list(dict.fromkeys(name for hour in hours for name in hour.variables))
    blocks = []
    for hour in hours:
        absent = np.full(len(hour.variables["windows"]), np.nan)
        blocks.append(np.array([hour.variables.get(name, absent) for name in names]).T[hour.animal])
    sizes = [len(hour.animal) for hour in hours]
    models = pa.array([hour.model for hour in hours], pa.string()).take(
        np.repeat(np.arange(len(hours)), sizes)
    )
    output.add_animal_rows(
        "hourly",
        np.concatenate([hour.animal for hour in hours]),
        np.repeat([hour.start_us for hour in hours], sizes),
        {"model": models} | named_columns(names, np.concatenate(blocks)),
    )


def _mean(values: Floats | None, animal: Ints) -> float:
    known = np.empty(0) if values is None else values[animal][~np.isnan(values[animal])]
    return float(known.mean()) if len(known) else np.nan


def _added(total: Ints | None, counts: np.ndarray) -> Ints:
    return counts if total is None else grown(total, len(counts)) + counts


def _rows_by(time_us: Ints, period_us: int) -> list[tuple[int, Ints]]:
    """The start of each period that holds any of the times, with their rows."""
    periods = time_us // period_us
    if periods.min() == periods.max():
        return [(int(periods[0]) * period_us, np.arange(len(periods)))]
    order = np.argsort(periods, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(periods[order])) + 1)
    return [(int(periods[rows[0]]) * period_us, rows) for rows in groups]
