"""What an animal is doing in a window: states that need no labels, or the classes of a trained model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.activity.calibration import UNCHANGED
from herdstream.models.activity.inputs import (
    FIX_INTERVAL,
    GPS_NAMES,
    GRAVITY_NAMES,
    MOTION_NAMES,
    window_inputs,
)
from herdstream.models.activity.stages import LEARNERS, Cascade
from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES, LONGEST_SPAN
from herdstream.models.kernel import Bools, Floats, Floats32, Ints
from herdstream.models.stored_arrays import Arrays, prefixed, take, take_names, under

STATES = ("resting", "active", "travelling")
RESTING_VEDBA_M_S2 = 0.9  # On a cow's collar, above nearly all chewing and below a slow walk.
TRAVELLING_SPEED_M_S = 0.5  # Above the drift of a grazing animal and of its GPS error.
# Rates of samples or fixes that differ by more are far apart. Not 2 itself, at which rounding would decide.
MAX_RATE_RATIO = 2.1

_VEDBA = FEATURE_NAMES.index("vedba_m_s2")
_RECENT_VEDBA = CONTEXT_NAMES.index("vedba_m_s2_last_9s")
_INPUT_NAMES = (*MOTION_NAMES, *GRAVITY_NAMES)
_FORMAT = 2
_CACHED_WINDOWS = 256  # Bounds the memory that a prediction takes, and keeps it in the processor's cache.


def label_free_states(features: Floats32, context: Floats32, speed_m_s: Floats) -> tuple[Ints, Floats32]:
    """Indices into `STATES`, and how clear each decision is.

    An animal rests while the VeDBA of this window or of the last 9 s is under `RESTING_VEDBA_M_S2`,
    whatever GPS says: rest shows at once, and one twitch does not end it. Otherwise it travels if
    `speed_m_s` (NaN without GPS) reaches `TRAVELLING_SPEED_M_S`.

    Confidence is a margin and no probability: r⁴/(1 + r⁴), where r is the least factor by which VeDBA or
    speed would have to change to give another state. It is 0.5 on a threshold and 0.94 at a factor of two.
    """
    vedba_m_s2 = np.minimum(features[:, _VEDBA], context[:, _RECENT_VEDBA])
    moving = _above(vedba_m_s2.astype(np.float64) / RESTING_VEDBA_M_S2)
    fast = _above(np.fmax(speed_m_s, 0) / TRAVELLING_SPEED_M_S)
    codes = np.where(moving < 0.5, 0, np.where(fast < 0.5, 1, 2))
    confidence = np.where(codes == 0, 1 - moving, np.minimum(moving, np.maximum(fast, 1 - fast)))
    return codes, confidence.astype(np.float32)


def _above(ratio: Floats) -> Floats:
    """r⁴/(1 + r⁴), in a form that holds at infinity."""
    share: Floats = 1 - 1 / (1 + np.square(np.square(ratio)))
    return share


@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained model. It always has a cascade for acceleration alone, and may have another that reads GPS too."""

    classes: tuple[str, ...]
    learner: str  # A key of `LEARNERS`.
    span: int  # The 3 s windows of acceleration that a class rests on, its own included.
    plain: Cascade
    with_gps: Cascade | None = None
    # The shortest and longest that `with_gps` was trained on.
    fix_intervals_s: tuple[float, float] = (0, 0)

    def predict(self, features: Floats32, context: Floats32) -> tuple[Ints, Floats32]:
        """Indices into `classes`, and the chance that each is right. The context must be that of `span`."""
        codes, confidence = np.empty(len(features), np.int64), np.empty(len(features), np.float32)
        for first in range(0, len(features), _CACHED_WINDOWS):
            rows = slice(first, first + _CACHED_WINDOWS)
            codes[rows], confidence[rows] = self._predict(window_inputs(features[rows], context[rows]))
        return codes, confidence

    def predict_inputs(self, inputs: Floats32) -> tuple[Ints, Floats32]:
        """The same, from the rows of `window_inputs`."""
        codes, confidence = np.empty(len(inputs), np.int64), np.empty(len(inputs), np.float32)
        for first in range(0, len(inputs), _CACHED_WINDOWS):
            rows = slice(first, first + _CACHED_WINDOWS)
            codes[rows], confidence[rows] = self._predict(inputs[rows])
        return codes, confidence

    def reads_gps(self, inputs: Floats32) -> Bools:
        """GPS error looks like speed, the more so the closer the fixes. So only a like interval will do."""
        if self.with_gps is None or inputs.shape[1] <= FIX_INTERVAL:
            return np.zeros(len(inputs), bool)
        (shortest_s, longest_s), interval_s = self.fix_intervals_s, inputs[:, FIX_INTERVAL]
        return (interval_s * MAX_RATE_RATIO >= shortest_s) & (interval_s <= longest_s * MAX_RATE_RATIO)

    def _predict(self, inputs: Floats32) -> tuple[Ints, Floats32]:
        if self.with_gps is None:
            return self.plain.predict(inputs)
        located = self.reads_gps(inputs)
        codes, confidence = np.empty(len(inputs), np.int64), np.empty(len(inputs), np.float32)
        for rows, cascade in ((located, self.with_gps), (~located, self.plain)):
            if rows.any():
                codes[rows], confidence[rows] = cascade.predict(inputs[rows])
        return codes, confidence

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain numeric and text arrays, which `np.savez` stores without pickling."""
        own = {"format": _FORMAT, "inputs": _INPUT_NAMES, "classes": self.classes}
        own |= {"learner": self.learner, "span": self.span}
        arrays = self.plain.to_arrays()
        if self.with_gps:
            own |= {"gps_inputs": GPS_NAMES, "fix_intervals_s": self.fix_intervals_s}
            arrays |= prefixed("gps_", self.with_gps.to_arrays())
        return arrays | {name: np.array(value) for name, value in own.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`. Raises ValueError for a model that is damaged or out of date."""
        stored_format, classes = int(take(arrays, "format", np.int64)), take_names(arrays, "classes")
        gps = "fix_intervals_s" in arrays
        if (
            stored_format not in (1, _FORMAT)
            or take_names(arrays, "inputs") != _INPUT_NAMES
            or (gps and take_names(arrays, "gps_inputs") != GPS_NAMES)
        ):
            raise ValueError("the activity model was fitted to other features than today's: fit it again")
        if stored_format == 1:
            pairs = np.repeat(np.arange(len(classes)), 2).reshape(-1, 2)
            implied = {"learner": np.array("logistic"), "span": np.array(LONGEST_SPAN)}
            arrays = {**arrays, **implied, "pairs": pairs, "curve": UNCHANGED}
        learner, span = str(arrays.get("learner")), int(take(arrays, "span", np.int64))
        if learner not in LEARNERS or not 1 <= span <= LONGEST_SPAN:
            raise ValueError("the activity model's learner or window length is not one of today's")
        plain = Cascade.from_arrays(arrays, LEARNERS[learner], len(classes), gps=False)
        if not gps:
            return cls(classes, learner, span, plain)
        with_gps = Cascade.from_arrays(under("gps_", arrays), LEARNERS[learner], len(classes), gps=True)
        shortest_s, longest_s = take(arrays, "fix_intervals_s", np.float64, 2).tolist()
        return cls(classes, learner, span, plain, with_gps, (shortest_s, longest_s))
