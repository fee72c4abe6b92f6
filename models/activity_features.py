"""The features of a 3 s accelerometer window, and their means over the windows before it."""

from dataclasses import dataclass, field

import numpy as np

from herdstream.models import acceleration_features, orientation_free
from herdstream.models.acceleration_features import WINDOW_SAMPLES
from herdstream.models.kernel import Bools, Floats32, Ints, kernel

FEATURE_NAMES = (*acceleration_features.NAMES, *orientation_free.NAMES)
CONTEXT_NAMES = tuple(f"{name}_last_{span}" for span in ("9s", "minute") for name in orientation_free.NAMES)

_PAPER_COUNT = len(acceleration_features.NAMES)
_FREE_COUNT = len(orientation_free.NAMES)
_CACHED_WINDOWS = 128  # So many windows and their spectra stay in the processor's cache.
_BLOCKS = 4
_BLOCK_WINDOWS = 5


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
    """What each animal's recent windows leave behind for the next: about 1.4 kB an animal.

    The means cover the orientation-free features and include the window itself. `last_9s` is over three
    windows. `last_minute` is over 16 to 20: it drops the oldest five at a time, so that it needs four sums
    and not twenty windows. Both cover fewer after a gap.
    """

    run_windows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    last_two: Floats32 = field(default_factory=lambda: np.zeros((0, 2, _FREE_COUNT), np.float32))
    block_sums: Floats32 = field(default_factory=lambda: np.zeros((0, _BLOCKS, _FREE_COUNT), np.float32))

    def extend(self, animal: Ints, follows: Bools, features: Floats32) -> Floats32:
        """Take in windows, each animal's in time order, and give `CONTEXT_NAMES` for each.

        `follows` is true where a window comes directly after that animal's last one, in this call or an
        earlier one. False forgets what came before.
        """
        if features.shape != (len(animal), len(FEATURE_NAMES)) or len(follows) != len(animal):
            raise ValueError("animal, follows and features must have one row for each window")
        context = np.empty((len(animal), len(CONTEXT_NAMES)), np.float32)
        if len(animal):
            if animal.min() < 0:
                raise ValueError("animal indices must not be negative")
            self._make_room(int(animal.max()) + 1)
            _extend(self.run_windows, self.last_two, self.block_sums, animal, follows, features, context)
        return context

    def _make_room(self, animals: int) -> None:
        missing = animals - len(self.run_windows)
        if missing > 0:
            self.run_windows = np.pad(self.run_windows, (0, missing))
            self.last_two = np.pad(self.last_two, ((0, missing), (0, 0), (0, 0)))
            self.block_sums = np.pad(self.block_sums, ((0, missing), (0, 0), (0, 0)))


@kernel()
def _extend(
    run_windows: Ints,
    last_two: Floats32,
    block_sums: Floats32,
    animal: Ints,
    follows: Bools,
    features: Floats32,
    context: Floats32,
) -> None:
    for row in range(len(animal)):
        index = animal[row]
        if not follows[row]:
            run_windows[index] = 0
            last_two[index] = 0
            block_sums[index] = 0
        before = run_windows[index]
        run_windows[index] += 1
        block, place = divmod(before, _BLOCK_WINDOWS)
        block, oldest = block % _BLOCKS, before % 2
        if place == 0:
            block_sums[index, block] = 0
        short_share = np.float32(1 / min(before + 1, 3))
        long_share = np.float32(1 / min(before + 1, (_BLOCKS - 1) * _BLOCK_WINDOWS + place + 1))
        for column in range(_FREE_COUNT):
            value = features[row, _PAPER_COUNT + column]
            context[row, column] = (
                value + last_two[index, 0, column] + last_two[index, 1, column]
            ) * short_share
        for column in range(_FREE_COUNT):
            last_two[index, oldest, column] = features[row, _PAPER_COUNT + column]
        for column in range(_FREE_COUNT):
            block_sums[index, block, column] += features[row, _PAPER_COUNT + column]
        for column in range(_FREE_COUNT):
            total = np.float32(0)
            for each in range(_BLOCKS):
                total += block_sums[index, each, column]
            context[row, _FREE_COUNT + column] = total * long_share
