"""What the activity classifier sees of a window, in training and in prediction alike."""

import numpy as np

from herdstream.models import orientation_free
from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES
from herdstream.models.kernel import Floats32


def _columns(names: tuple[str, ...], wanted: tuple[str, ...]) -> list[int]:
    return [names.index(name) for name in wanted]


# ODBA adds up the sensor's own axes, so it does change a little when the collar turns.
_WINDOW_NAMES = tuple(name for name in orientation_free.NAMES if not name.startswith("odba"))
_CONTEXT_NAMES = tuple(name for name in CONTEXT_NAMES if not name.startswith("odba"))
MOTION_NAMES = (*_WINDOW_NAMES, *_CONTEXT_NAMES)
GRAVITY_NAMES = ("x_mean", "y_mean", "z_mean")
IS_AMPLITUDE = np.array(["_m_s" in name for name in MOTION_NAMES])

_WINDOW_COLUMNS = np.array(_columns(FEATURE_NAMES, _WINDOW_NAMES))
_CONTEXT_COLUMNS = np.array(_columns(CONTEXT_NAMES, _CONTEXT_NAMES))
_GRAVITY_COLUMNS = np.array(_columns(FEATURE_NAMES, GRAVITY_NAMES))

# exp() of less would give subnormal numbers, which slow a matrix product many times over.
_LEAST_EXPONENT = -50


def motion(features: Floats32, context: Floats32) -> Floats32:
    """`MOTION_NAMES`, none of which changes when the collar turns."""
    return np.concatenate([features.take(_WINDOW_COLUMNS, axis=1), context.take(_CONTEXT_COLUMNS, axis=1)], 1)


def log_amplitudes(values: Floats32) -> Floats32:
    """Rows of `MOTION_NAMES` with amplitudes on a log scale, where rest is as wide a range as exertion."""
    return np.where(IS_AMPLITUDE, np.log(np.abs(values) + orientation_free.NOISE_M_S2), values)


def gravity_direction(features: Floats32) -> Floats32:
    """Unit vectors in the sensor's frame; zero where the window's mean is."""
    gravity = features.take(_GRAVITY_COLUMNS, axis=1)
    length = np.sqrt(np.einsum("ij,ij->i", gravity, gravity))
    direction: Floats32 = gravity / np.maximum(length, 1e-12)[:, None]
    return direction


def similarities(points: Floats32, landmarks: Floats32) -> Floats32:
    """The RBF kernel exp(−distance²) between each point and each landmark, as one matrix product."""
    exponent = (2 * points) @ landmarks.T
    exponent -= np.einsum("ij,ij->i", landmarks, landmarks)
    exponent -= np.einsum("ij,ij->i", points, points)[:, None]
    np.maximum(exponent, _LEAST_EXPONENT, out=exponent)
    similarity: Floats32 = np.exp(exponent, out=exponent)
    return similarity
