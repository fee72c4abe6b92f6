"""The HTTP interface."""

from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from herdstream.records.errors import InputError
from herdstream.records.json_rows import read_rows
from herdstream.records.json_text import MAX_BODY_BYTES, TooLarge
from herdstream.records.messages import MAX_FRAME_BYTES
from herdstream.records.uplinks import uplink_format
from herdstream.streams.ingest import Ingest
from herdstream.streams.limits import Admission
from herdstream.streams.log import Unavailable
from herdstream.streams.metrics import ServiceCollector
from herdstream.streams.tokens import Tokens
from herdstream.streams.uploads import upload_routes

FLUSH_WAIT_S = 20.0
COOKIE = "herdstream_token"


def _take_rows(ingest: Ingest, body: bytes, *, webhook: bool = False) -> Response:
    try:
        reply = ingest.accept(*read_rows(body, ingest.options, only_uplinks=webhook))
    except InputError as error:
        ingest.dead_letter(str(error), body)
        raise
    # A network server may switch off a webhook that keeps failing, so one bad device must not fail it.
    failed = reply["rejected"] and not reply["accepted"] and not (webhook and uplink_format(body))
    return JSONResponse(reply, 400 if failed else 200)


def create_app(ingest: Ingest, tokens: Tokens) -> FastAPI:
    def require(token: str | None) -> None:
        if not tokens.accepts(token):
            raise HTTPException(
                401, "send a valid token as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
            )

    async def authorised(request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # The cookie only reads, so another site's page cannot write with it.
        cookie = request.cookies.get(COOKIE) if request.method == "GET" else None
        require(token.strip() if scheme.lower() == "bearer" else cookie)

    app = FastAPI(title="herdstream", docs_url=None, redoc_url=None, openapi_url=None)
    private = APIRouter(dependencies=[Depends(authorised)])
    admission = Admission()
    registry = CollectorRegistry()
    registry.register(ServiceCollector(ingest))
    ProcessCollector(registry=registry)

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 413 if isinstance(error, TooLarge) else 400)

    @app.exception_handler(Unavailable)
    async def unavailable(_: Request, error: Unavailable) -> Response:
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "5"})

    @app.get("/healthz")
    async def health() -> Response:
        # The cause may name hosts and paths, so it is given at /v1/status, behind a token.
        return (
            JSONResponse({"status": "unavailable"}, 503)
            if ingest.problem()
            else JSONResponse({"status": "ok"})
        )

    @app.get("/signin")
    async def sign_in(token: str = "") -> Response:
        require(token)
        response = RedirectResponse("/v1/status", 303)
        response.set_cookie(COOKIE, token, httponly=True, samesite="lax")
        return response

    @private.get("/v1/status")
    async def status() -> dict[str, Any]:
        return {
            "problem": ingest.problem(),
            "partitions": msgspec.to_builtins(list(ingest.log.statuses().values())),
        }

    @private.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @private.post("/v1/observations")
    async def observations(request: Request) -> Response:
        return await admission.handle(request, MAX_BODY_BYTES, partial(_take_rows, ingest))

    @private.post("/v1/chirpstack")
    @private.post("/v1/tts")
    async def uplinks(request: Request) -> Response:
        if request.query_params.get("event", "up") != "up":
            return JSONResponse({"accepted": 0, "rejected": 0, "errors": []})
        return await admission.handle(request, MAX_BODY_BYTES, partial(_take_rows, ingest, webhook=True))

    @private.post("/v1/frames")
    async def frames(request: Request) -> Response:
        return JSONResponse(await admission.handle(request, MAX_FRAME_BYTES, ingest.frame))

    @private.post("/v1/flush")
    def flush() -> dict[str, Any]:
        return ingest.flush(FLUSH_WAIT_S)

    private.include_router(upload_routes(ingest))
    app.include_router(private)
    return app
