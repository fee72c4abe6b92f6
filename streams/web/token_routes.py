"""Managing tokens over HTTP."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from herdstream.streams.web.gate import open_to
from herdstream.streams.web.grants import Grant
from herdstream.streams.web.limits import SMALL_BODY_BYTES, Admission
from herdstream.streams.web.openapi import ListedToken, NewToken, decoded, takes_json
from herdstream.streams.web.tokens import Tokens


def add_token_routes(app: FastAPI, tokens: Tokens, admission: Admission) -> None:
    def create_from(body: bytes) -> Response:
        return JSONResponse(
            {"token": tokens.create(decoded(body, Grant))}, 201, {"Cache-Control": "no-store"}
        )

    @app.get("/v1/tokens", responses={200: {"model": list[ListedToken]}}, response_model=None)
    @open_to("operator")
    def list_tokens() -> list[dict[str, Any]]:
        """Every token's grant, oldest first."""
        return tokens.listed()

    @app.post("/v1/tokens", status_code=201, response_model=NewToken, openapi_extra=takes_json(Grant))
    @open_to("operator")
    async def create_token(request: Request) -> Response:
        """Make a token. It is shown this once."""
        return await admission.handle(request, SMALL_BODY_BYTES, create_from)

    @app.delete("/v1/tokens/{name}", status_code=204)
    @open_to("operator")
    def revoke_token(name: str) -> Response:
        """Revoke a token, at once."""
        tokens.revoke(name)
        return Response(status_code=204)
