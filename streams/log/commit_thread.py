"""The thread on which a worker's partitions write their commits."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

# Each holds its rows and its state in memory.
MAX_WAITING_COMMITS = 8

Given = ParamSpec("Given")
Result = TypeVar("Result")


class CommitThread(ThreadPoolExecutor):
    """On a full core, results come before their storing, until so many commits wait that `submit` must too."""

    def __init__(self) -> None:
        super().__init__(1, "commit", _give_way)
        self._room = threading.Semaphore(MAX_WAITING_COMMITS)

    def submit(
        self, work: Callable[Given, Result], /, *args: Given.args, **kwargs: Given.kwargs
    ) -> Future[Result]:
        self._room.acquire()
        future = super().submit(work, *args, **kwargs)
        future.add_done_callback(lambda _: self._room.release())
        return future


def _give_way() -> None:
    # Elsewhere this would lower the whole process.
    if sys.platform == "linux":
        os.nice(10)
