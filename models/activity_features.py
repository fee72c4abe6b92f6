"""The features of a 3 s accelerometer window, and their means over the windows before it."""

from dataclasses import dataclass, field

import numpy as np

from herdstream.models.acceleration import features as acceleration_features
from herdstream.models.acceleration import orientation_free
from herdstream.models.acceleration.features import WINDOW_SAMPLES
from herdstream.models.kernel import Bools, Floats32, Ints, kernel

FEATURE_NAMES = (*acceleration_features.NAMES, *orientation_free.NAMES)
CONTEXT_NAMES = (
    *(f"{name}_last_9s" for name in orientation_free.NAMES),
    *(f"{name}_last_60s" for name in orientation_free.TIME_NAMES),
    *(f"{name}_last_18s" for name in orientation_free.BAND_NAMES),
)

# The most windows that a mean covers.
LONGEST_SPAN = 20

_PAPER_COUNT = len(acceleration_features.NAMES)
_FREE_COUNT = len(orientation_free.NAMES)
_TIME_COUNT = len(orientation_free.TIME_NAMES)
_BAND_COUNT = len(orientation_free.BAND_NAMES)
_CACHED_WINDOWS = 128  # So many windows and their spectra stay in the processor's cache.


def window_features(windows: Floats32) -> Floats32:
    """`FEATURE_NAMES` for each of `windows`, float32[n, 3, 96]: 3 s at 32 Hz in m/s², all finite."""
    if windows.shape[1:] != (3, WINDOW_SAMPLES):
        raise ValueError(f"windows must have the shape (n, 3, {WINDOW_SAMPLES}), not {windows.shape}")
    windows = np.ascontiguousarray(windows, np.float32)
    features = np.empty((len(windows), len(FEATURE_NAMES)), np.float32)
    for first in range(0, len(windows), _CACHED_WINDOWS):
        rows = slice(first, first + _CACHED_WINDOWS)
        acceleration_features.write_paper_features(windows[rows], features[rows])
        orientation_free.write_orientation_free(windows[rows], features[rows], _PAPER_COUNT)
    return features


@dataclass
class Context:
    """Each animal's recent orientation-free features, 2 kB an animal, and their trailing means.

    A mean includes the window itself, and covers fewer windows than its name says after a gap. The bands
    are too many to keep for a whole minute.
    """

    run_windows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # Rings of [animal, earlier window, feature].
    time_rings: Floats32 = field(default_factory=lambda: np.zeros((0, 19, _TIME_COUNT), np.float32))
    band_rings: Floats32 = field(default_factory=lambda: np.zeros((0, 5, _BAND_COUNT), np.float32))

    def extend(
        self, animal: Ints, follows: Bools, features: Floats32, span: int | Ints = LONGEST_SPAN
    ) -> Floats32:
        """Take in windows, each animal's in time order, and give `CONTEXT_NAMES` for each.

        `follows` is true where a window comes directly after that animal's last one, in this call or an
        earlier one. False forgets what came before. No mean covers more than `span` windows, which may be
        given for each row. What is remembered does not depend on it.
        """
        if features.shape != (len(animal), len(FEATURE_NAMES)) or len(follows) != len(animal):
            raise ValueError("animal, follows and features must have one row for each window")
        context = np.empty((len(animal), len(CONTEXT_NAMES)), np.float32)
        if len(animal):
            if animal.min() < 0:
                raise ValueError("animal indices must not be negative")
            self._make_room(int(animal.max()) + 1)
            state = (self.run_windows, self.time_rings, self.band_rings)
            _extend(*state, animal, follows, features, np.full(len(animal), span, np.int64), context)
        return context

    def _make_room(self, animals: int) -> None:
        missing = animals - len(self.run_windows)
        if missing > 0:
            self.run_windows = np.pad(self.run_windows, (0, missing))
            self.time_rings = np.pad(self.time_rings, ((0, missing), (0, 0), (0, 0)))
            self.band_rings = np.pad(self.band_rings, ((0, missing), (0, 0), (0, 0)))


@kernel()
def _extend(
    run_windows: Ints,
    time_rings: Floats32,
    band_rings: Floats32,
    animal: Ints,
    follows: Bools,
    features: Floats32,
    span: Ints,
    context: Floats32,
) -> None:
    for row in range(len(animal)):
        index = animal[row]
        before = run_windows[index] if follows[row] else 0
        run_windows[index] = before + 1
        depth = max(span[row] - 1, 0)
        for ring, first in ((time_rings[index], 0), (band_rings[index], _TIME_COUNT)):
            values = features[row, _PAPER_COUNT + first :]
            _trailing_mean(values, ring, before, min(2, depth), context[row, first:])
            _trailing_mean(values, ring, before, min(len(ring), depth), context[row, _FREE_COUNT + first :])
            for column in range(ring.shape[1]):
                ring[before % len(ring), column] = values[column]


@kernel(inline="always")
def _trailing_mean(values: Floats32, ring: Floats32, before: int, depth: int, out: Floats32) -> None:
    """Of `values` and the newest `depth` rows of a ring that has been given `before` rows."""
    depth, columns = min(depth, before), ring.shape[1]
    for column in range(columns):
        out[column] = values[column]
    place = before % len(ring)
    for _ in range(depth):
        place = place - 1 if place else len(ring) - 1
        for column in range(columns):
            out[column] += ring[place, column]
    for column in range(columns):
        out[column] /= np.float32(depth + 1)
