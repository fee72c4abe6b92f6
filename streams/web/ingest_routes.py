"""Live observations over HTTP."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from herdstream.records.errors import InputError
from herdstream.records.messages import MAX_FRAME_BYTES
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.json_text import MAX_BODY_BYTES
from herdstream.records.uplinks.saved import uplink_format
from herdstream.streams.intake.confinement import Herds
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.web.gate import grant_of, open_to, told
from herdstream.streams.web.limits import Admission
from herdstream.streams.web.openapi import BYTES, Accepted, Flushed, RowsTaken, takes

FLUSH_WAIT_S = 20.0
_ROWS = takes("application/json", {"type": "array", "items": {"type": "object"}})
_UPLINK = takes("application/json", {"type": "object"})


def add_ingest_routes(app: FastAPI, ingest: Ingest, admission: Admission) -> None:
    async def admit(request: Request, max_bytes: int, take: Callable[[bytes, Herds], Response]) -> Response:
        ingest.check_writable()
        return await admission.handle(request, max_bytes, lambda body: take(body, grant_of(request).herds))

    @app.post("/v1/observations", response_model=RowsTaken, openapi_extra=_ROWS)
    @open_to("ingest", "admin")
    async def observations(request: Request) -> Response:
        """Take rows of a plain table, bursts or uplinks. Each row stands or falls alone."""
        return await admit(request, MAX_BODY_BYTES, partial(_take_rows, ingest))

    @app.post("/v1/chirpstack", response_model=RowsTaken, openapi_extra=_UPLINK)
    @app.post("/v1/tts", response_model=RowsTaken, openapi_extra=_UPLINK)
    @open_to("ingest", "admin")
    async def uplinks(request: Request) -> Response:
        """Take an uplink from the webhook of a LoRaWAN network server."""
        if request.query_params.get("event", "up") != "up":
            return JSONResponse({"accepted": 0, "rejected": 0, "errors": []})
        return await admit(request, MAX_BODY_BYTES, partial(_take_rows, ingest, webhook=True))

    @app.post("/v1/frames", response_model=Accepted, openapi_extra=takes("application/octet-stream", BYTES))
    @open_to("ingest", "admin")
    async def frames(request: Request) -> Response:
        """Take one binary frame."""
        return await admit(
            request, MAX_FRAME_BYTES, lambda body, herds: JSONResponse(ingest.frame(body, herds))
        )

    @app.post("/v1/flush", response_model=Flushed)
    @open_to("ingest", "admin")
    def flush(request: Request) -> dict[str, Any]:
        """Wait up to 20 s until all that was accepted shows in exports."""
        reply = ingest.flush(FLUSH_WAIT_S)
        return reply | {"problem": told(request, reply["problem"])}


def _take_rows(ingest: Ingest, body: bytes, herds: Herds, *, webhook: bool = False) -> Response:
    try:
        reply = ingest.accept(*read_rows(body, ingest.options, only_uplinks=webhook), herds)
    except InputError as error:
        ingest.dead_letter(str(error), body)
        raise
    # A network server may switch off a webhook that keeps failing, so one bad device must not fail it.
    failed = reply["rejected"] and not reply["accepted"] and not (webhook and uplink_format(body))
    return JSONResponse(reply, 400 if failed else 200)
