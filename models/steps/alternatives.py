"""The steps that an animal might have taken instead."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
from scipy import optimize, special

from herdstream.models.kernel import Bools, Floats, Ints
from herdstream.models.steps.paths import StepRule, Steps

PAIRS_KEPT = 1024
MOST_SHAPE = 1e4
MOST_CONCENTRATION = 500.0
_ANGLES = np.linspace(-np.pi, np.pi, 1025)


@dataclass(frozen=True)
class Choices:
    """Steps and their options, of which the first was taken."""

    animal: Ints
    time_us: Ints  # When the step ended.
    seen_us: Ints  # The rest of the group counts as it was just before this.
    start: Floats  # [step, xy]
    points: Floats  # [step, option, xy]
    length_m: Floats  # [step, option]
    turn: Floats  # [step, option]

    def __len__(self) -> int:
        return len(self.animal)

    def take(self, rows: Ints | Bools | slice) -> "Choices":
        return Choices(*(getattr(self, field.name)[rows] for field in fields(self)))


def fit_movement(length_m: Floats, turn: Floats, rule: StepRule) -> Floats:
    """What alternatives are drawn from.

    By distance, observed [pair, (length, turn)]. In time, a gamma's shape and scale and a von Mises's
    concentration. As in amt, that is fitted about the mean turn, and turns are drawn about zero.
    """
    if rule.by_distance:
        kept = np.argsort(turn, kind="stable")[
            (2 * np.arange(PAIRS_KEPT) + 1) * len(turn) // (2 * PAIRS_KEPT)
        ]
        return np.column_stack([length_m[kept], turn[kept]])
    unevenness = max(np.log(length_m.mean()) - np.log(length_m).mean(), 1 / MOST_SHAPE)
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - unevenness, 1e-4, MOST_SHAPE)
    resultant = min(abs(np.exp(1j * turn).mean()), 1 - 1 / MOST_CONCENTRATION)
    concentration = optimize.brentq(
        lambda k: special.i1e(k) / special.i0e(k) - resultant, 0, MOST_CONCENTRATION
    )
    return np.array([shape, length_m.mean() / shape, concentration])


def log_density(movement: Floats, length_m: Floats, turn: Floats) -> Floats:
    """Of a gamma and von Mises [step, 3] at [step, option], but for a constant in each step."""
    shape, scale_m, concentration = movement.T[:, :, None]
    return np.asarray((shape - 1) * np.log(length_m) - length_m / scale_m + concentration * np.cos(turn))


def name_keys(names: Iterable[str]) -> Ints:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.int64)


def uniforms(seed: int, keys: Ints, time_us: Ints, count: int) -> Floats:
    """[step, count] numbers in (0, 1) that depend only on the seed, the animal's name and the step's time.

    NumPy's generators cannot be started afresh for each row of an array, so this is SplitMix64 as a hash.
    """
    mixed = np.full((len(keys), 1), seed, np.uint64)
    for part in (keys[:, None], time_us[:, None], np.arange(count)):
        mixed = mixed + (part.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return ((mixed >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52


def draw_choices(
    steps: Steps, rule: StepRule, movements: Floats, movement_of_step: Ints, draws: Floats, stretch: Floats
) -> Choices:
    """`draws` has two uniforms for each alternative, and `stretch` is the plane's metres to a true one."""
    first, second = draws[:, 0::2], draws[:, 1::2]
    if rule.by_distance:
        pairs = movements[movement_of_step[:, None], (first * movements.shape[1]).astype(np.int64)]
        length_m, turn = pairs[:, :, 0], pairs[:, :, 1]
    else:
        shape, scale_m, concentration = movements[movement_of_step].T
        length_m = np.maximum(special.gammaincinv(shape[:, None], first) * scale_m[:, None], 1e-6)
        turn = np.empty(second.shape)
        for each in np.unique(concentration):
            density = np.exp(each * (np.cos((_ANGLES[1:] + _ANGLES[:-1]) / 2) - 1))
            these = concentration == each
            turn[these] = np.interp(second[these], np.r_[0, density.cumsum()] / density.sum(), _ANGLES)
    bearing = steps.heading[:, None] + turn
    moves_m = np.stack([np.cos(bearing), np.sin(bearing)], axis=2) * (length_m * stretch[:, None])[:, :, None]
    return Choices(
        steps.animal,
        steps.end_us,
        # Over hours the others have answered the step, so in time they count as they were when it began.
        steps.end_us if rule.by_distance else steps.start_us + rule.early_us + 1,
        steps.start,
        np.concatenate([steps.end[:, None], steps.start[:, None] + moves_m], axis=1),
        np.column_stack([steps.length_m / stretch, length_m]),
        np.column_stack([steps.turn, turn]),
    )
