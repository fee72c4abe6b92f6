"""What an animal is doing in a window: states that need no labels, or the classes of a trained model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdstream.models import orientation_free
from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES
from herdstream.models.kernel import Floats, Floats32, Ints

STATES = ("resting", "active", "travelling")
RESTING_VEDBA_M_S2 = 0.9
TRAVELLING_SPEED_M_S = 0.5

_RECENT_VEDBA = CONTEXT_NAMES.index("vedba_m_s2_last_9s")


def label_free_states(features: Floats32, context: Floats32, speed_m_s: Floats) -> tuple[Ints, Floats32]:
    """Indices into `STATES`, and how clear each decision is."""
    moving = _above(context[:, _RECENT_VEDBA], RESTING_VEDBA_M_S2)
    fast = _above(np.fmax(speed_m_s, 0), TRAVELLING_SPEED_M_S)
    codes = np.where(moving < 0.5, 0, np.where(fast < 0.5, 1, 2))
    confidence = np.where(codes == 0, 1 - moving, np.minimum(moving, np.maximum(fast, 1 - fast)))
    return codes, confidence.astype(np.float32)


def _above(value: Floats | Floats32, threshold: float) -> Floats:
    odds = np.square(np.square(value / np.float64(threshold)))
    return 1 - 1 / (1 + odds)


_FREE = slice(len(FEATURE_NAMES) - len(orientation_free.NAMES), None)
MOTION_NAMES = (*FEATURE_NAMES[_FREE], *CONTEXT_NAMES)
_IS_AMPLITUDE = np.array(["_m_s" in name for name in MOTION_NAMES])


def motion_inputs(features: Floats32, context: Floats32) -> Floats32:
    inputs = np.hstack([features[:, _FREE], context])
    return np.where(_IS_AMPLITUDE, np.log(np.abs(inputs) + np.float32(orientation_free.NOISE_M_S2)), inputs)


def similarities(points: Floats32, landmarks: Floats32) -> Floats32:
    exponent = points @ (2 * landmarks.T) - (landmarks**2).sum(axis=1) - (points**2).sum(axis=1)[:, None]
    return np.exp(np.maximum(exponent, -50))


@dataclass(frozen=True, eq=False)
class Classifier:
    classes: tuple[str, ...]
    centre: Floats32
    scale: Floats32
    landmarks: Floats32
    weights: Floats32
    intercepts: Floats32

    def predict(self, features: Floats32, context: Floats32) -> tuple[Ints, Floats32]:
        points = (motion_inputs(features, context) - self.centre) * self.scale
        scores = similarities(points, self.landmarks) @ self.weights + self.intercepts
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return scores.argmax(axis=1), 1 / odds.sum(axis=1)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)}
        return arrays | {"inputs": np.array(MOTION_NAMES)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Classifier:
        if tuple(arrays["inputs"].tolist()) != MOTION_NAMES:
            raise ValueError("the activity model was trained on other features: fit it again")
        return cls(tuple(arrays["classes"].tolist()), *(arrays[each.name] for each in fields(cls)[1:]))
