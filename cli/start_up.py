"""Settings of the whole process, which make commands start and end sooner. Python's callers keep their own."""

import atexit
import gc
import os
import sys


def tune_interpreter() -> None:
    # The matrices are small, so more BLAS threads only spin. Scale comes from more workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make over 100,000 objects that never die. By default the collector goes through them
    # again and again as they load, and once more at the exit.
    gc.set_threshold(5_000, 10, 20)
    atexit.register(gc.freeze)


def leave_pandas_unloaded() -> None:
    """For commands that hand no pandas object to Arrow.

    Arrow imports pandas as it builds its first array, only to ask whether the values are a Series. If that
    fails it asks no more, and still imports pandas when a data frame is wanted.
    """
    if "pandas" in sys.modules:
        return
    import pyarrow as pa

    sys.meta_path.insert(0, _WithoutPandas)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(_WithoutPandas)


class _WithoutPandas:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
