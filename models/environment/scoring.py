"""Tests one variable's models on hours that they never saw, against the readings taken in those hours."""

from typing import NamedTuple

import numpy as np

from herdstream.models.environment.components import Scores
from herdstream.models.environment.fitting import (
    FULL,
    TUNING,
    Behaviour,
    Candidate,
    Target,
    Training,
    settings_of,
)
from herdstream.models.environment.model import Predictor, herd_signal, settled_in
from herdstream.models.environment.online import half_width_of
from herdstream.models.environment.regression import METHODS, Setting
from herdstream.models.environment.targets import ENOUGH_READINGS, parts
from herdstream.models.environment.variables import ACCELEROMETER, GPS, AnimalHours
from herdstream.models.kernel import Bools, Floats, Ints

PARTS = 3
MAX_ANIMALS_ALONE = 12

# A method, and the sensors that it reads.
Kind = tuple[str, tuple[str, ...]]


class HeldOut(NamedTuple):
    """NaN outside the held-out hours."""

    by_hour: Floats
    # Each animal's own prediction, as in the paper.
    by_row: Floats


class Trial:
    """Every kind of model, tuned and fitted without the held-out hours, and its estimates for them."""

    def __init__(self, rows: AnimalHours, target: Target, held_out: list[Bools], seed: int) -> None:
        self.rows, self.target, self._seed = rows, target, seed
        self.hours = np.logical_or.reduce(held_out)
        self.readings = target.readings.select(self.hours[target.readings.hour]).direct()
        self.kinds: dict[Kind, HeldOut] = {}
        # Of the kind that did best in tuning, which is chosen afresh for each held-out period.
        self.chosen = self._empty()
        self.mean, self.half_width = self._empty().by_hour, self._empty().by_hour
        # Of models that were fitted to one animal each.
        self.alone = self._empty().by_row
        self.settings: dict[Kind, Setting] = {}
        for hours in held_out:
            self._hold_out(hours)

    def final(self, behaviour: Behaviour) -> tuple[Candidate, Predictor | None]:
        """The best of the tuned kinds, fitted to every hour."""
        training = Training(behaviour, self.target, np.ones(len(self.hours), bool), self._seed)
        settings = [each for each in self.settings.values() if each.sensors in behaviour.sensor_sets()]
        best = training.tune(settings)
        return best, training.predictor(best, FULL)

    def r2(self, estimates: Floats) -> float:
        return r_squared(self.readings.value, estimates[self.readings.hour])

    def row_values(self) -> Floats:
        """What each held-out row is tested against: its own value, or else its hour's reading."""
        by_hour = np.full(len(self.hours), np.nan)
        by_hour[self.readings.hour] = self.readings.value
        if self.target.own is None:
            return by_hour[self.rows.hour]
        return np.where(self.hours[self.rows.hour], self.target.own, np.nan)

    def _empty(self) -> HeldOut:
        return HeldOut(np.full(len(self.hours), np.nan), np.full(len(self.rows.hour), np.nan))

    def _hold_out(self, hours: Bools) -> None:
        behaviour = Behaviour.learnt_from(self.rows, ~hours)
        training = Training(behaviour, self.target, ~hours, self._seed)
        self.mean[hours] = self.chosen.by_hour[hours] = training.plain.mean
        candidates = {
            (method, sensors): training.tune(settings_of(method, sensors))
            for method in METHODS
            for sensors in behaviour.sensor_sets()
        }
        best = min(candidates.values(), key=lambda each: each.loss, default=None)
        rows = hours[self.rows.hour]
        for kind, candidate in candidates.items():
            self.settings[kind] = candidate.setting
            found = self.kinds.setdefault(kind, self._empty())
            found.by_hour[hours] = found.by_row[rows] = training.plain.mean
            if (predictor := training.predictor(candidate, FULL if candidate is best else TUNING)) is None:
                continue
            estimates = self._estimates(behaviour, predictor, rows)
            found.by_hour[hours], found.by_row[rows] = estimates.by_hour[hours], estimates.by_row[rows]
            if candidate is best:
                self.chosen.by_hour[hours], self.chosen.by_row[rows] = (
                    found.by_hour[hours],
                    found.by_row[rows],
                )
                self.half_width[hours] = half_width_of(predictor.errors.tolist())
                self._fit_each_alone(training, candidate, rows)

    def _estimates(self, behaviour: Behaviour, predictor: Predictor, rows: Bools) -> HeldOut:
        """An hour that lacks the model's sensors gets the mean."""
        scores = {
            sensor: Scores(each.values[rows], each.settled[rows]) for sensor, each in behaviour.scores.items()
        }
        predictions, calibration = predictor.predictions(behaviour.components, scores), predictor.calibration
        signal = herd_signal(
            self.rows.hour[rows], len(self.hours), predictions, settled_in(predictor.sensors, scores)
        )
        by_hour, by_row = calibration.estimates(self.target.hours, signal.values), self._empty().by_row
        by_row[rows] = calibration.mean + calibration.sd * np.nan_to_num(predictions)
        return HeldOut(np.nan_to_num(by_hour, nan=calibration.mean), by_row)

    def _fit_each_alone(self, training: Training, candidate: Candidate, rows: Bools) -> None:
        animal = animal_of_rows(self.rows)[1]
        for code in np.argsort(-np.bincount(animal), kind="stable")[:MAX_ANIMALS_ALONE]:
            own = animal == code
            if (own & rows).any() and (predictor := training.predictor(candidate, TUNING, own)):
                self.alone[own & rows] = self._estimates(training.behaviour, predictor, own & rows).by_row[
                    own & rows
                ]


def animal_of_rows(rows: AnimalHours) -> tuple[list[tuple[str, str]], Ints]:
    """Herds' and animals' ids, and each row's place among them."""
    places: dict[tuple[str, str], int] = {}
    codes = [places.setdefault((each.herd_id, each.animal_id), len(places)) for each in rows.wearers]
    return list(places), np.array(codes, int)[rows.wearer]


def held_out_hours(target: Target) -> list[Bools]:
    """The last third of the blocks, or with few readings each third in turn."""
    direct = target.readings.direct()
    part = parts(target.hours, target.block, direct, PARTS)
    thirds = [part == number for number in range(part.max() + 1)]
    return thirds[-1:] if len(direct.hour) >= PARTS * ENOUGH_READINGS else thirds


def r_squared(values: Floats, estimates: Floats) -> float:
    """The paper's Eq. 3, over the pairs that are known. NaN if the values do not vary."""
    known = ~np.isnan(values + estimates)
    values, estimates = values[known], estimates[known]
    if not len(values) or not np.ptp(values):
        return np.nan
    return float(1 - np.mean((values - estimates) ** 2) / values.var())


def partition(r2: dict[tuple[str, ...], float]) -> dict[str, float]:
    """The explained variation by sensor, from the R² of each alone and of both. Worse than the mean is 0.

    `shared` is negative where the sensors explain more together than their sum.
    """
    gps, accelerometer = (max(r2.get((sensor,), 0.0), 0.0) for sensor in (GPS, ACCELEROMETER))
    both = max(r2.get((GPS, ACCELEROMETER), 0.0), gps, accelerometer)
    return {
        "gps_only": both - accelerometer,
        "accelerometer_only": both - gps,
        "shared": gps + accelerometer - both,
        "unexplained": 1 - both,
    }
