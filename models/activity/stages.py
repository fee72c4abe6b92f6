"""The parts of a trained activity model: a stage that chooses among classes, and two stages in a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.activity import inputs as columns
from herdstream.models.activity.calibration import UNCHANGED, calibrated
from herdstream.models.forest import Forest
from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.rbf import KernelLogistic, Svm, prepared, similarities
from herdstream.models.stored_arrays import Arrays, prefixed, take, under

# No tree's vote makes a class unlikely, not impossible.
_LEAST_VOTE_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class VotingForest:
    forest: Forest

    def log_odds(self, points: Floats32) -> Floats32:
        return np.log(self.forest.predict(points) + _LEAST_VOTE_SHARE).astype(np.float32)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return prefixed("forest_", self.forest.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays, dimensions: int, classes: int) -> Self:
        forest = Forest.from_arrays(under("forest_", arrays))
        if (forest.inputs, forest.outputs) != (dimensions, classes) or forest.values.min() < 0:
            raise ValueError("the model's forest does not fit its inputs and classes")
        return cls(forest)


Learner = KernelLogistic | Svm | VotingForest
LEARNERS: dict[str, type[Learner]] = {"logistic": KernelLogistic, "svm": Svm, "forest": VotingForest}


@dataclass(frozen=True, eq=False)
class Stage:
    """A learner on principal components of orientation-free inputs, with a bounded say for tilt.

    Tilt multiplies each class's odds by 1 plus the density of that class's training windows around this
    direction of gravity. On a collar that sits as none did in training, that is 1 for every class, and
    motion decides alone.
    """

    centre: Floats32  # [input]
    projection: Floats32  # [input, component], to where the kernel has unit width
    learner: Learner
    tilt_scale: Floats32  # [], from unit vectors to where the kernel has unit width
    tilts: Floats32  # [tilt, 3], unit vectors
    tilt_weights: Floats32  # [tilt, class]

    @cached_property
    def _prepared_tilts(self) -> Floats32:
        return prepared(self.tilts * self.tilt_scale)

    def points(self, values: Floats32) -> Floats32:
        return (values - self.centre) @ self.projection

    def choose(self, values: Floats32, directions: Floats32) -> tuple[Ints, Floats32]:
        """The likeliest class of each row, and its probability."""
        near = similarities(directions * self.tilt_scale, self._prepared_tilts)
        odds = self.learner.log_odds(self.points(values)) + np.log1p(near @ self.tilt_weights)
        # [class, row], since NumPy is slow to reduce a short last axis.
        scores = np.ascontiguousarray(odds.T)
        return scores.argmax(axis=0), 1 / np.exp(scores - scores.max(axis=0)).sum(axis=0)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        own = ("centre", "projection", "tilt_scale", "tilts", "tilt_weights")
        return {name: getattr(self, name) for name in own} | self.learner.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays, learner: type[Learner], inputs: int, classes: int) -> Self:
        projection = take(arrays, "projection", np.float32, inputs, None)
        tilts = take(arrays, "tilts", np.float32, None, 3)
        tilt_weights = take(arrays, "tilt_weights", np.float32, len(tilts), classes)
        if tilt_weights.min() < 0:
            raise ValueError("the model's tilt_weights hold a negative density")
        return cls(
            take(arrays, "centre", np.float32, inputs),
            projection,
            learner.from_arrays(arrays, projection.shape[1], classes),
            take(arrays, "tilt_scale", np.float32),
            tilts,
            tilt_weights,
        )


def posture_columns(pairs: Ints, posture: Ints) -> Floats32:
    """The second stage's extra inputs: a 0 or 1 for each posture in which animals ruminate."""
    marks: Floats32 = (posture[:, None] == np.flatnonzero(pairs[:, 0] != pairs[:, 1])).astype(np.float32)
    return marks


@dataclass(frozen=True, eq=False)
class Cascade:
    """The main activity first and then, given the posture, whether the animal ruminates."""

    pairs: Ints  # [first stage's class, (not ruminating, ruminating)]: the model's classes
    first: Stage
    second: Stage | None
    # [(least, middle, greatest), GPS input] in training, if it reads GPS.
    usual_gps: Floats32 | None
    curve: Floats  # Of calibration.

    @cached_property
    def _is_calibrated(self) -> bool:
        return not np.array_equal(self.curve, UNCHANGED)

    def values(self, inputs: Floats32) -> Floats32:
        motion = columns.log_amplitudes(inputs[:, columns.MOTION])
        if self.usual_gps is None:
            return motion
        return np.hstack([motion, columns.within_range(inputs[:, columns.GPS], self.usual_gps)])

    def predict(self, inputs: Floats32) -> tuple[Ints, Floats32]:
        values, directions = self.values(inputs), columns.gravity_direction(inputs)
        posture, confidence = self.first.choose(values, directions)
        codes = self.pairs[posture, 0]
        if self.second and len(rows := np.flatnonzero(codes != self.pairs[posture, 1])):
            given = np.hstack([values[rows], posture_columns(self.pairs, posture[rows])])
            ruminating, sureness = self.second.choose(given, directions[rows])
            codes[rows] = self.pairs[posture[rows], ruminating]
            confidence[rows] *= sureness
        return codes, calibrated(confidence, self.curve) if self._is_calibrated else confidence

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = self.first.to_arrays() | {"pairs": self.pairs, "curve": self.curve}
        arrays |= prefixed("rumination_", self.second.to_arrays()) if self.second else {}
        return arrays if self.usual_gps is None else arrays | {"usual": self.usual_gps}

    @classmethod
    def from_arrays(cls, arrays: Arrays, learner: type[Learner], classes: int, *, gps: bool) -> Self:
        pairs = take(arrays, "pairs", np.int64, None, 2)
        if len(pairs) < 2 or pairs.min() < 0 or pairs.max() >= classes:
            raise ValueError("the model's pairs do not name its classes")
        usual_gps = take(arrays, "usual", np.float32, 3, len(columns.GPS_NAMES)) if gps else None
        inputs = len(columns.MOTION_NAMES) + gps * len(columns.GPS_NAMES)
        second = None
        if postures := int(np.count_nonzero(pairs[:, 0] != pairs[:, 1])):
            second = Stage.from_arrays(under("rumination_", arrays), learner, inputs + postures, 2)
        first = Stage.from_arrays(arrays, learner, inputs, len(pairs))
        return cls(pairs, first, second, usual_gps, take(arrays, "curve", np.float64, 2))
