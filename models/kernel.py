"""How numba kernels are declared, and the array types that they take."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel is not in the cache."""

    given = False
    text = "Compiling for this machine. This happens once, and takes up to a minute."

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            logging.getLogger(__name__).info(self.text)

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function on first use, cache it on disk and release the GIL while it runs.

    numba notices changes to the kernel's own file alone, so a kernel calls only kernels of that file.
    """

    def declare(function: Function) -> Function:
        compiled = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
        try:
            return cast(Function, compiled(cache=True))
        except RuntimeError:  # numba has found no folder that it may write to.
            _CompileNotice.text = "Compiling, as at every start. Set NUMBA_CACHE_DIR to a writable folder."
            return cast(Function, compiled())

    return declare
