"""Made-up accelerometer windows, float32[n, 3, 96] in m/s², with known rhythms."""

import numpy as np

from herdstream.models.activity_features import FEATURE_NAMES, Context, window_features

TIME_S = np.arange(96) / 32
GRAVITY_M_S2 = 9.81


def nodding(rng, count, hz, amplitude_m_s2, up=(0, 0, 1)):
    """A sine along gravity at a random phase, over sensor noise."""
    phase = rng.uniform(0, 2 * np.pi, (count, 1, 1))
    along = GRAVITY_M_S2 + amplitude_m_s2 * np.sin(2 * np.pi * hz * TIME_S + phase)
    return (np.array(up)[:, None] * along + rng.normal(0, 0.05, (count, 3, 96))).astype(np.float32)


def unruly(rng, count):
    """Correlated noise from a tremor to a fall, around gravity in any direction."""
    up = rng.normal(size=(count, 3, 1))
    noise = rng.normal(size=(count, 3, 3)) @ rng.normal(size=(count, 3, 96))
    size = 10 ** rng.uniform(-1.5, 1, (count, 1, 1))
    return (GRAVITY_M_S2 * up / np.linalg.norm(up, axis=1, keepdims=True) + size * noise).astype(np.float32)


def as_one_run(windows):
    """Features and context of one animal's unbroken windows."""
    features = window_features(windows)
    return features, Context().extend(np.zeros(len(windows), np.int64), np.ones(len(windows), bool), features)


def named(window):
    """The features of one window, by name."""
    return dict(zip(FEATURE_NAMES, window_features(np.float32([window]))[0], strict=True))
