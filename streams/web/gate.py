"""Stands before every route. One that does not say who may use it, with `open_to`, is closed to all."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from herdstream.records.errors import HerdstreamError
from herdstream.streams.credentials import without_secrets
from herdstream.streams.dashboard.sign_in import sign_in_page
from herdstream.streams.web.grants import Grant, Role
from herdstream.streams.web.tokens import Tokens

COOKIE = "herdstream_token"
SIGN_IN_PATH = "/signin"
RETRY_AFTER = {"Retry-After": "5"}
UNTOLD_CAUSE = "the service has a fault, whose cause its admin can see"
# The dashboard sends this with its writes. Another origin cannot, since no preflight is ever granted.
PAGE_HEADER = "X-Herdstream-Page"

# "operator" is an admin of every herd. A route that is open to a role must keep to the grant's herds itself.
Audience = Role | Literal["anyone", "operator"]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

READERS: tuple[Audience, ...] = ("viewer", "staff", "admin")
STAFF: tuple[Audience, ...] = ("staff", "admin")


def open_to(*audiences: Audience) -> Callable[[Endpoint], Endpoint]:
    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["audiences"] = frozenset(audiences)
        return endpoint

    return mark


def grant_of(request: HTTPConnection) -> Grant:
    grant: Grant = request.scope["grant"]
    return grant


def told(request: HTTPConnection, cause: str | None) -> str | None:
    """A fault's cause may name hosts, paths and any herd."""
    return cause and (without_secrets(cause) if grant_of(request).is_operator else UNTOLD_CAUSE)


def token_of(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    if request.scope["path"] == SIGN_IN_PATH:
        return request.query_params.get("token", "")
    reads = request.scope.get("method") in ("GET", "HEAD")
    # A script that had got into a page must not be able to make itself a token.
    may_write = _is_from_own_page(request) and not request.scope["path"].startswith("/v1/tokens")
    return request.cookies.get(COOKIE, "") if reads or may_write else ""


def _is_from_own_page(request: HTTPConnection) -> bool:
    """Browsers state where a request is from only over HTTPS and on loopback."""
    return PAGE_HEADER in request.headers and request.headers.get("sec-fetch-site") in (None, "same-origin")


class _Revoked(BaseException):
    """It passes by the routes' own handling of errors."""


class Gate:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], tokens: Tokens) -> None:
        self._app, self._routes, self._tokens = app, routes, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or "anyone" in (audiences := self._audiences(scope) or ()):
            await self._app(scope, receive, send)
            return
        token = token_of(HTTPConnection(scope))
        try:
            grant = self._tokens.find(token)
        except HerdstreamError:
            refusal: Response = JSONResponse(
                {"detail": "tokens cannot be checked just now"}, 503, RETRY_AFTER
            )
        else:
            if grant is None:
                refusal = sign_in_page() if _wants_page(scope) else _unauthorised()
            elif grant.role in audiences or (grant.is_operator and "operator" in audiences):
                await self._pass_on({**scope, "grant": grant}, receive, send, token)
                return
            elif self._audiences(scope) is None:
                refusal = JSONResponse({"detail": "there is no such route for this method"}, 404)
            else:
                refusal = JSONResponse({"detail": f"this {grant.role} token may not use this route"}, 403)
        await refusal(scope, receive, send)

    def _audiences(self, scope: Scope) -> frozenset[Audience] | None:
        """Of the route that the router will choose; None if there is none."""
        for route in self._routes:
            match, found = route.matches(dict(scope))
            if match == Match.FULL:
                return getattr(found.get("endpoint"), "audiences", frozenset())
        return self._audiences({**scope, "method": "GET"}) if scope.get("method") == "HEAD" else None

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send, token: str) -> None:
        """A revocation also refuses a body that was still arriving, and cuts off a reply that is still going."""
        has_replied = False

        async def checked_receive() -> Message:
            message = await receive()
            is_whole = message["type"] == "http.request" and not message.get("more_body")
            if is_whole and not self._tokens.find(token):
                raise _Revoked
            return message

        async def checked_send(message: Message) -> None:
            nonlocal has_replied
            if message.get("more_body") and not self._tokens.find(token):
                raise _Revoked
            has_replied = True
            await send(message)

        try:
            await self._app(scope, checked_receive, checked_send)
        except* _Revoked:
            if not has_replied:
                await _unauthorised()(scope, receive, send)
        except* asyncio.CancelledError:
            # The server cancels requests that are still waiting some seconds after it is told to stop.
            if not has_replied:
                await JSONResponse({"detail": "the service is stopping"}, 503, RETRY_AFTER)(
                    scope, receive, send
                )


def _wants_page(scope: Scope) -> bool:
    accepted = HTTPConnection(scope).headers.get("accept", "")
    return scope["path"] in ("/", SIGN_IN_PATH) and "text/html" in accepted


def _unauthorised() -> Response:
    detail = "send a valid token as Authorization: Bearer TOKEN"
    return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
