"""Two classifiers on the RBF kernel exp(−distance²), as plain arrays that predict by matrix products."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Floats, Floats32, Ints
from herdstream.models.stored_arrays import Arrays, take

# exp() of less would give subnormal numbers, which slow a matrix product many times over.
_LEAST_EXPONENT = -50
_CACHED_ROWS = 128
# A decision nearer to zero than this share of its coefficients' length could be float32's rounding.
_ROUNDING_SHARE = 2e-5


def prepared(landmarks: NDArray[Any]) -> NDArray[Any]:
    """Landmarks as `similarities` takes them: a column each, laid out so that one product gives −distance²."""
    ones = np.ones(len(landmarks), landmarks.dtype)
    return np.ascontiguousarray(np.vstack([2 * landmarks.T, -_squared_lengths(landmarks), -ones]))


def similarities(points: NDArray[Any], landmarks: NDArray[Any]) -> NDArray[Any]:
    """The kernel between each point and each of some `prepared` landmarks."""
    extended = np.empty((len(points), len(landmarks)), np.result_type(points, landmarks))
    extended[:, :-2], extended[:, -2], extended[:, -1] = points, 1, _squared_lengths(points)
    exponent = extended @ landmarks
    np.maximum(exponent, _LEAST_EXPONENT, out=exponent)
    similarity: NDArray[Any] = np.exp(exponent, out=exponent)
    return similarity


def _squared_lengths(rows: NDArray[Any]) -> NDArray[Any]:
    lengths: NDArray[Any] = np.einsum("ij,ij->i", rows, rows)
    return lengths


@dataclass(frozen=True, eq=False)
class KernelLogistic:
    landmarks: Floats32  # [landmark, dimension]
    weights: Floats32  # [landmark, class]
    intercepts: Floats32  # [class]

    @cached_property
    def _prepared(self) -> Floats32:
        return prepared(self.landmarks)

    def log_odds(self, points: Floats32) -> Floats32:
        """[point, class], up to a constant for each point."""
        near: Floats32 = similarities(points, self._prepared)
        return near @ self.weights + self.intercepts

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"landmarks": self.landmarks, "weights": self.weights, "intercepts": self.intercepts}

    @classmethod
    def from_arrays(cls, arrays: Arrays, dimensions: int, classes: int) -> Self:
        landmarks = take(arrays, "landmarks", np.float32, None, dimensions)
        weights = take(arrays, "weights", np.float32, len(landmarks), classes)
        return cls(landmarks, weights, take(arrays, "intercepts", np.float32, classes))


@dataclass(frozen=True, eq=False)
class Svm:
    """A one-against-one support vector machine. Pairs of classes are in the order (0, 1), (0, 2), … (1, 2), …"""

    vectors: Floats32  # [vector, dimension]
    coefficients: Floats  # [vector, pair]; a positive decision is for the pair's first class
    intercepts: Floats  # [pair]
    classes: int

    @classmethod
    def from_sklearn(cls, fitted: Any) -> Self:
        """From an SVC that was fitted to float32 points with gamma=1."""
        if fitted.kernel != "rbf" or fitted.gamma != 1:
            raise ValueError("the SVC must have an RBF kernel with gamma=1: scale its points instead")
        classes = len(fitted.classes_)
        owner = np.repeat(np.arange(classes), fitted.n_support_)
        coefficients = np.column_stack(
            [
                fitted.dual_coef_[second - 1] * (owner == first)
                + fitted.dual_coef_[first] * (owner == second)
                for first, second in combinations(range(classes), 2)
            ]
        )
        sign = -1 if classes == 2 else 1  # scikit-learn turns a binary decision round.
        vectors = fitted.support_vectors_.astype(np.float32)
        return cls(vectors, sign * coefficients, sign * fitted.intercept_, classes)

    @cached_property
    def _quick(self) -> tuple[Floats32, Floats32, Floats]:
        """The prepared vectors, float32 coefficients, and how far each pair's rounding may reach."""
        doubt = _ROUNDING_SHARE * np.linalg.norm(self.coefficients, axis=0)
        return prepared(self.vectors), self.coefficients.astype(np.float32), doubt

    def decisions(self, points: Floats32) -> Floats:
        """[point, pair]. Close calls are worked out again in float64, so that their sign is libsvm's."""
        vectors, coefficients, doubt = self._quick
        found = np.empty((len(points), len(self.intercepts)))
        for first in range(0, len(points), _CACHED_ROWS):
            rows = slice(first, first + _CACHED_ROWS)
            found[rows] = similarities(points[rows], vectors) @ coefficients + self.intercepts
        close = np.flatnonzero((np.abs(found) < doubt).any(axis=1))
        for first in range(0, len(close), _CACHED_ROWS):
            again = close[first : first + _CACHED_ROWS]
            exact = similarities(points[again].astype(float), prepared(self.vectors.astype(float)))
            found[again] = exact @ self.coefficients + self.intercepts
        return found

    @cached_property
    def _contests(self) -> tuple[Ints, Floats]:
        """[class, rival]: the pair in which they meet, and the sign of a decision for the class."""
        first, second = np.triu_indices(self.classes, 1)
        pair = np.array([np.flatnonzero((first == own) | (second == own)) for own in range(self.classes)])
        return pair, np.where(first[pair] == np.arange(self.classes)[:, None], 1.0, -1.0)[:, :, None]

    def _margins(self, points: Floats32) -> Floats:
        """[class, rival, point]: positive where the class wins."""
        pair, sign = self._contests
        margins: Floats = self.decisions(points).T[pair] * sign
        return margins

    def predict(self, points: Floats32) -> Ints:
        """The class with the most votes, and of those the first, as in libsvm."""
        codes: Ints = (self._margins(points) > 0).sum(axis=1).argmax(axis=0)
        return codes

    def log_odds(self, points: Floats32) -> Floats32:
        """[point, class], from each class's narrowest decision, taken as log odds. `predict` names the greatest."""
        margins = self._margins(points)
        narrowest = margins.min(axis=1)
        # Where every class loses to some other, the vote decides.
        narrowest[(margins > 0).sum(axis=1).argmax(axis=0), np.arange(len(points))] = (
            narrowest.max(axis=0) + 1e-4
        )
        scores: Floats32 = (narrowest.T / 2).astype(np.float32)
        return scores

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"vectors": self.vectors, "coefficients": self.coefficients, "intercepts": self.intercepts}

    @classmethod
    def from_arrays(cls, arrays: Arrays, dimensions: int, classes: int) -> Self:
        pairs = classes * (classes - 1) // 2
        vectors = take(arrays, "vectors", np.float32, None, dimensions)
        coefficients = take(arrays, "coefficients", np.float64, len(vectors), pairs)
        return cls(vectors, coefficients, take(arrays, "intercepts", np.float64, pairs), classes)
