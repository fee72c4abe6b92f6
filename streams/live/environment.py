"""A published environment model in the stream: its estimate of each hour, corrected by later readings."""

import math
from dataclasses import dataclass, field

import numpy as np

from herdstream.models.environment.components import Norms
from herdstream.models.environment.correction import Correction
from herdstream.models.environment.model import SMOOTHING_SPAN_H, EnvironmentModel, HerdHours, Predictor
from herdstream.models.environment.online import HISTORY, LARGEST_VALUE, Estimate, half_width_of
from herdstream.models.environment.variables import AnimalHours, Wearer
from herdstream.models.stored_arrays import take, take_names
from herdstream.records.storage.registry import Version
from herdstream.records.wording import counted
from herdstream.streams.engine.hours import ClosedHour
from herdstream.streams.engine.output import Output

# More would add little to the herd's mean, and hold up the stream on the hour.
MAX_ANIMALS = 100


@dataclass(frozen=True, eq=False)
class PublishedEnvironment:
    version: str
    model: EnvironmentModel
    # By variable: on held-out readings, 1 − its squared error over the mean's, and how many it learnt from.
    skill: dict[str, float]
    measurements: dict[str, int]
    # By herd, the first and last hour that it was fitted to.
    trained_us: dict[str, tuple[int, int]]

    def was_trained_on(self, herd_id: str, hour_us: int) -> bool:
        first_us, last_us = self.trained_us.get(herd_id, (0, -1))
        return first_us <= hour_us <= last_us


def load(version: Version) -> PublishedEnvironment:
    model = EnvironmentModel.from_arrays(version.arrays)
    herds = take_names(version.arrays, "trained_herds")
    spans_us = take(version.arrays, "trained_us", np.int64, len(herds), 2).tolist()
    described = {variable: version.description["variables"][variable] for variable in model.predictors}
    return PublishedEnvironment(
        version.name,
        model,
        {variable: float(each["skill"]) for variable, each in described.items()},
        {variable: int(each["readings"]) for variable, each in described.items()},
        {herd_id: (first_us, last_us) for herd_id, (first_us, last_us) in zip(herds, spans_us, strict=True)},
    )


@dataclass
class _Followed:
    """One variable's recent hours, oldest first."""

    signal: dict[int, float] = field(default_factory=dict)
    # Before correction, of the hours that the model was not fitted to.
    estimates: dict[int, float] = field(default_factory=dict)
    correction: Correction = field(default_factory=Correction)


@dataclass
class Following:
    """What a herd's engine keeps for the published version. It starts empty with each."""

    version: str | None = None
    newcomers: dict[str, Norms] = field(default_factory=dict)
    variables: dict[str, _Followed] = field(default_factory=dict)
    # The last that the herd was seen in.
    paddock: str = ""

    def move_to(self, paddock: str) -> None:
        """How the herd behaved in one paddock says nothing of the next."""
        if paddock and paddock != self.paddock:
            self.paddock = paddock
            for followed in self.variables.values():
                followed.signal.clear()

    def learn(
        self,
        published: PublishedEnvironment,
        variable: str,
        hour_us: int,
        value: float,
        features: dict[str, float],
    ) -> float | None:
        """Returns how many of its usual errors the model was off by, if it made an estimate to test."""
        followed = self.variables.get(variable)
        if not followed or hour_us not in followed.estimates or not abs(value) < LARGEST_VALUE:
            return None
        estimate, predictor = followed.estimates[hour_us], published.model.predictors[variable]
        error = (value - estimate) / predictor.usual_error
        followed.correction.learn(hour_us, error, _with_estimate(features, estimate))
        return abs(error)

    def estimates(
        self, published: PublishedEnvironment, hour: ClosedHour, output: Output, features: dict[str, float]
    ) -> dict[str, Estimate]:
        """Of the variables whose sensors some animal has in the hour."""
        if not len(hour.animal):
            return {}
        found, was_trained_on = {}, published.was_trained_on(output.herd_id, hour.start_us)
        signals = published.model.signals(_rows(published.model, hour, output), 1, self.newcomers)
        for variable, ((signal,), (settled,)) in signals.items():
            if math.isnan(signal):
                continue
            predictor, followed = (
                published.model.predictors[variable],
                self.variables.setdefault(variable, _Followed()),
            )
            followed.signal[hour.start_us] = float(signal)
            estimate = _latest_estimate(predictor, followed.signal)
            if not was_trained_on:
                followed.estimates[hour.start_us] = estimate
            correction = followed.correction
            estimate += predictor.usual_error * correction.shift(
                hour.start_us, _with_estimate(features, estimate)
            )
            half_width = _half_width(predictor, correction, float(settled))
            found[variable] = Estimate(
                estimate,
                estimate - half_width,
                estimate + half_width,
                published.version,
                published.measurements[variable] + correction.readings,
                published.skill[variable],
                _note(correction.readings, settled < 1, was_trained_on),
            )
        return found

    def forget(self, before_us: int) -> None:
        for followed in self.variables.values():
            while followed.estimates and (oldest_us := next(iter(followed.estimates))) < before_us:
                del followed.estimates[oldest_us]
            while len(followed.signal) > SMOOTHING_SPAN_H:
                del followed.signal[next(iter(followed.signal))]


def _rows(model: EnvironmentModel, hour: ClosedHour, output: Output) -> AnimalHours:
    """In a large herd, the animals that the model knows come first."""
    wearers = {
        each: Wearer(output.herd_id, output.animal_ids[each], hour.model or "")
        for each in hour.animal.tolist()
    }
    chosen = sorted(wearers, key=lambda each: (not model.knows(wearers[each]), wearers[each]))[:MAX_ANIMALS]
    names = tuple(name for name in model.names if name in hour.variables)
    places = np.array(chosen)
    values = np.array([hour.variables[name][places] for name in names], np.float32).reshape(-1, len(chosen))
    centre = (np.array([hour.conditions[name]]) for name in ("lon", "lat"))
    return AnimalHours(
        names,
        values.T,
        [wearers[each] for each in chosen],
        np.arange(len(chosen)),
        np.zeros(len(chosen), np.int64),
        model.place.is_day(np.array([hour.start_us]), *centre).repeat(len(chosen)),
    )


def _latest_estimate(predictor: Predictor, signal: dict[int, float]) -> float:
    hours = HerdHours(np.zeros(len(signal), np.int64), np.array(list(signal)))
    return float(predictor.calibration.estimates(hours, np.array(list(signal.values())))[-1])


def _with_estimate(features: dict[str, float], estimate: float) -> dict[str, float]:
    """Named as a daily mean, since like those it can be read at any time of day."""
    return features | {"estimate_24h": estimate}


def _half_width(predictor: Predictor, correction: Correction, settled: float) -> float:
    """While the animals are new, it is nearer that of an estimate which knows nothing of them."""
    errors = [*predictor.errors.tolist(), *(predictor.usual_error * each for each in correction.errors)]
    half_width = half_width_of(errors[-HISTORY:])
    return settled * half_width + (1 - settled) * max(half_width, predictor.plain_half_width)


def _note(readings: int, has_newcomers: bool, was_trained_on: bool) -> str:
    clauses = {
        "published model": True,
        "fitted to this hour, so closer than it will be on new ones": was_trained_on,
        f"corrected by {counted(readings, 'later measurement')}": readings > 0,
        "still learning the norms of new animals": has_newcomers,
    }
    return "; ".join(clause for clause, holds in clauses.items() if holds)
