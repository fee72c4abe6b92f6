"""A fitted environment model: from the hours of a herd's animals to an estimate of each variable."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.environment.components import Components, Norms, Scores
from herdstream.models.environment.regression import (
    FOREST,
    METHODS,
    Regressor,
    SupportVectors,
    inputs_of,
    predict_known,
)
from herdstream.models.environment.variables import (
    SENSORS,
    AnimalHours,
    Wearer,
    mean_by,
    sensor_of,
    sun_is_up,
)
from herdstream.models.forest import Forest
from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.stored_arrays import Arrays, prefixed, take, take_names, under
from herdstream.models.units import HOUR_US

# An estimate rests on no hour older than this.
SMOOTHING_SPAN_H = 72
_FORMAT = 1


class HerdHours(NamedTuple):
    """Sorted by herd, then time."""

    # It changes with the herd and with its paddock. No estimate looks back beyond its own spell.
    spell: Ints
    time_us: Ints


def smoothed(hours: HerdHours, signal: Floats, memory_h: float) -> Floats:
    """Each hour's mean of the herd's signal up to then, with weights that decay. NaN where the hour has none."""
    known = np.flatnonzero(~np.isnan(signal))
    found = np.full(len(signal), np.nan)
    if len(known):
        # On one line, with long gaps and the gaps between spells cut to what is out of reach.
        steps = np.minimum(np.diff(hours.time_us[known]) // HOUR_US, SMOOTHING_SPAN_H)
        steps[np.diff(hours.spell[known]) != 0] = SMOOTHING_SPAN_H
        place = np.concatenate([[0], np.cumsum(steps)])
        weights = np.exp(-np.arange(SMOOTHING_SPAN_H) / memory_h)
        total, weight = (
            np.convolve(np.bincount(place, each), weights)[place] for each in (signal[known], None)
        )
        found[known] = total / weight
    return found


class Calibration(NamedTuple):
    """From the herd's mean prediction, in SDs of the target, to an estimate in the variable's units."""

    mean: float
    sd: float
    low: float
    high: float
    hour_weight: float = 0.0
    memory_weight: float = 0.0
    memory_h: float = 1.0

    def estimates(self, hours: HerdHours, signal: Floats) -> Floats:
        blend = self.hour_weight * signal + self.memory_weight * smoothed(hours, signal, self.memory_h)
        return np.clip(self.mean + self.sd * blend, self.low, self.high)


class Signal(NamedTuple):
    """By hour: the herd's mean prediction, and how settled the norms behind it are."""

    values: Floats
    settled: Floats


def herd_signal(hour: Ints, hours: int, predictions: Floats, settled: Floats) -> Signal:
    """A new animal has less say while it has little past to be measured against."""
    known = np.where(np.isnan(predictions), np.nan, settled)
    return Signal(mean_by(hour, predictions, hours, settled), mean_by(hour, known, hours, settled))


def settled_in(sensors: tuple[str, ...], scores: dict[str, Scores]) -> Floats:
    least: Floats = np.min([scores[sensor].settled for sensor in sensors], axis=0)
    return least


@dataclass(frozen=True, eq=False)
class Predictor:
    """One variable's model."""

    sensors: tuple[str, ...]
    components: int
    regressor: Regressor
    calibration: Calibration
    # Readings less estimates, made without those readings. They give the interval.
    errors: Floats
    # The interval's half width if nothing were known of the behaviour.
    plain_half_width: float

    @property
    def usual_error(self) -> float:
        return max(float(np.sqrt(np.mean(self.errors**2))), 0.01 * self.calibration.sd)

    def predictions(self, components: dict[str, Components], scores: dict[str, Scores]) -> Floats:
        """By animal and hour, in SDs of the target."""
        return predict_known(self.regressor, inputs_of(self.sensors, self.components, components, scores))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {name: np.asarray(value) for name, value in vars(self).items() if name != "regressor"}
        method = METHODS[isinstance(self.regressor, Forest)]
        return arrays | {"method": np.array([method])} | prefixed("regressor.", self.regressor.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays, components: dict[str, Components]) -> Self:
        kind = Forest if take_names(arrays, "method") == (FOREST,) else SupportVectors
        regressor = kind.from_arrays(under("regressor.", arrays))
        sensors, count = take_names(arrays, "sensors"), int(take(arrays, "components", np.int64))
        calibration = Calibration(*take(arrays, "calibration", float, len(Calibration._fields)).tolist())
        if (
            not set(sensors) <= set(components)
            or regressor.inputs != sum(min(count, len(components[each].variances)) for each in sensors)
            or min(calibration.memory_h, calibration.sd) <= 0
        ):
            raise ValueError("the environment model's parts do not fit each other")
        errors, plain = take(arrays, "errors", float, None), float(take(arrays, "plain_half_width", float))
        return cls(sensors, count, regressor, calibration, errors, plain)


class Place(NamedTuple):
    """Where day and night are reckoned for an hour without a position."""

    lon: float
    lat: float

    def is_day(self, hour_us: Ints, lon: Floats, lat: Floats) -> Bools:
        unknown = np.isnan(lon)
        lon, lat = np.where(unknown, self.lon, lon), np.where(unknown, self.lat, lat)
        return sun_is_up(hour_us + HOUR_US // 2, lon, lat)


@dataclass(frozen=True, eq=False)
class EnvironmentModel:
    place: Place
    components: dict[str, Components]
    predictors: dict[str, Predictor]

    @property
    def names(self) -> tuple[str, ...]:
        """The hourly variables that it reads."""
        return tuple(name for each in self.components.values() for name in each.names)

    def knows(self, wearer: Wearer) -> bool:
        return all(wearer.key(sensor) in each.norms for sensor, each in self.components.items())

    def signals(self, rows: AnimalHours, hours: int, newcomers: dict[str, Norms]) -> dict[str, Signal]:
        """By variable. `newcomers` is by sensor, and gains the rows of animals that training did not see."""
        scores = {
            sensor: each.scores(rows, newcomers.setdefault(sensor, {}))
            for sensor, each in self.components.items()
        }
        return {
            variable: herd_signal(
                rows.hour, hours, each.predictions(self.components, scores), settled_in(each.sensors, scores)
            )
            for variable, each in self.predictors.items()
        }

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"format": np.array(_FORMAT), "place": np.array(self.place)}
        arrays["variables"] = np.array(list(self.predictors), str)
        for sensor, components in self.components.items():
            arrays |= prefixed(f"{sensor}.", components.to_arrays())
        for number, predictor in enumerate(self.predictors.values()):
            arrays |= prefixed(f"variable{number}.", predictor.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Raises ValueError for a model that is damaged, out of date or of no variable."""
        if int(take(arrays, "format", np.int64)) != _FORMAT:
            raise ValueError("the environment model is of another format")
        if not np.size(arrays["variables"]):
            raise ValueError("the environment model estimates no variable")
        components = {
            sensor: Components.from_arrays(sensor, own)
            for sensor in SENSORS
            if (own := under(f"{sensor}.", arrays))
        }
        for sensor, each in components.items():
            if unknown := [name for name in each.names if sensor_of(name, with_axes=True) != sensor]:
                raise ValueError(f"the stream has no hourly variable {unknown[0]}")
        predictors = {
            variable: Predictor.from_arrays(under(f"variable{number}.", arrays), components)
            for number, variable in enumerate(take_names(arrays, "variables"))
        }
        return cls(Place(*take(arrays, "place", float, 2).tolist()), components, predictors)
