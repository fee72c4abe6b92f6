"""The activity model that a herd's windows go through: a published classifier, or the label-free states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from herdstream.models.acceleration.resampling import RATE_HZ
from herdstream.models.activity.classifier import MAX_RATE_RATIO, STATES, Classifier
from herdstream.models.activity.names import GRAZING_WORDS, RESTING_WORDS
from herdstream.models.activity_features import LONGEST_SPAN
from herdstream.models.kernel import Bools, Floats32, Ints
from herdstream.records.observations import may_use_model


@dataclass(frozen=True)
class ActivityModel:
    version: str
    classifier: Classifier | None = None
    trained_on_simulation: bool = False
    # The lowest and highest source rates that it was trained on.
    rates_hz: tuple[float, float] = (0, RATE_HZ)
    # What the engine prepares for it. Training asks for the same, before there is a classifier.
    span: int = LONGEST_SPAN
    reads_gps: bool = False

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
        # Bites and strides reach 5 Hz. So below 10 Hz a slower collar soon shows other features, and wrong classes.
        least_hz = max(lowest_hz / MAX_RATE_RATIO, min(0.75 * lowest_hz, 9.5))
        return (rate_hz >= least_hz) & (np.minimum(rate_hz, RATE_HZ) <= highest_hz * MAX_RATE_RATIO)

    def reasons(self, rate_hz: Floats32, two_axes: Bools) -> tuple[Ints, list[str]]:
        """Why each of some windows gets no class, as indices into a list of texts."""
        learnt = " to ".join(dict.fromkeys(f"{each:.3g}" for each in self.rates_hz))
        texts = [
            f"no class: {self.version} learnt at {learnt} Hz, and this collar samples {how}"
            for how in ("far slower", "far faster")
        ]
        texts.append(f"no class: {self.version} needs three axes, and this collar has two")
        return np.where(two_axes, 2, rate_hz > self.rates_hz[0]), texts

    def for_herd(self, herd_id: str) -> "ActivityModel":
        return self if may_use_model(herd_id, self.trained_on_simulation) else LABEL_FREE


LABEL_FREE = ActivityModel("label-free")
