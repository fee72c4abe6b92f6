"""Fits one variable's candidate models on a training period, and tunes them inside it."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from herdstream.models.environment.components import Components, Scores
from herdstream.models.environment.model import (
    Calibration,
    HerdHours,
    Predictor,
    herd_signal,
    settled_in,
    smoothed,
)
from herdstream.models.environment.online import HISTORY, fences, half_width_of
from herdstream.models.environment.regression import (
    FOREST,
    SVR,
    Regressor,
    Setting,
    fit_regressor,
    inputs_of,
    predict_known,
)
from herdstream.models.environment.targets import Readings, Stays, Trend, interpolated, parts, trend_of
from herdstream.models.environment.variables import SENSORS, AnimalHours, sensor_of
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.models.units import DAY_US

INNER_PARTS = 4
# Behaviour is used only if it follows the readings of the tuning periods by this many standard errors.
EVIDENCE_T = 2.0

_COMPONENTS = (4, 12)
_COSTS_AND_GAMMAS = ((0.3, 0.3), (3.0, 0.1), (1.0, 1.0))
_LEAF_SHARES = (0.01,)
_MEMORIES_H = (3.0, 8.0, 24.0)
_MAX_GAIN = 3.0
_TREND_STRIDE_H = 25
_MIN_ROWS = 8


class Effort(NamedTuple):
    """Fitting takes a seeded sample of so many rows. Neighbouring hours are alike, so more add little."""

    rows: int
    trees: int


TUNING, FULL = Effort(700, 16), Effort(2000, 100)


class Behaviour(NamedTuple):
    """All rows as components, by norms and loadings from the training period alone."""

    rows: AnimalHours
    components: dict[str, Components]
    scores: dict[str, Scores]

    @classmethod
    def learnt_from(cls, rows: AnimalHours, training: Bools) -> "Behaviour":
        """`training` is by hour."""
        seen, components = rows.select(training[rows.hour]), {}
        for sensor in SENSORS:
            names = tuple(name for name in rows.names if sensor_of(name, with_axes=True) == sensor)
            if fitted := Components.fit(sensor, names, seen):
                components[sensor] = fitted
        return cls(rows, components, {sensor: each.scores(rows, {}) for sensor, each in components.items()})

    def sensor_sets(self) -> list[tuple[str, ...]]:
        alone: list[tuple[str, ...]] = [(sensor,) for sensor in self.components]
        return [*alone, tuple(self.components)] if len(alone) > 1 else alone


class Target(NamedTuple):
    hours: HerdHours
    stays: Stays
    readings: Readings
    # [hour]: stretches that are held out whole.
    block: Ints
    # [row]: each animal's own value, where the variable has one.
    own: Floats | None = None

    def by_row(self, hour: Ints, by_hour: Floats) -> Floats:
        values = by_hour[hour]
        return values if self.own is None else np.where(np.isnan(self.own + values), values, self.own)

    def readings_in(self, chosen: Bools) -> Readings:
        """Those of the chosen hours, with glitches pulled in."""
        readings = self.readings.select(chosen[self.readings.hour])
        if len(readings.value) and (limits := fences(readings.value.tolist()))[0] < limits[1]:
            return readings._replace(value=np.clip(readings.value, *limits))
        return readings

    def taught_by(self, chosen: Bools, trend: Trend | None = None) -> Floats:
        """The values of the chosen hours, interpolated from their readings alone."""
        readings = self.readings_in(chosen)
        values = interpolated(self.hours, self.stays, readings, trend or trend_of(self.stays, readings))
        return np.where(chosen, values, np.nan)


class Candidate(NamedTuple):
    setting: Setting
    calibration: Calibration
    # Of the tuning periods: the error on the interpolated values, and readings less estimates.
    loss: float
    errors: Floats

    @property
    def uses_behaviour(self) -> bool:
        return self.calibration.hour_weight + self.calibration.memory_weight > 0


def settings_of(method: str, sensors: tuple[str, ...]) -> list[Setting]:
    if method == SVR:
        return [
            Setting(SVR, sensors, count, *each) for count, each in product(_COMPONENTS, _COSTS_AND_GAMMAS)
        ]
    return [
        Setting(FOREST, sensors, count, leaf_share=each) for count, each in product(_COMPONENTS, _LEAF_SHARES)
    ]


class Training:
    """One variable in one training period, which `hours` marks. Nothing else of the target is read."""

    def __init__(self, behaviour: Behaviour, target: Target, hours: Bools, seed: int) -> None:
        self.behaviour, self._target, self._seed = behaviour, target, seed
        trend = trend_of(target.stays, target.readings_in(hours))
        self._values = values = target.taught_by(hours, trend)
        self._readings = target.readings.select(hours[target.readings.hour]).direct()
        mean, sd = float(np.nanmean(values)), float(np.nanstd(values))
        self.plain = Calibration(mean, sd or 1.0, float(np.nanmin(values)), float(np.nanmax(values)))
        # What a model must be shown to follow: the readings, or once a day their trend over the grazings.
        self._witnesses = [self._readings.hour]
        if trend.over_a_grazing:
            self._witnesses.append(np.flatnonzero(~np.isnan(values))[::_TREND_STRIDE_H])
        self._order = np.random.default_rng(seed).permutation(len(behaviour.rows.hour))
        read = target.readings.select(hours[target.readings.hour])
        period = parts(target.hours, target.block, read, INNER_PARTS)
        self._folds = [
            (hours & (period == number), target.taught_by(hours & (period != number), trend))
            for number in range(period.max() + 1)
        ]

    def tune(self, settings: list[Setting]) -> Candidate:
        """The setting that does best on each part of the period when fitted to the other parts."""
        return min(map(self._try, settings), key=lambda candidate: candidate.loss)

    def predictor(self, candidate: Candidate, effort: Effort, only: Bools | None = None) -> Predictor | None:
        """Fitted to the whole period, or to `only` those rows of it. None if they are too few."""
        setting = candidate.setting
        if (regressor := self._fit(setting, self._inputs(setting), self._values, effort, only)) is None:
            return None
        plain = half_width_of((self._readings.value - self.plain.mean).tolist() or [self.plain.sd])
        errors = candidate.errors if len(candidate.errors) else np.array([self.plain.sd])
        return Predictor(setting.sensors, setting.components, regressor, candidate.calibration, errors, plain)

    def _inputs(self, setting: Setting) -> Floats32:
        return inputs_of(
            setting.sensors, setting.components, self.behaviour.components, self.behaviour.scores
        )

    def _fit(
        self, setting: Setting, inputs: Floats32, values: Floats, effort: Effort, only: Bools | None = None
    ) -> Regressor | None:
        wanted = (self._target.by_row(self.behaviour.rows.hour, values) - self.plain.mean) / self.plain.sd
        usable = ~np.isnan(wanted + inputs.sum(axis=1)) & (True if only is None else only)
        rows = self._order[usable[self._order]][: effort.rows]
        if len(rows) < _MIN_ROWS:
            return None
        return fit_regressor(setting, inputs[rows], wanted[rows], effort.trees, self._seed)

    def _try(self, setting: Setting) -> Candidate:
        hours, hour = self._target.hours, self.behaviour.rows.hour
        inputs, settled = self._inputs(setting), settled_in(setting.sensors, self.behaviour.scores)
        signal, fold = np.full(len(self._values), np.nan), np.zeros(len(self._values), int)
        # The other parts' mean is low where this one's is high. That would count against any model, so it is
        # kept out of the signal. But it is a real error, and counts for the interval.
        shift = np.zeros(len(self._values))
        for number, (left_out, values) in enumerate(self._folds):
            if (regressor := self._fit(setting, inputs, values, TUNING)) is not None:
                rows, offset = left_out[hour], np.nanmean(values) - self.plain.mean
                found = herd_signal(
                    hour[rows], len(signal), predict_known(regressor, inputs[rows]), settled[rows]
                )
                signal[left_out] = found.values[left_out] - offset / self.plain.sd
                fold[left_out], shift[left_out] = number, offset
        # No estimate is smoothed with the signal of a model that was fitted to its own hour.
        apart = hours._replace(spell=hours.spell * len(self._folds) + fold)
        calibration, readings = self.plain, self._readings
        if any(
            evidence(signal[at], self._values[at], hours.time_us[at]) >= EVIDENCE_T for at in self._witnesses
        ):
            calibration = self._calibrate(apart, signal)
        estimates = calibration.estimates(apart, signal)
        errors = readings.value - (estimates + shift)[readings.hour]
        errors = errors[~np.isnan(errors)]
        if len(errors) > HISTORY:
            errors = np.quantile(errors, np.linspace(0, 1, HISTORY))
            errors = np.random.default_rng(self._seed).permutation(errors)
        loss = float(np.nanmean((self._values - np.nan_to_num(estimates, nan=self.plain.mean)) ** 2))
        return Candidate(setting, calibration, loss, errors)

    def _calibrate(self, hours: HerdHours, signal: Floats) -> Calibration:
        """Each animal's prediction is shrunk for its noise, which a herd's mean over hours has less of."""
        from scipy.optimize import nnls

        known = ~np.isnan(signal + self._values)
        wanted = (self._values[known] - self.plain.mean) / self.plain.sd
        fits = []
        for memory_h in _MEMORIES_H:
            weights, misfit = nnls(
                np.column_stack([signal, smoothed(hours, signal, memory_h)])[known], wanted
            )
            fits.append((misfit, *(weights / max(weights.sum() / _MAX_GAIN, 1)).tolist(), memory_h))
        return Calibration(*self.plain[:4], *min(fits)[1:])


def evidence(signal: Floats, values: Floats, time_us: Ints) -> float:
    """The t statistic of their correlation. Readings that follow one another closely count as fewer."""
    known = ~np.isnan(signal + values)
    signal, values = signal[known], values[known]
    if len(values) < 4 or not np.ptp(signal) or not np.ptp(values):
        return 0.0
    signal, values = ((each - each.mean()) / each.std() for each in (signal, values))
    memory = math.prod(max(float(np.mean(each[1:] * each[:-1])), 0) for each in (signal, values))
    days = len(np.unique(time_us[known] // DAY_US))
    independent = max(len(values) * (1 - memory) / (1 + memory), days, 4)
    correlation = min(float(np.mean(signal * values)), 0.9999)
    return correlation * math.sqrt((independent - 2) / max(1 - correlation**2, 1e-9))
