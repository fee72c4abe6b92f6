"""Exports over HTTP, streamed as they are read."""

import asyncio
import io
from collections.abc import Callable
from typing import Any, BinaryIO, cast

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from herdstream.records.errors import InputError
from herdstream.records.storage.snapshot import Snapshot
from herdstream.records.storage.store import Store
from herdstream.streams.export.formats import choose_writer
from herdstream.streams.export.tables import Selection, span_between
from herdstream.streams.export.viewing import visible
from herdstream.streams.log.interface import now_us
from herdstream.streams.web.gate import READERS, RETRY_AFTER, grant_of, open_to
from herdstream.streams.web.limits import MAX_SILENCE_S
from herdstream.streams.web.openapi import BYTES, query_parameters

# Each holds a thread and a slice of rows.
EXPORTS_AT_ONCE = 4
CHUNK_BYTES = 2**17
PARAMETERS = ("herd", "animal", "start", "end", "format")
MEDIA_TYPES = {"parquet": "application/vnd.apache.parquet", "geojson": "application/geo+json"}
_DESCRIPTION = query_parameters({name: {"type": "string"} for name in PARAMETERS}) | {
    "responses": {
        "200": {"content": {each: {"schema": BYTES} for each in ("text/csv", *MEDIA_TYPES.values())}}
    }
}


def add_export_routes(app: FastAPI, store: Store) -> None:
    places = asyncio.Semaphore(EXPORTS_AT_ONCE)

    @app.get("/v1/export/{table}", response_class=Response, openapi_extra=_DESCRIPTION)
    @open_to(*READERS)
    async def export(table: str, request: Request) -> Response:
        """Stream a table of results. `herd` and `animal` can be repeated."""
        query = request.query_params
        if set(query) - set(PARAMETERS):
            raise InputError(f"the parameters are: {', '.join(PARAMETERS)}")
        format_name = query.get("format", "csv").lower()
        writer = choose_writer(table, format_name, None)
        span = span_between(query.get("start"), query.get("end"))
        selection = Selection(query.getlist("herd"), query.getlist("animal"), span)
        return _Written(
            lambda out: writer(visible(Snapshot(store), table, selection, grant_of(request), now_us()), out),
            MEDIA_TYPES.get(format_name, "text/csv"),
            places,
        )


class _ReaderGone(Exception):
    pass


class _Written(Response):
    """What a thread writes to a file. A failure gets its own status until the first chunk has gone.

    After that it breaks the connection, so that a part is never taken for the whole.
    """

    def __init__(self, write: Callable[[BinaryIO], None], media_type: str, places: asyncio.Semaphore) -> None:
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        super().__init__(headers=headers, media_type=media_type)
        del self.headers["content-length"]
        self._write, self._places = write, places

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._places.locked():
            raise HTTPException(429, f"{EXPORTS_AT_ONCE} exports are under way", RETRY_AFTER)
        request, loop = Request(scope, receive), asyncio.get_running_loop()
        has_begun = False

        async def send_chunk(chunk: bytes, *, more: bool = True) -> None:
            nonlocal has_begun
            if await request.is_disconnected():
                raise _ReaderGone
            if not has_begun:
                has_begun = True
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": chunk, "more_body": more})

        def send_from_thread(chunk: bytes) -> None:
            sending = asyncio.run_coroutine_threadsafe(send_chunk(chunk), loop)
            try:
                sending.result(MAX_SILENCE_S)
            except TimeoutError:
                sending.cancel()
                raise _ReaderGone from None

        chunks = _Chunks(send_from_thread)
        async with self._places:
            try:
                await run_in_threadpool(self._write, cast(BinaryIO, chunks))
                await send_chunk(bytes(chunks.held), more=False)
            except _ReaderGone:
                return


class _Chunks(io.RawIOBase):
    """A file that hands on each full chunk, and holds the rest."""

    def __init__(self, hand_on: Callable[[bytes], None]) -> None:
        self.held = bytearray()
        self._hand_on = hand_on

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size_bytes = memoryview(data).nbytes
        self.held += memoryview(data)
        while len(self.held) >= CHUNK_BYTES:
            chunk = bytes(self.held[:CHUNK_BYTES])
            del self.held[:CHUNK_BYTES]
            self._hand_on(chunk)
        return size_bytes
