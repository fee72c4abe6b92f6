"""Taking a fitted model's arrays out of a stored version, which may be damaged. Faults are ValueErrors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Arrays = Mapping[str, NDArray[Any]]


def take(arrays: Arrays, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
    """A finite, contiguous copy of one array. None in `shape` is any length from 1 up."""
    if name not in arrays:
        raise ValueError(f"the model lacks the array {name}")
    array = np.asarray(arrays[name])
    if array.ndim != len(shape) or any(
        length < 1 if wanted is None else length != wanted
        for length, wanted in zip(array.shape, shape, strict=True)
    ):
        raise ValueError(f"the model's {name} has shape {array.shape}, not {shape}".replace("None", "any"))
    if not np.can_cast(array.dtype, dtype):
        raise ValueError(f"the model's {name} holds {array.dtype}, not {np.dtype(dtype)}")
    if not np.isfinite(array).all():
        raise ValueError(f"the model's {name} holds a value that is not finite")
    return np.array(array, dtype, order="C")


def take_names(arrays: Arrays, name: str) -> tuple[str, ...]:
    names = np.asarray(arrays.get(name, ()))
    if names.ndim != 1 or names.dtype.kind != "U" or not 0 < len(set(names)) == len(names):
        raise ValueError(f"the model's {name} are not a list of distinct names")
    return tuple(names.tolist())


def prefixed(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """A part's arrays, named so that they can lie beside other parts'."""
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
