"""What the MQTT and Kafka inputs share: a thread that outlives failures, and taking messages in batches."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.reading.json_rows import read_messages
from herdstream.streams.backoff import Backoff
from herdstream.streams.intake.ingest import Ingest

log = logging.getLogger(__name__)

BATCH_MESSAGES = 5000
BATCH_BYTES = 4 * 2**20
POLL_S = 0.2
_CLOSING_WAIT_S = 30.0


class Feed(ABC):
    def __init__(self, name: str, ingest: Ingest) -> None:
        self.ingest = ingest
        self.closing = threading.Event()
        self.name = name
        self.failure: str | None = None
        self._backoff = Backoff(first_s=0.5, longest_s=10.0)
        self._thread = threading.Thread(target=self._keep_following, name=name, daemon=True)

    @abstractmethod
    def follow(self) -> None:
        """Connect, and take messages until `closing` is set. It is called again if it ends sooner."""

    def start(self) -> None:
        self._thread.start()

    def _keep_following(self) -> None:
        while not self.closing.is_set():
            try:
                self.follow()
            except Exception as error:
                self.wait_after(error)

    def wait_after(self, error: Exception) -> None:
        """Report a failure, once however often it recurs, and pause before the next try."""
        if str(error) != self.failure:
            self.failure = str(error)
            unforeseen = None if isinstance(error, HerdstreamError | OSError) else error
            log.error("%s: %s. Trying again.", self.name, error, exc_info=unforeseen)
        self.closing.wait(self._backoff.next_s(time.monotonic()))

    def recovered(self) -> None:
        if self.failure is not None:
            log.info("%s is working again.", self.name)
        self.failure = None

    def close(self) -> None:
        self.closing.set()
        self._thread.join(_CLOSING_WAIT_S)


def take_messages(ingest: Ingest, bodies: Sequence[bytes]) -> None:
    """On return each message is durable, as observations or as a dead letter."""
    if not bodies:
        return
    try:
        unreadable = _accept(ingest, bodies)
    except InputError as error:
        if len(bodies) > 1:
            # One message may have sunk the batch, say by taking a herd over its limit.
            take_messages(ingest, bodies[: len(bodies) // 2])
            take_messages(ingest, bodies[len(bodies) // 2 :])
            return
        unreadable = [(str(error), bodies[0])]
    # Together, since thousands of round trips would outlast the broker's patience, and all would come again.
    if unreadable:
        ingest.dead_letters(unreadable)


def _accept(ingest: Ingest, bodies: Sequence[bytes]) -> list[tuple[str, bytes]]:
    try:
        observations, rejections, unreadable = read_messages(bodies, ingest.options)
    except InputError:
        raise
    except Exception as error:
        # The broker would deliver it again for ever, and nothing behind it would be read.
        if len(bodies) == 1:
            log.exception("A message could not be read.")
        raise InputError(f"the message could not be read: {error!r}") from None
    if observations or rejections:
        ingest.accept(observations, rejections)
    return unreadable
