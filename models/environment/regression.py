"""Support vector and random forest regression on principal components. Fitted ones are plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.environment.components import Components, Scores
from herdstream.models.forest import Forest
from herdstream.models.kernel import Floats, Floats32
from herdstream.models.rbf import prepared, similarities
from herdstream.models.stored_arrays import Arrays, take

SVR, FOREST = METHODS = ("svr", "forest")

_CACHED_ROWS = 256
_TUBE_SD = 0.3


class Setting(NamedTuple):
    method: str
    sensors: tuple[str, ...]
    components: int  # Of each sensor, at most.
    # For SVR, on a target of unit SD and inputs of unit total variance.
    cost: float = 0.0
    gamma: float = 0.0
    # For a forest, the share of the rows that a leaf holds at least.
    leaf_share: float = 0.0


def inputs_of(
    sensors: tuple[str, ...], count: int, components: Mapping[str, Components], scores: Mapping[str, Scores]
) -> Floats32:
    """The leading components. Each sensor has an equal say, however many variables it has."""
    return np.hstack(
        [
            scores[sensor].values[:, :count] * _scaling(components[sensor].variances[:count], len(sensors))
            for sensor in sensors
        ]
    )


def _scaling(variances: Floats32, sensors: int) -> Floats32:
    """Half-way to equal variances, since a component is large for its many like variables, not for its use."""
    sds = np.sqrt(variances)
    factors: Floats32 = 1 / np.sqrt(sds * sds.sum() * sensors)
    return factors


@dataclass(frozen=True, eq=False)
class SupportVectors:
    scale: float  # From the inputs to where the kernel has unit width.
    vectors: Floats32  # [vector, input], scaled
    weights: Floats32  # [vector]
    intercept: float

    @property
    def inputs(self) -> int:
        return int(self.vectors.shape[1])

    def predict(self, rows: Floats32) -> Floats:
        """[row, 1], as a forest's."""
        found = np.empty((len(rows), 1))
        for first in range(0, len(rows), _CACHED_ROWS):
            part = slice(first, first + _CACHED_ROWS)
            found[part, 0] = similarities(rows[part] * self.scale, prepared(self.vectors)) @ self.weights
        return found + self.intercept

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        vectors = take(arrays, "vectors", np.float32, None, None)
        scale, intercept = (float(take(arrays, name, float)) for name in ("scale", "intercept"))
        return cls(scale, vectors, take(arrays, "weights", np.float32, len(vectors)), intercept)


Regressor = SupportVectors | Forest


def fit_regressor(setting: Setting, rows: Floats32, target: Floats, trees: int, seed: int) -> Regressor:
    """The target has about unit SD."""
    if setting.method == FOREST:
        from sklearn.ensemble import RandomForestRegressor

        leaf = max(2, round(setting.leaf_share * len(rows)))
        forest = RandomForestRegressor(trees, min_samples_leaf=leaf, max_features=1 / 3, random_state=seed)
        return Forest.from_sklearn(forest.fit(rows, target))
    from sklearn.svm import SVR as Machine

    scale = float(np.sqrt(setting.gamma))
    points = rows * np.float32(scale)
    machine = Machine(kernel="precomputed", C=setting.cost, epsilon=_TUBE_SD, tol=0.01, shrinking=False)
    machine.fit(similarities(points, prepared(points)), target)
    weights = np.zeros(len(rows), np.float32)
    weights[machine.support_] = machine.dual_coef_[0]
    # A target that fits inside the tube leaves no support vector, and one of no weight stands in.
    kept = machine.support_ if len(machine.support_) else [0]
    return SupportVectors(scale, points[kept], weights[kept], float(machine.intercept_[0]))


def predict_known(regressor: Regressor, rows: Floats32) -> Floats:
    """NaN for a row that lacks a sensor."""
    found, known = np.full(len(rows), np.nan), ~np.isnan(rows).any(axis=1)
    found[known] = regressor.predict(rows[known])[:, 0]
    return found
