"""The inputs that come to the service by themselves: MQTT, and JSON on a Kafka topic."""

from collections.abc import Iterator
from contextlib import contextmanager

from herdstream.streams.ingest import Ingest


@contextmanager
def running_feeds(ingest: Ingest, broker: str | None) -> Iterator[None]:
    yield
