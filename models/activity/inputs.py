"""What the activity classifier sees of a window, in training and in prediction alike."""

import numpy as np

from herdstream.models.acceleration import orientation_free
from herdstream.models.activity_features import CONTEXT_NAMES, FEATURE_NAMES
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.positions.path_features import PATH_FEATURE_NAMES, path_features

# ODBA adds up the sensor's own axes, so it does change a little when the collar turns.
_WINDOW_NAMES = tuple(name for name in orientation_free.NAMES if not name.startswith("odba"))
_CONTEXT_NAMES = tuple(name for name in CONTEXT_NAMES if not name.startswith("odba"))
# Ten seconds seldom hold a passage through a circle of 5 m.
_PATH_NAMES = tuple(name for name in PATH_FEATURE_NAMES if not name.startswith("passage"))

MOTION_NAMES = (*_WINDOW_NAMES, *_CONTEXT_NAMES)
GRAVITY_NAMES = ("x_mean", "y_mean", "z_mean")
GPS_NAMES = ("net_speed_m_s", *_PATH_NAMES)
IS_AMPLITUDE = np.array(["_m_s" in name for name in MOTION_NAMES])

# The columns of `window_inputs`. Those from FIX_INTERVAL on are there only if GPS was asked for.
MOTION = slice(0, len(MOTION_NAMES))
GRAVITY = slice(MOTION.stop, MOTION.stop + len(GRAVITY_NAMES))
FIX_INTERVAL = GRAVITY.stop
GPS = slice(FIX_INTERVAL + 1, FIX_INTERVAL + 1 + len(GPS_NAMES))


def _columns(names: tuple[str, ...], wanted: tuple[str, ...]) -> Ints:
    return np.array([names.index(name) for name in wanted])


_WINDOW_COLUMNS = _columns(FEATURE_NAMES, _WINDOW_NAMES)
_CONTEXT_COLUMNS = _columns(CONTEXT_NAMES, _CONTEXT_NAMES)
_GRAVITY_COLUMNS = _columns(FEATURE_NAMES, GRAVITY_NAMES)
_PATH_COLUMNS = _columns(PATH_FEATURE_NAMES, _PATH_NAMES)
_IS_GPS_SCALE = np.array([name.endswith(("_m_s", "_m2", "_sqrt_s")) for name in GPS_NAMES])
_GPS_NOISE = 0.02


def window_inputs(features: Floats32, context: Floats32) -> Floats32:
    """`context` holds `CONTEXT_NAMES`, which the columns of `gps_inputs` may follow."""
    parts = [
        features.take(_WINDOW_COLUMNS, axis=1),
        context.take(_CONTEXT_COLUMNS, axis=1),
        features.take(_GRAVITY_COLUMNS, axis=1),
        context[:, len(CONTEXT_NAMES) :],
    ]
    return np.concatenate(parts, axis=1)


def gps_inputs(offsets: Ints, time_s: Floats, xy_m: Floats) -> Floats32:
    """For paths of two fixes or more: the mean fix interval in seconds, and `GPS_NAMES` with sizes as logs."""
    first, last = offsets[:-1], offsets[1:] - 1
    duration_s = time_s[last] - time_s[first]
    net_speed_m_s = np.linalg.norm(xy_m[last] - xy_m[first], axis=1) / duration_s
    values = np.column_stack([net_speed_m_s, path_features(offsets, time_s, xy_m, -np.inf)[:, _PATH_COLUMNS]])
    values[:, _IS_GPS_SCALE] = np.log(values[:, _IS_GPS_SCALE] + _GPS_NOISE)
    return np.column_stack([duration_s / (last - first), values]).astype(np.float32)


def log_amplitudes(values: Floats32) -> Floats32:
    """Rows of `MOTION_NAMES` with amplitudes on a log scale, where rest is as wide a range as exertion."""
    return np.where(IS_AMPLITUDE, np.log(np.abs(values) + orientation_free.NOISE_M_S2), values)


def gravity_direction(inputs: Floats32) -> Floats32:
    """Unit vectors in the sensor's frame; zero where the window's mean is."""
    gravity = inputs[:, GRAVITY]
    length = np.sqrt(np.einsum("ij,ij->i", gravity, gravity))
    direction: Floats32 = gravity / np.maximum(length, 1e-12)[:, None]
    return direction


def within_range(values: Floats32, usual: Floats32) -> Floats32:
    """GPS inputs held within `usual`, [(least, middle, greatest), input]. One that is missing takes the middle."""
    return np.where(np.isnan(values), usual[1], np.clip(values, usual[0], usual[2]))
