"""Puts the routes together behind the gate, and turns errors into replies."""

import logging
from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.reading.json_text import TooLarge
from herdstream.streams.credentials import without_secrets
from herdstream.streams.dashboard.files import add_file_routes
from herdstream.streams.dashboard.forms import add_form_routes
from herdstream.streams.dashboard.routes import Queries, add_page_routes, add_site_routes
from herdstream.streams.incidents.desk import Desk
from herdstream.streams.incidents.routes import add_incident_routes
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.web.export_routes import add_export_routes
from herdstream.streams.web.gate import (
    COOKIE,
    READERS,
    RETRY_AFTER,
    SIGN_IN_PATH,
    Gate,
    open_to,
    token_of,
    told,
)
from herdstream.streams.web.grants import Forbidden
from herdstream.streams.web.health_routes import add_health_routes
from herdstream.streams.web.ingest_routes import add_ingest_routes
from herdstream.streams.web.limits import Admission
from herdstream.streams.web.model_routes import add_model_routes
from herdstream.streams.web.openapi import (
    add_openapi_route,
    query_parameters,
)
from herdstream.streams.web.token_routes import add_token_routes
from herdstream.streams.web.tokens import Tokens
from herdstream.streams.web.uploads import add_upload_routes

log = logging.getLogger(__name__)

SIGNED_IN_S = 30 * 86_400
_TOKEN_IN_QUERY = query_parameters({"token": {"type": "string"}})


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
    add_health_routes(app, ingest, input_failures, desk)
    add_ingest_routes(app, ingest, admission)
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
        return JSONResponse({"detail": told(request, str(error))}, 503, RETRY_AFTER)
