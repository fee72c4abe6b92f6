"""A scikit-learn random forest, classifier or regressor, as plain arrays that predict without it."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from herdstream.models.kernel import Bools, Floats, Floats32, kernel
from herdstream.models.stored_arrays import Arrays, take

Indices = NDArray[np.uint32]

# Rows that go down a tree side by side, so that their memory reads overlap.
_LANES = 16
# Rows that meet one tree before the next is fetched.
_CACHED_ROWS = 512
_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True, eq=False)
class Forest:
    """All trees' nodes in one list. A node's children come after it, and a leaf is its own two children."""

    inputs: int
    roots: Indices  # [tree]
    children: Indices  # [node, (left, right)]
    columns: Indices  # [node]
    thresholds: Floats32  # [node]; a greater value goes right
    missing_right: Bools  # [node]; where NaN goes
    values: Floats32  # [node, output]

    @classmethod
    def from_sklearn(cls, fitted: Any) -> Self:
        """From a fitted RandomForestClassifier (one target) or RandomForestRegressor, or their Extra Trees."""
        trees = [each.tree_ for each in fitted.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(tree, name) for tree in trees])

        children = np.column_stack([joined("children_left"), joined("children_right")])
        leaf = children[:, 0] < 0
        children += np.repeat(roots, [tree.node_count for tree in trees])[:, None]
        children[leaf] = np.flatnonzero(leaf)[:, None]
        # scikit-learn compares float32 inputs with float64 thresholds. Rounding down splits them alike.
        exact = np.clip(joined("threshold"), -_LARGEST, _LARGEST)
        rounded = exact.astype(np.float32)
        rounded[rounded > exact] = np.nextafter(rounded[rounded > exact], np.float32(-np.inf))
        return cls.from_arrays(
            {
                "inputs": np.array(fitted.n_features_in_),
                "roots": roots.astype(np.uint32),
                "children": children.astype(np.uint32),
                "columns": np.where(leaf, 0, joined("feature")).astype(np.uint32),
                "thresholds": rounded,
                "missing_right": joined("missing_go_to_left") == 0,
                "values": joined("value").reshape(len(leaf), -1).astype(np.float32),
            }
        )

    @property
    def outputs(self) -> int:
        return int(self.values.shape[1])

    def predict(self, rows: NDArray[Any]) -> Floats:
        """[row, output]: the mean over trees of each class's probability, or of each target. NaN is missing."""
        if rows.ndim != 2 or rows.shape[1] != self.inputs:
            raise ValueError(f"the forest takes rows of {self.inputs} inputs, not the shape {rows.shape}")
        sums = np.zeros((len(rows), self.outputs))
        nodes = (self.children, self.columns, self.thresholds, self.missing_right, self.values)
        _add_leaves(np.ascontiguousarray(rows, np.float32), self.roots, *nodes, sums)
        return sums / len(self.roots)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Raises ValueError unless every path stays within the arrays and ends, which the kernel relies on."""
        inputs = int(take(arrays, "inputs", np.int64))
        roots = take(arrays, "roots", np.uint32, None)
        children = take(arrays, "children", np.uint32, None, 2)
        nodes = len(children)
        columns = take(arrays, "columns", np.uint32, nodes)
        own = np.arange(nodes)[:, None]
        sound = (children == own).all(axis=1) | ((children > own) & (children < nodes)).all(axis=1)
        if not sound.all() or roots.max() >= nodes or int(columns.max()) >= inputs:
            raise ValueError("the forest's trees are damaged: they lead outside their nodes or inputs")
        return cls(
            inputs,
            roots,
            children,
            columns,
            take(arrays, "thresholds", np.float32, nodes),
            take(arrays, "missing_right", np.bool_, nodes),
            take(arrays, "values", np.float32, nodes, None),
        )


@kernel()
def _add_leaves(
    rows: Floats32,
    roots: Indices,
    children: Indices,
    columns: Indices,
    thresholds: Floats32,
    missing_right: Bools,
    values: Floats32,
    sums: Floats,
) -> None:
    at = np.empty(_LANES, np.uint32)
    for block in range(0, len(rows), _CACHED_ROWS):
        end = min(block + _CACHED_ROWS, len(rows))
        for root in roots:
            for first in range(block, end, _LANES):
                lanes = min(_LANES, end - first)
                for lane in range(lanes):
                    at[lane] = root
                moved = True
                while moved:
                    moved = False
                    for lane in range(lanes):
                        node = at[lane]
                        value = rows[np.uint64(first + lane), columns[node]]
                        right = value > thresholds[node]
                        if value != value:
                            right = missing_right[node]
                        at[lane] = children[node, np.uint32(right)]
                        moved |= at[lane] != node
                for lane in range(lanes):
                    for output in range(values.shape[1]):
                        sums[first + lane, output] += values[at[lane], output]
