"""Fetches the site's sources on their schedules."""

from collections.abc import Iterator
from contextlib import contextmanager

from herdstream.streams.ingest import Ingest


@contextmanager
def running_fetchers(ingest: Ingest) -> Iterator[None]:
    yield
