"""The activity model that a herd's windows go through: a published classifier, or the label-free states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from herdstream.models.activity import STATES, Classifier
from herdstream.models.kernel import Bools, Floats32
from herdstream.models.resampling import RATE_HZ
from herdstream.records.observations import SIMULATED_PREFIX

# Not 2 itself, at which rounding would decide.
MAX_RATE_RATIO = 2.1
GRAZING_WORDS = ("graz", "forag", "feed", "eat", "brows")
RESTING_WORDS = ("rest", "lying", "stand", "idle", "rumin", "sleep")


@dataclass(frozen=True)
class ActivityModel:
    version: str
    classifier: Classifier | None = None
    trained_on_simulation: bool = False
    # The lowest and highest source rates that it was trained on.
    rates_hz: tuple[float, float] = (0, RATE_HZ)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.classifier.classes if self.classifier else STATES

    @cached_property
    def is_grazing(self) -> Bools:
        """By class. Without labels, a grazer that is active and not travelling is taken to be grazing."""
        return self._begin_with(GRAZING_WORDS if self.classifier else ("active",))

    @cached_property
    def is_resting(self) -> Bools:
        return self._begin_with(RESTING_WORDS)

    def _begin_with(self, words: tuple[str, ...]) -> Bools:
        return np.array([name.casefold().startswith(words) for name in self.classes])

    def suits(self, rate_hz: Floats32) -> Bools:
        """Whether windows hold about the same band of frequencies as those it was trained on."""
        lowest_hz, highest_hz = (min(each, RATE_HZ) for each in self.rates_hz)
        return (rate_hz * MAX_RATE_RATIO >= lowest_hz) & (
            np.minimum(rate_hz, RATE_HZ) <= highest_hz * MAX_RATE_RATIO
        )

    def for_herd(self, herd_id: str) -> "ActivityModel":
        """A model of simulated animals says nothing about real ones."""
        return LABEL_FREE if self.trained_on_simulation and not herd_id.startswith(SIMULATED_PREFIX) else self


LABEL_FREE = ActivityModel("label-free")
