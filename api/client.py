"""A client for gateways, which keeps rows on the disk until a herdstream service has them.

It needs only the standard library, so this one file can be copied to a gateway.

    with Client("https://farm.example", token, spool="spool.sqlite") as client:
        client.send([{"device_id": "c7", "time": "2026-05-10T08:00:00Z", "lon": 15.1, "lat": 50.9}])
"""

from __future__ import annotations

import json
import logging
import math
import random
import sqlite3
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterable, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

BATCH_ROWS = 5000
# The most that nginx lets through by default.
BATCH_BYTES = 2**20
# A batch is halved when it is too large for the link or the service, and grows by this factor when it passes.
BATCH_GROWTH = 1.25
FIRST_RETRY_S = 1.0
LONGEST_RETRY_S = 300.0
LONGEST_RETRY_AFTER_S = 3600.0
MAX_REPLY_BYTES = 2**20


class SpoolFull(Exception):
    """The spool has no room for the rows. None of them was added, and those it holds are kept."""


class _NotDelivered(Exception):
    def __init__(self, reason: str, retry_after_s: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


class _Stalled(_NotDelivered):
    """The link failed, or was too slow."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with the token and without the rows."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class _Spool:
    """Rows as JSON, oldest first."""

    def __init__(self, path: Path | str, max_bytes: int) -> None:
        self._path, self._max_bytes = path, max_bytes
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, json BLOB NOT NULL)")
        self.rows: int
        self.rows, self._bytes = self._db.execute("SELECT count(*), total(length(json)) FROM rows").fetchone()

    def add(self, rows: list[bytes]) -> None:
        added_bytes = sum(map(len, rows))
        if self._bytes + added_bytes > self._max_bytes:
            raise SpoolFull(f"{self._path} would hold over {self._max_bytes:,} bytes of rows")
        with self._db:
            self._db.executemany("INSERT INTO rows (json) VALUES (?)", [(row,) for row in rows])
        self.rows += len(rows)
        self._bytes += added_bytes

    def oldest(self, max_rows: int) -> list[bytes]:
        batch: list[bytes] = []
        batch_bytes = len("[")
        cursor = self._db.execute("SELECT json FROM rows ORDER BY id LIMIT ?", (max_rows,))
        for (row,) in cursor:
            batch_bytes += len(row) + len(",")
            if batch and batch_bytes > BATCH_BYTES:
                break
            batch.append(row)
        cursor.close()
        return batch

    def drop(self, oldest: list[bytes]) -> None:
        with self._db:
            self._db.execute(
                "DELETE FROM rows WHERE id IN (SELECT id FROM rows ORDER BY id LIMIT ?)", (len(oldest),)
            )
        self.rows -= len(oldest)
        self._bytes -= sum(map(len, oldest))

    def close(self) -> None:
        self._db.close()


class Client:
    """Sends rows in order from a thread of its own. Any thread may call it; a spool serves one client at a time.

    `rejected` counts the rows that the service has refused as bad. `problem` says why rows are waiting.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        spool: Path | str,
        max_spool_bytes: int = 256 * 2**20,
        timeout_s: float = 30.0,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError("the url must start with http:// or https://")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token holds characters that no token has")
        self.rejected = 0
        self.problem: str | None = None
        self._url = f"{url.rstrip('/')}/v1/observations"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._timeout_s = timeout_s
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._batch_rows = BATCH_ROWS
        self._spool = _Spool(spool, max_spool_bytes)
        self._changed = threading.Condition()  # Also guards the spool.
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, name="herdstream-client", daemon=True)
        self._sender.start()

    @property
    def pending(self) -> int:
        """The number of rows in the spool."""
        return self._spool.rows

    def send(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Returns once the rows are on the disk, without waiting for the network. It may raise SpoolFull."""
        if isinstance(rows, Mapping):
            raise TypeError("send takes a list of rows: put a single row in a list")
        encoded = [json.dumps(_plain(dict(row)), separators=(",", ":")).encode() for row in rows]
        with self._changed:
            self._spool.add(encoded)
            self._changed.notify_all()

    def send_burst(
        self,
        time: datetime | str | float,
        rate_hz: float,
        acc_x: Iterable[float],
        acc_y: Iterable[float],
        acc_z: Iterable[float] | None = None,
        **columns: Any,
    ) -> None:
        """Evenly spaced samples, the first at `time`. Name `animal_id` or `device_id`, and maybe `acc_unit`."""
        given = {"acc_x": acc_x, "acc_y": acc_y, "acc_z": acc_z}
        axes = {name: list(samples) for name, samples in given.items() if samples is not None}
        if len({len(samples) for samples in axes.values()}) > 1:
            raise ValueError("the axes of a burst must have the same number of samples")
        if not columns.keys() & {"animal_id", "device_id"}:
            raise ValueError("a burst needs an animal_id or a device_id")
        self.send([{**columns, "time": time, "rate_hz": rate_hz, **axes}])

    def flush(self, timeout_s: float | None = 60.0) -> bool:
        """Wait until the spool is empty, and say whether it is. With None, wait for as long as it takes."""
        with self._changed:
            self._changed.wait_for(lambda: not self.pending or self._closing.is_set(), timeout_s)
            return not self.pending

    def close(self) -> None:
        """Finish sending, unless sending fails. Rows that are left go when the spool is next opened."""
        with self._changed:
            self._changed.wait_for(lambda: not self.pending or self.problem or self._closing.is_set())
            self._closing.set()
            self._changed.notify_all()
        self._sender.join()
        self._spool.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _keep_sending(self) -> None:
        backoff_s = FIRST_RETRY_S
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.pending or self._closing.is_set())
            if self._closing.is_set():
                return
            try:
                self._send_oldest()
                backoff_s = FIRST_RETRY_S
            except Exception as error:  # Whatever it is, the rows are still in the spool.
                if str(error) != self.problem:
                    log.warning("Rows are waiting in the spool: %s", error)
                with self._changed:
                    self.problem = str(error) or repr(error)
                    self._changed.notify_all()
                asked_s = error.retry_after_s if isinstance(error, _NotDelivered) else 0.0
                # Gateways that lost the service together should not all come back together.
                self._pause(max(asked_s, backoff_s * random.uniform(0.5, 1)))
                backoff_s = min(2 * backoff_s, LONGEST_RETRY_S)

    def _pause(self, seconds: float) -> None:
        self._closing.wait(seconds)

    def _send_oldest(self) -> None:
        with self._changed:
            batch = self._spool.oldest(self._batch_rows)
        try:
            status, reply = self._post(b"[" + b",".join(batch) + b"]")
        except _Stalled:
            # A full batch needs 280 kbit/s to pass in the default 30 s. A weak link would never carry one.
            self._batch_rows = math.ceil(len(batch) / 2)
            raise
        if "accepted" in reply:
            rejected, reasons = reply.get("rejected", 0), reply.get("errors")
        elif status == 413 or (status == 400 and "detail" in reply):
            if len(batch) > 1:
                # The body was refused as a whole. Halving finds the size that passes, or the row at fault.
                self._batch_rows = len(batch) // 2
                return
            rejected, reasons = 1, reply.get("detail", "it is too large")
        else:
            raise _NotDelivered(f"the reply (HTTP {status}) is not from herdstream; check the url")
        if rejected:
            log.warning("The service refused %d of %d rows: %.500s", rejected, len(batch), reasons)
        with self._changed:
            self._spool.drop(batch)
            self.rejected += rejected
            self.problem = None
            self._batch_rows = min(math.ceil(BATCH_GROWTH * self._batch_rows), BATCH_ROWS)
            self._changed.notify_all()

    def _post(self, body: bytes) -> tuple[int, dict[str, Any]]:
        """The status and JSON of a reply that judges the rows. Any other outcome raises _NotDelivered."""
        request = urllib.request.Request(self._url, body, self._headers)
        try:
            try:
                response = self._opener.open(request, timeout=self._timeout_s)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, text = response.status, response.read(MAX_REPLY_BYTES)
        except (OSError, HTTPException) as error:
            raise _Stalled(f"the service cannot be reached: {error}") from None
        if status in (401, 403):
            raise _NotDelivered(f"the service refuses the token (HTTP {status})")
        if status not in (200, 400, 413):
            asked_s = _retry_after_s(response.headers.get("Retry-After", ""))
            raise (_Stalled if status == 408 else _NotDelivered)(
                f"the service replied HTTP {status}", asked_s
            )
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        return status, reply if isinstance(reply, dict) else {}


def _retry_after_s(header: str) -> float:
    """The header holds a number of seconds or a date."""
    try:
        seconds = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except (TypeError, ValueError):
        return 0.0
    return min(seconds, LONGEST_RETRY_AFTER_S)


def _plain(value: Any) -> Any:
    """What JSON can hold. It has no NaN, and no times or NumPy values."""
    if isinstance(value, datetime):
        return value.isoformat()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
