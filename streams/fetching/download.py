"""Asking a vendor's service for records, and keeping its secrets out of every message."""

import logging
import re
import threading
from collections.abc import Mapping
from pathlib import Path

import httpx
import msgspec

from herdstream.records.site.sources import duration_s
from herdstream.streams.history.service_import import check_running
from herdstream.streams.remote import RemoteFailure

MAX_DOWNLOAD_BYTES = 8 * 2**30
# A large study takes minutes before its first byte.
TIMEOUT = httpx.Timeout(600.0, connect=20.0)


class VendorCursor(msgspec.Struct, frozen=True):
    """Where the next request starts, in the vendor's terms, and when everything was last asked for."""

    position: int = 0
    rechecked_s: float = 0.0

    @classmethod
    def resumed(cls, stored: str | None, recheck_every: str, now_s: float) -> "VendorCursor":
        """The stored cursor, or one at the very beginning when a recheck is due."""
        cursor = msgspec.json.decode(stored or "{}", type=cls)
        return cursor if 0 <= now_s - cursor.rechecked_s < duration_s(recheck_every) else cls(0, now_s)

    def stored_at(self, position: int) -> str:
        return msgspec.json.encode(VendorCursor(position, self.rechecked_s)).decode()


def download(
    client: httpx.Client,
    url: str,
    query: Mapping[str, str | int],
    path: Path,
    stopping: threading.Event,
    causes: Mapping[int, str],
) -> httpx.Headers:
    """Save a whole reply. `causes` explains HTTP statuses; a refusal's own text could repeat a key."""
    check_running(stopping)
    try:
        with client.stream("GET", url, params=query, timeout=TIMEOUT) as response, path.open("wb") as file:
            if response.status_code not in (200, 204):
                cause = causes.get(response.status_code) or httpx.codes.get_reason_phrase(
                    response.status_code
                )
                raise RemoteFailure(f"HTTP {response.status_code}: {cause}", response)
            for chunk in response.iter_bytes():
                check_running(stopping)
                file.write(chunk)
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise RemoteFailure(f"the reply is over {MAX_DOWNLOAD_BYTES:,} bytes")
            return response.headers
    except httpx.HTTPError as error:
        raise RemoteFailure(f"the request failed: {_without_keys(repr(error))}") from None


def _without_keys(text: str) -> str:
    return re.sub(r"(?<=collarkey=)[^&\s\"']+", "…", text)


def _hide_keys(record: logging.LogRecord) -> bool:
    record.msg, record.args = _without_keys(record.getMessage()), None
    return True


# httpx logs the address of every request, and Vectronic's holds the collar's key.
logging.getLogger("httpx").addFilter(_hide_keys)
