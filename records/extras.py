"""Libraries that only some jobs need."""

from collections.abc import Iterator
from contextlib import contextmanager

from herdstream.records.errors import HerdstreamError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put the imports inside, so that a missing library is reported with the way to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HerdstreamError(
            f"this needs {error.name}, from the {extra} extra: in herdstream's folder, pip install '.[{extra}]'"
        ) from None
