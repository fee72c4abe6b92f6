"""The log that the web process writes to: Kafka, or the embedded one."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from herdstream.records.errors import HerdstreamError
from herdstream.streams.log.status import Status

if TYPE_CHECKING:
    from herdstream.streams.log.latest import Latest


class Unavailable(HerdstreamError):
    """The log cannot take messages just now. The sender should try again."""


class Log(Protocol):
    latest: "Latest"

    @property
    def partitions(self) -> int: ...

    def append(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Add messages, each under its herd. They are durable when this returns."""

    def broadcast(self, message: bytes) -> dict[str, int]:
        """Add a message to every partition. Returns its offset in each."""

    def statuses(self) -> dict[str, Status]:
        """The latest word from each partition's reader."""

    def problem(self) -> str | None:
        """Why messages are not being worked on, if they are not."""

    def close(self) -> None: ...


def now_us() -> int:
    return time.time_ns() // 1000
