"""Corrects a published model's estimates by the readings that have come since it was fitted."""

from dataclasses import dataclass, field

import numpy as np

from herdstream.models.environment.online import Learner, known, remember, surprise_of
from herdstream.models.kernel import Floats
from herdstream.models.units import BEGINNING_US, DAY_US

# Four accounts of the model's bias: next to none, a passing one, a lasting one and a large one. SDs are in
# units of its usual error.
_BIAS_SD = np.array([0.1, 1.0, 0.7, 5.0])
_BIAS_MEMORY_US = np.array([365, 2, 90, 90]) * DAY_US
_PRIOR = np.log([0.6, 0.15, 0.2, 0.05])
_EVIDENCE_KEPT = 0.97
# One reading, which may be mistyped, counts as no further out than this many SDs.
_LARGEST_SURPRISE = 3.0


@dataclass
class Correction:
    """A Kalman filter for each account of the bias, weighted by how well it has predicted. What they leave
    goes to an online learner, which is heeded once behaviour has been shown to predict it.
    """

    readings: int = 0
    at_us: int = BEGINNING_US
    bias: Floats = field(default_factory=lambda: np.zeros(len(_BIAS_SD)))
    variance: Floats = field(default_factory=lambda: _BIAS_SD**2)
    evidence: Floats = field(default_factory=lambda: np.zeros(len(_BIAS_SD)))
    learner: Learner = field(default_factory=Learner)
    # Of the corrected estimates, each made before its reading was learnt.
    errors: list[float] = field(default_factory=list)

    def shift(self, time_us: int, features: dict[str, float]) -> float:
        """What to add to the published estimate, in units of its usual error."""
        rest = self.learner.estimate(known(features))
        return self._bias_at(time_us) + (rest.estimate if rest.model == "online" else 0.0)

    def learn(self, time_us: int, error: float, features: dict[str, float]) -> None:
        """`error` is the reading less the published estimate, in the same units."""
        remember(self.errors, error - self.shift(time_us, features))
        self.learner.learn(error - self._bias_at(time_us), known(features))
        kept = self._kept(time_us)
        bias, variance = kept * self.bias, kept**2 * self.variance + (1 - kept**2) * _BIAS_SD**2
        sd = np.sqrt(variance + 1)
        scaled = (error - bias) / sd
        self.evidence = _EVIDENCE_KEPT * self.evidence - np.log(sd) - [surprise_of(each) for each in scaled]
        self.evidence -= self.evidence.max()
        gain = variance / sd**2
        self.bias = bias + gain * sd * np.clip(scaled, -_LARGEST_SURPRISE, _LARGEST_SURPRISE)
        self.variance = (1 - gain) * variance
        self.readings, self.at_us = self.readings + 1, max(self.at_us, time_us)

    def _kept(self, time_us: int) -> Floats:
        kept: Floats = np.exp(-abs(time_us - self.at_us) / _BIAS_MEMORY_US)
        return kept

    def _bias_at(self, time_us: int) -> float:
        return float(np.average(self._kept(time_us) * self.bias, weights=np.exp(_PRIOR + self.evidence)))
