"""Managing tokens over HTTP."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from herdstream.records.errors import InputError
from herdstream.streams.gate import open_to
from herdstream.streams.grants import Grant
from herdstream.streams.limits import SMALL_BODY_BYTES, Admission
from herdstream.streams.tokens import Tokens


def add_token_routes(app: FastAPI, tokens: Tokens, admission: Admission) -> None:
    def create_from(body: bytes) -> Response:
        try:
            grant = msgspec.json.decode(body, type=Grant)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(str(error)) from None
        return JSONResponse({"token": tokens.create(grant)}, 201, {"Cache-Control": "no-store"})

    @app.get("/v1/tokens")
    @open_to("operator")
    def list_tokens() -> list[dict[str, Any]]:
        return tokens.listed()

    @app.post("/v1/tokens")
    @open_to("operator")
    async def create_token(request: Request) -> Response:
        return await admission.handle(request, SMALL_BODY_BYTES, create_from)

    @app.delete("/v1/tokens/{name}")
    @open_to("operator")
    def revoke_token(name: str) -> Response:
        tokens.revoke(name)
        return Response(status_code=204)
