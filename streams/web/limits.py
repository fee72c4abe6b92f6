"""Bounds on how often requests may come, and on the memory that they hold together."""

import asyncio
import gzip
import io
import math
import os
import time
import zlib
from collections.abc import Callable
from typing import TypeVar

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from herdstream.records.errors import InputError

RATE_VARIABLE = "HERDSTREAM_MAX_REQUESTS_PER_S"
MAX_REQUESTS_PER_S = 2000.0
# A sender that has been quiet may catch up on this much of its allowance at once.
SAVED_ALLOWANCE_S = 10.0
# A body must keep coming: it has this long, and a second more for each MIN_BYTES_PER_S that has arrived.
MAX_SILENCE_S = 30.0
MIN_BYTES_PER_S = 1024

SMALL_BODY_BYTES = 2**20
# Even an empty request holds buffers, so each counts as at least this.
_LEAST_HELD_BYTES = 2**16

Reply = TypeVar("Reply")


class RateLimit:
    """A token bucket."""

    def __init__(self, requests_per_s: float) -> None:
        self.requests_per_s = requests_per_s
        self._allowance = self._most = max(1.0, requests_per_s * SAVED_ALLOWANCE_S)
        self._counted_at_s = -math.inf

    def wait_s(self, now_s: float) -> float:
        """0 if a request may come now, and then it is counted. Otherwise, how long until one may."""
        earned = (now_s - self._counted_at_s) * self.requests_per_s
        self._allowance, self._counted_at_s = min(self._most, self._allowance + earned), now_s
        if self._allowance < 1:
            return (1 - self._allowance) / self.requests_per_s
        self._allowance -= 1
        return 0.0


class _Lane:
    """Bodies of one size. Small ones have their own lane, so that a backlog does not hold up live uplinks."""

    def __init__(self, max_held_bytes: int, read_at_once: int) -> None:
        self.free_bytes = max_held_bytes
        self.readers = asyncio.Semaphore(read_at_once)


class _Claim:
    """The room that one request has in a lane."""

    def __init__(self) -> None:
        self._lane: _Lane | None = None
        self._size_bytes = 0

    def hold(self, lane: _Lane, size_bytes: int) -> None:
        self.release()
        size_bytes = max(size_bytes, _LEAST_HELD_BYTES)
        if size_bytes > lane.free_bytes:
            raise _come_back("the service has its fill of requests in hand", 1)
        lane.free_bytes -= size_bytes
        self._lane, self._size_bytes = lane, size_bytes

    def release(self) -> None:
        if self._lane is not None:
            self._lane.free_bytes += self._size_bytes
            self._lane = None


class Admission:
    """Lets request bodies in within the limits. Use it from the event loop only."""

    def __init__(self) -> None:
        self._rate = RateLimit(_stated_rate())
        # A request keeps its place while it waits for the log, which may be a distant cluster.
        self._small = _Lane(max_held_bytes=64 * 2**20, read_at_once=16)
        self._large = _Lane(max_held_bytes=128 * 2**20, read_at_once=1)

    async def handle(self, request: Request, max_bytes: int, take: Callable[[bytes], Reply]) -> Reply:
        """Run `take` in a thread on the body, which is at most `max_bytes` both as sent and unpacked."""
        if wait_s := self._rate.wait_s(time.monotonic()):
            raise _come_back(f"more than {self._rate.requests_per_s:,g} requests a second have come", wait_s)
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise HTTPException(415, "Content-Encoding must be gzip, or absent", {"Accept-Encoding": "gzip"})
        claim = _Claim()
        try:
            body = await self._receive(request, max_bytes, claim)
            if encoding == "identity":
                async with self._lane(len(body)).readers:
                    return await run_in_threadpool(take, body)
            # Only unpacking tells how large it is.
            async with self._small.readers:
                start = await run_in_threadpool(_unpack, body, min(SMALL_BODY_BYTES, max_bytes) + 1)
                if len(start) <= SMALL_BODY_BYTES:
                    return await run_in_threadpool(take, _within(start, max_bytes))
                del start
            async with self._large.readers:
                return await run_in_threadpool(lambda: take(_within(_unpack(body, max_bytes + 1), max_bytes)))
        finally:
            claim.release()

    def _lane(self, size_bytes: int) -> _Lane:
        return self._small if size_bytes <= SMALL_BODY_BYTES else self._large

    async def _receive(self, request: Request, max_bytes: int, claim: _Claim) -> bytes:
        def make_room(size_bytes: int) -> None:
            if size_bytes > max_bytes:
                raise HTTPException(413, f"the body is over {max_bytes:,} bytes: send it in parts")
            claim.hold(self._lane(size_bytes), size_bytes)

        make_room(stated_bytes := int(request.headers.get("content-length", 0)))
        body, loop = io.BytesIO(), asyncio.get_running_loop()
        started_s = loop.time()
        try:
            async with asyncio.timeout(MAX_SILENCE_S) as deadline:
                async for chunk in request.stream():
                    make_room(max(stated_bytes, body.tell() + len(chunk)))
                    body.write(chunk)
                    deadline.reschedule(
                        min(loop.time(), started_s + body.tell() / MIN_BYTES_PER_S) + MAX_SILENCE_S
                    )
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body stopped arriving, and none of it was taken") from None
        return body.getvalue()


def _unpack(packed: bytes, at_most_bytes: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            return file.read(at_most_bytes)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the body is not whole gzip data: {error}") from None


def _within(unpacked: bytes, max_bytes: int) -> bytes:
    if len(unpacked) > max_bytes:
        raise HTTPException(413, f"the body unpacks to over {max_bytes:,} bytes: send it in parts")
    return unpacked


def _come_back(cause: str, wait_s: float) -> HTTPException:
    seconds = math.ceil(wait_s)
    return HTTPException(429, f"{cause}: send this again in {seconds} s", {"Retry-After": str(seconds)})


def _stated_rate() -> float:
    text = os.environ.get(RATE_VARIABLE)
    try:
        rate = float(text or MAX_REQUESTS_PER_S)
    except ValueError:
        rate = math.nan
    if not 0.001 <= rate < math.inf:
        raise InputError(f"{RATE_VARIABLE}: {text!r} is no rate; use a number from 0.001 up")
    return rate
