"""How numba kernels are declared, and the array types that they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function on first use, cache it on disk and release the GIL while it runs.

    numba notices changes to the kernel's own file alone, so a kernel calls only kernels of that file.
    """
    return cast(
        Callable[[Function], Function], numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    )
