"""Estimates any measured variable from a herd's behaviour, learning as measurements arrive.

Each measurement is predicted before it is learnt from. Those errors give the interval, and decide whether
behaviour is used at all. docs/environment.md describes the method.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from herdstream.models.kernel import Floats

MIN_MEASUREMENTS = 8
HISTORY = 200
MAX_VARIABLES = 100

_COVERAGE = 0.95
# With fewer errors than this, their 95% quantile is the largest of them or does not exist.
_ERRORS_FOR_QUANTILE = 39
_MIN_VALUES_TO_FIT = 4
_PENALTY_PER_FEATURE = 1.0
# Further than this many interquartile ranges outside the quartiles, a value is pulled in.
_FENCE_IQR = 3.0
LARGEST_VALUE = 1e100
_MIN_WEIGHT_PRESENT = 0.5

# Evidence is a log likelihood ratio against the running mean. It is bounded so that a long history
# cannot outvote a change.
_EVIDENCE_NEEDED = math.log(100)
_EVIDENCE_RANGE = (-_EVIDENCE_NEEDED, 4 * _EVIDENCE_NEEDED)
_ERROR_DEGREES_OF_FREEDOM = 8

_DAILY_SUFFIX = "_24h"
_TIME_OF_DAY = ("hour_sin", "hour_cos")
_NEAR_IN_THE_DAY_H = 2.5


class Estimate(NamedTuple):
    """An estimate with its 95% interval. `model` is "online", "mean" or, with no number, "none"."""

    estimate: float
    low: float
    high: float
    model: str
    measurements: int
    skill: float
    note: str


@dataclass
class _Term:
    """One feature's part in a linear model."""

    low: float
    high: float
    mean: float
    sd: float
    weight: float = 0.0

    def standardise(self, value: float) -> float:
        return 0.0 if math.isnan(value) else (min(max(value, self.low), self.high) - self.mean) / self.sd


@dataclass
class _Candidate:
    """A ridge regression on the hour's features, on their daily means or on both, with its record."""

    hourly: bool
    daily: bool
    terms: dict[str, _Term] = field(default_factory=dict)
    errors: list[float] = field(default_factory=list)
    evidence: float = 0.0

    def uses(self, feature: str) -> bool:
        return self.daily if feature.endswith(_DAILY_SUFFIX) else self.hourly

    def departure(self, features: dict[str, float]) -> float:
        """How far from the mean these features put the variable."""
        return sum(t.weight * t.standardise(features.get(name, math.nan)) for name, t in self.terms.items())

    def weight_present(self, features: dict[str, float]) -> float:
        """The share of the model's weight that rests on features that are known."""
        total = sum(abs(term.weight) for term in self.terms.values())
        present = sum(abs(term.weight) for name, term in self.terms.items() if name in features)
        return present / total if total > 0 else 0.0

    def fit(self, terms: dict[str, _Term], columns: dict[str, list[float]], departures: Floats) -> None:
        names = [name for name in terms if self.uses(name)]
        self.terms = {}
        if names:
            inputs = np.array([columns[name] for name in names])
            penalty = _PENALTY_PER_FEATURE * len(names) * np.eye(len(names))
            weights = np.linalg.solve(inputs @ inputs.T + penalty, inputs @ departures).tolist()
            self.terms = {
                name: replace(terms[name], weight=weight) for name, weight in zip(names, weights, strict=True)
            }


def _candidates() -> list[_Candidate]:
    return [_Candidate(hourly, daily) for hourly, daily in ((False, True), (True, False), (True, True))]


@dataclass
class Learner:
    """One variable. Lists hold the latest HISTORY entries, oldest first."""

    measurements: int = 0
    mean: float = 0.0
    values: list[float] = field(default_factory=list)
    features: dict[str, list[float]] = field(default_factory=dict)
    mean_errors: list[float] = field(default_factory=list)
    candidates: list[_Candidate] = field(default_factory=_candidates)

    def learn(self, value: float, features: dict[str, float]) -> None:
        if self.measurements:
            self._score(value, features)
        self.measurements += 1
        self.mean += (value - self.mean) / self.measurements
        for name in features:
            self.features.setdefault(name, [math.nan] * len(self.values))
        remember(self.values, value)
        for name, column in list(self.features.items()):
            remember(column, features.get(name, math.nan))
            if np.isnan(column).all():
                del self.features[name]
        if self.measurements >= _MIN_VALUES_TO_FIT:
            self._fit()

    def estimate(self, features: dict[str, float]) -> Estimate:
        if self.measurements < MIN_MEASUREMENTS:
            note = f"{self.measurements} of the {MIN_MEASUREMENTS} measurements needed"
            return Estimate(math.nan, math.nan, math.nan, "none", self.measurements, math.nan, note)

        proven = [c for c in self.candidates if c.evidence >= _EVIDENCE_NEEDED and self._skill(c) > 0]
        informed = [c for c in proven if c.weight_present(features) >= _MIN_WEIGHT_PRESENT]
        usable = [c for c in informed if not c.hourly or self._measured_at_this_time_of_day(features)]
        best = max(usable or self.candidates, key=self._skill)
        estimate, half_width, model = self.mean, half_width_of(self.mean_errors), "mean"
        if usable:
            # The earliest errors were made before the model had learnt much, and overstate today's.
            # All of them understate an error made with features missing.
            recent_errors = best.errors[len(best.errors) // 3 :]
            present = best.weight_present(features)
            half_width = present * half_width_of(recent_errors) + (1 - present) * half_width
            estimate, model, note = self.mean + best.departure(features), "online", "estimated from behaviour"
        elif informed:
            note = "running mean: nothing has been measured at this time of day"
        elif proven:
            note = "running mean: too little of this hour's behaviour is known"
        else:
            note = "running mean: behaviour has not been shown to predict this any better"
        low, high = estimate - half_width, estimate + half_width
        return Estimate(estimate, low, high, model, self.measurements, self._skill(best), note)

    def _score(self, value: float, features: dict[str, float]) -> None:
        mean_error = value - self.mean
        scale = root_mean_square(self.mean_errors)
        for candidate in self.candidates:
            error = mean_error - candidate.departure(features)
            if scale > 0:
                gain = surprise_of(mean_error / scale) - surprise_of(error / scale)
                candidate.evidence = float(np.clip(candidate.evidence + gain, *_EVIDENCE_RANGE))
            remember(candidate.errors, error)
        remember(self.mean_errors, mean_error)

    def _fit(self) -> None:
        """Fit afresh to the history, standardised by itself."""
        terms = {name: term for name, column in sorted(self.features.items()) if (term := _scale(column))}
        columns = {name: list(map(term.standardise, self.features[name])) for name, term in terms.items()}
        values = np.clip(self.values, *fences(self.values))
        for candidate in self.candidates:
            candidate.fit(terms, columns, values - values.mean())

    def _skill(self, candidate: _Candidate) -> float:
        baseline = root_mean_square(self.mean_errors)
        return 1 - (root_mean_square(candidate.errors) / baseline) ** 2 if baseline > 0 else math.nan

    def _measured_at_this_time_of_day(self, features: dict[str, float]) -> bool:
        """Whether an hour's own behaviour can be read: what holds at noon need not at midnight."""
        if not all(name in features and name in self.features for name in _TIME_OF_DAY):
            return True
        cosines = sum(features[name] * np.array(self.features[name]) for name in _TIME_OF_DAY)
        near = cosines >= math.cos(_NEAR_IN_THE_DAY_H * math.tau / 24)
        return bool(np.count_nonzero(near) >= _MIN_VALUES_TO_FIT)


@dataclass
class OnlineEnvironment:
    """One herd's learners. `features` are herd means for an hour; any may be absent or NaN."""

    learners: dict[str, Learner] = field(default_factory=dict)

    def learn(self, variable: str, value: float, features: dict[str, float]) -> None:
        """Score a measurement, then learn from it. A value that is not a finite number is ignored."""
        if not abs(value) < LARGEST_VALUE:
            return
        if variable not in self.learners and len(self.learners) >= MAX_VARIABLES:
            del self.learners[min(self.learners, key=lambda name: self.learners[name].measurements)]
        self.learners.setdefault(variable, Learner()).learn(float(value), known(features))

    def estimate(self, variable: str, features: dict[str, float]) -> Estimate:
        return self.learners.get(variable, Learner()).estimate(known(features))

    def variables(self) -> list[str]:
        return sorted(self.learners)


def known(features: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in features.items() if abs(value) < LARGEST_VALUE}


def remember(history: list[float], value: float) -> None:
    history.append(value)
    del history[:-HISTORY]


def fences(values: list[float]) -> tuple[float, float]:
    """The range outside which a value is taken for a glitch."""
    ordered = sorted(values)
    quarter = len(ordered) // 4
    lower, upper = ordered[quarter], ordered[-1 - quarter]
    return lower - _FENCE_IQR * (upper - lower), upper + _FENCE_IQR * (upper - lower)


def _scale(column: list[float]) -> _Term | None:
    """How to standardise a feature, unless it has too few values or does not vary."""
    values = [value for value in column if not math.isnan(value)]
    if len(values) < _MIN_VALUES_TO_FIT:
        return None
    low, high = fences(values)
    fenced = np.clip(values, low, high)
    mean, sd = float(fenced.mean()), float(fenced.std())
    return _Term(low, high, mean, sd) if sd > 1e-9 * max(abs(mean), 1) else None


def root_mean_square(errors: list[float]) -> float:
    return math.hypot(*errors) / math.sqrt(len(errors)) if errors else 0.0


def surprise_of(scaled_error: float) -> float:
    """Minus the log density of Student's t, up to a constant. Its tails keep one fluke from deciding."""
    freedom = _ERROR_DEGREES_OF_FREEDOM
    return (freedom + 1) * math.log(math.hypot(math.sqrt(freedom), scaled_error))


def half_width_of(errors: list[float]) -> float:
    """Half the 95% interval: the conformal quantile of the errors, or Student's t while they are few."""
    if len(errors) >= _ERRORS_FOR_QUANTILE:
        return sorted(map(abs, errors))[math.ceil(_COVERAGE * (len(errors) + 1)) - 1]
    from scipy.special import stdtrit

    return float(stdtrit(len(errors), (1 + _COVERAGE) / 2)) * root_mean_square(errors)
