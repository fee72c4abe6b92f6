"""What makes a pass over many rows quick, whatever is done with them."""

import gc
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

Item = TypeVar("Item")

_LARGEST_REUSED_BYTES = 30 << 20


def usable_cores() -> int:
    """Those that this process may run on. OMP_NUM_THREADS lowers the number."""
    return int(pa.cpu_count())


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made on a second thread while the one before is in use.

    Arrow and the kernels release the GIL, so the two overlap. An error comes at its place among the items.
    """
    keep_freed_memory()
    if usable_cores() == 1:
        yield from items
        return
    boxed = ([item] for item in items)
    with ThreadPoolExecutor(1, "read-ahead") as thread:
        coming = thread.submit(next, boxed, None)
        while box := coming.result():
            coming = thread.submit(next, boxed, None)
            yield box.pop()


def settle_in() -> None:
    """For a process of our own that has loaded what it needs, and will now run engines for good."""
    from threadpoolctl import threadpool_limits

    # A herd's matrices are too small to share out, and idle BLAS threads spin.
    threadpool_limits(1, "blas")
    keep_freed_memory()
    gc.freeze()


def keep_freed_memory() -> None:
    """glibc hands each slice's arrays back to the system, and takes a page fault for every page of the next.

    It stops that for blocks up to the largest that has been freed (mallopt(3), M_MMAP_THRESHOLD).
    """
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
