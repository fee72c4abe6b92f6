"""The HTTP interface."""

from typing import Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from herdstream.records.errors import InputError
from herdstream.records.json_rows import read_rows
from herdstream.records.messages import MAX_FRAME_BYTES
from herdstream.streams.ingest import Ingest
from herdstream.streams.log import Unavailable
from herdstream.streams.status import StatusCollector
from herdstream.streams.tokens import Tokens
from herdstream.streams.uploads import upload_routes

MAX_BODY_BYTES = 64 * 2**20
FLUSH_WAIT_S = 20.0
COOKIE = "herdstream_token"


async def _body(request: Request, limit_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the body is over {limit_bytes:,} bytes: send it in parts")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            raise too_large
    return bytes(body)


def _take_rows(ingest: Ingest, body: bytes) -> dict[str, Any]:
    try:
        return ingest.accept(*read_rows(body, ingest.options))
    except InputError as error:
        ingest.dead_letter(str(error), body)
        raise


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
    registry = CollectorRegistry()
    registry.register(StatusCollector(lambda: ingest.log.statuses().values()))
    ProcessCollector(registry=registry)

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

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
        reply = await run_in_threadpool(_take_rows, ingest, await _body(request, MAX_BODY_BYTES))
        return JSONResponse(reply, 400 if reply["rejected"] and not reply["accepted"] else 200)

    @private.post("/v1/frames")
    async def frames(request: Request) -> Response:
        return JSONResponse(await run_in_threadpool(ingest.frame, await _body(request, MAX_FRAME_BYTES)))

    @private.post("/v1/flush")
    def flush() -> dict[str, Any]:
        return ingest.flush(FLUSH_WAIT_S)

    private.include_router(upload_routes(ingest))
    app.include_router(private)
    return app
