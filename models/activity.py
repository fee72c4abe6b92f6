"""What an animal is doing in a window: states that need no labels, or the classes of a trained model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES
from herdstream.models.activity_inputs import (
    GRAVITY_NAMES,
    MOTION_NAMES,
    gravity_direction,
    log_amplitudes,
    motion,
    similarities,
)
from herdstream.models.kernel import Floats, Floats32, Ints

STATES = ("resting", "active", "travelling")
RESTING_VEDBA_M_S2 = 0.9  # On a cow's collar, above nearly all chewing and below a slow walk.
TRAVELLING_SPEED_M_S = 0.5  # Above the drift of a grazing animal and of its GPS error.

_VEDBA = FEATURE_NAMES.index("vedba_m_s2")
_RECENT_VEDBA = CONTEXT_NAMES.index("vedba_m_s2_last_9s")
_INPUT_NAMES = (*MOTION_NAMES, *GRAVITY_NAMES)
_FORMAT = 1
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
    """Logistic regression on an RBF kernel of orientation-free motion, with a bounded say for tilt.

    Tilt multiplies each class's odds by 1 plus the density of that class's training windows around this
    direction of gravity. On a collar that sits as none did in training, that is 1 for every class, and
    motion decides alone.
    """

    classes: tuple[str, ...]
    centre: Floats32  # [input]
    projection: Floats32  # [input, dimension], to where the kernel has unit width
    landmarks: Floats32  # [landmark, dimension]
    weights: Floats32  # [landmark, class]
    intercepts: Floats32  # [class]
    tilt_scale: Floats32  # [], from unit vectors to where the kernel has unit width
    tilts: Floats32  # [tilt, 3], unit vectors
    tilt_weights: Floats32  # [tilt, class]

    def predict(self, features: Floats32, context: Floats32) -> tuple[Ints, Floats32]:
        """Indices into `classes`, and each one's probability if all classes were equally common."""
        codes, confidence = np.empty(len(features), np.int64), np.empty(len(features), np.float32)
        for first in range(0, len(features), _CACHED_WINDOWS):
            rows = slice(first, first + _CACHED_WINDOWS)
            scores = self._log_odds(features[rows], context[rows])
            codes[rows] = scores.argmax(axis=0)
            confidence[rows] = 1 / np.exp(scores - scores.max(axis=0)).sum(axis=0)
        return codes, confidence

    def _log_odds(self, features: Floats32, context: Floats32) -> Floats32:
        """[class, window], since NumPy is slow to reduce a short last axis."""
        points = (log_amplitudes(motion(features, context)) - self.centre) @ self.projection
        by_motion = similarities(points, self.landmarks) @ self.weights + self.intercepts
        near = similarities(gravity_direction(features) * self.tilt_scale, self.tilts * self.tilt_scale)
        return np.ascontiguousarray((by_motion + np.log1p(near @ self.tilt_weights)).T)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain numeric and text arrays, which `np.savez` stores without pickling."""
        arrays = {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)}
        return arrays | {"format": np.array(_FORMAT), "inputs": np.array(_INPUT_NAMES)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Classifier:
        """The inverse of `to_arrays`. Raises ValueError for a model that is damaged or out of date."""
        names = [each.name for each in fields(cls)]
        if missing := [name for name in ("format", "inputs", *names) if name not in arrays]:
            raise ValueError(f"the activity model lacks the arrays {', '.join(missing)}")
        if arrays["format"].tolist() != _FORMAT or arrays["inputs"].tolist() != list(_INPUT_NAMES):
            raise ValueError("the activity model was fitted to other features than today's: fit it again")
        classes = arrays["classes"]
        if classes.ndim != 1 or classes.dtype.kind != "U" or not 0 < len(set(classes)) == len(classes):
            raise ValueError("the activity model's classes are not a list of distinct names")

        numbers = {name: np.array(arrays[name], np.float32) for name in names if name != "classes"}
        inputs, count = len(MOTION_NAMES), len(classes)
        landmarks, tilts = numbers["landmarks"].shape[:1], numbers["tilts"].shape[:1]
        shapes = {
            "centre": (inputs,),
            "projection": (inputs, inputs),
            "landmarks": (*landmarks, inputs),
            "weights": (*landmarks, count),
            "intercepts": (count,),
            "tilt_scale": (),
            "tilts": (*tilts, 3),
            "tilt_weights": (*tilts, count),
        }
        for name, array in numbers.items():
            if array.shape != shapes[name]:
                raise ValueError(f"the activity model's {name} has shape {array.shape}, not {shapes[name]}")
            if not np.isfinite(array).all():
                raise ValueError(f"the activity model's {name} holds a value that is not finite")
        return cls(tuple(classes.tolist()), **numbers)
