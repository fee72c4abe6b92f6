"""The HTTP interface."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.messages import MAX_FRAME_BYTES
from herdstream.records.reading.json_rows import read_rows
from herdstream.records.reading.json_text import MAX_BODY_BYTES, TooLarge
from herdstream.records.uplinks.saved import uplink_format
from herdstream.streams.credentials import without_secrets
from herdstream.streams.dashboard.files import add_file_routes
from herdstream.streams.dashboard.forms import add_form_routes
from herdstream.streams.dashboard.routes import Queries, add_page_routes, add_site_routes
from herdstream.streams.incidents.desk import Desk
from herdstream.streams.incidents.routes import add_incident_routes
from herdstream.streams.intake.confinement import Herds
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.web.export_routes import add_export_routes
from herdstream.streams.web.gate import (
    COOKIE,
    READERS,
    RETRY_AFTER,
    SIGN_IN_PATH,
    Gate,
    grant_of,
    open_to,
    token_of,
)
from herdstream.streams.web.grants import Forbidden
from herdstream.streams.web.limits import Admission
from herdstream.streams.web.metrics import ServiceCollector
from herdstream.streams.web.model_routes import add_model_routes
from herdstream.streams.web.openapi import (
    BYTES,
    Accepted,
    Flushed,
    Liveness,
    RowsTaken,
    ServiceStatus,
    add_openapi_route,
    query_parameters,
    takes,
)
from herdstream.streams.web.token_routes import add_token_routes
from herdstream.streams.web.tokens import Tokens
from herdstream.streams.web.uploads import add_upload_routes

log = logging.getLogger(__name__)

FLUSH_WAIT_S = 20.0
SIGNED_IN_S = 30 * 86_400
UNTOLD_CAUSE = "the service has a fault, whose cause its admin can see"
_TOKEN_IN_QUERY = query_parameters({"token": {"type": "string"}})
_ROWS = takes("application/json", {"type": "array", "items": {"type": "object"}})
_UPLINK = takes("application/json", {"type": "object"})


def create_app(
    ingest: Ingest,
    tokens: Tokens,
    input_failures: Callable[[], dict[str, str]] = dict,
    desk: Desk | None = None,
) -> FastAPI:
    app = FastAPI(title="herdstream", docs_url=None, redoc_url=None, openapi_url=None)
    app.add_middleware(Gate, routes=app.routes, tokens=tokens)
    admission = Admission()
    _answer_errors(app)
    _add_health_routes(app, ingest, input_failures, desk)
    _add_ingest_routes(app, ingest, admission)
    add_upload_routes(app, ingest)
    add_export_routes(app, ingest.store)
    add_token_routes(app, tokens, admission)
    add_model_routes(app, ingest.store)
    add_incident_routes(app, ingest, admission)
    _add_sign_in_routes(app)
    _add_dashboard(app, ingest, admission)
    add_openapi_route(app)
    return app


def _add_dashboard(app: FastAPI, ingest: Ingest, admission: Admission) -> None:
    queries = Queries(ingest)
    add_file_routes(app, ingest)
    add_site_routes(app, ingest, queries)
    add_page_routes(app, queries)
    add_form_routes(app, ingest, queries, admission)


def _add_sign_in_routes(app: FastAPI) -> None:
    @app.get(SIGN_IN_PATH, status_code=303, response_class=Response, openapi_extra=_TOKEN_IN_QUERY)
    @open_to(*READERS)
    async def sign_in(request: Request) -> Response:
        """Give a browser its cookie, and send it to the dashboard."""
        response = RedirectResponse("./", 303, {"Cache-Control": "no-store"})
        is_https = request.url.scheme == "https"
        response.set_cookie(
            COOKIE, token_of(request), SIGNED_IN_S, secure=is_https, httponly=True, samesite="lax"
        )
        return response

    @app.post("/signout", status_code=204)
    @open_to(*READERS)
    async def sign_out(response: Response) -> None:
        """Take a browser's cookie away. The token stays valid."""
        response.delete_cookie(COOKIE, httponly=True, samesite="lax")


def _told(request: Request, cause: str | None) -> str | None:
    """A fault's cause may name hosts, paths and any herd."""
    return cause and (without_secrets(cause) if grant_of(request).is_operator else UNTOLD_CAUSE)


def _answer_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return JSONResponse(
            {"detail": without_secrets(str(error))}, 413 if isinstance(error, TooLarge) else 400
        )

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        problems = (
            f"{[part for part in each['loc'] if isinstance(part, str)][-1]}: {each['msg']}"
            for each in error.errors()
        )
        return JSONResponse({"detail": "; ".join(problems)}, 400)

    @app.exception_handler(Forbidden)
    async def forbidden(_: Request, error: Forbidden) -> Response:
        return JSONResponse({"detail": str(error)}, 403)

    @app.exception_handler(HerdstreamError)
    @app.exception_handler(OSError)
    async def unavailable(request: Request, error: Exception) -> Response:
        # The ticker reports an outage of the log, once.
        if not isinstance(error, Unavailable):
            log.error("%s %r failed: %s", request.method, request.url.path, error)
        return JSONResponse({"detail": _told(request, str(error))}, 503, RETRY_AFTER)


def _add_health_routes(
    app: FastAPI, ingest: Ingest, input_failures: Callable[[], dict[str, str]], desk: Desk | None
) -> None:
    registry = CollectorRegistry()
    registry.register(ServiceCollector(ingest, desk))
    ProcessCollector(registry=registry)

    @app.get("/healthz", response_model=Liveness)
    @open_to("anyone")
    async def health() -> Response:
        """200 while the log can be written and every partition is being read, else 503."""
        return (
            JSONResponse({"status": "unavailable"}, 503)
            if ingest.problem()
            else JSONResponse({"status": "ok"})
        )

    @app.get("/v1/status", response_model=ServiceStatus)
    @open_to(*READERS)
    async def status(request: Request) -> dict[str, Any]:
        """Whether there is a problem. An admin of every herd is also told its cause, and what else is failing."""
        reply: dict[str, Any] = {"problem": _told(request, ingest.problem())}
        if grant_of(request).is_operator:
            failures = input_failures() | {"Recomputation and compaction": ingest.reviser.failure}
            reply["failures"] = {part: _told(request, cause) for part, cause in failures.items() if cause}
            reply["partitions"] = msgspec.to_builtins(list(ingest.log.statuses().values()))
        return reply

    @app.get("/metrics", response_class=PlainTextResponse)
    @open_to("metrics", "operator")
    async def metrics() -> Response:
        """Metrics for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _add_ingest_routes(app: FastAPI, ingest: Ingest, admission: Admission) -> None:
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
        return reply | {"problem": _told(request, reply["problem"])}


def _take_rows(ingest: Ingest, body: bytes, herds: Herds, *, webhook: bool = False) -> Response:
    try:
        reply = ingest.accept(*read_rows(body, ingest.options, only_uplinks=webhook), herds)
    except InputError as error:
        ingest.dead_letter(str(error), body)
        raise
    # A network server may switch off a webhook that keeps failing, so one bad device must not fail it.
    failed = reply["rejected"] and not reply["accepted"] and not (webhook and uplink_format(body))
    return JSONResponse(reply, 400 if failed else 200)
