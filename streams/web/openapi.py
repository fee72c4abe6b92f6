"""The OpenAPI document, and the types of the replies that several routes share."""

from datetime import datetime
from importlib.metadata import version
from typing import Any, NotRequired, TypeVar

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from typing_extensions import TypedDict

from herdstream.records.errors import InputError
from herdstream.streams.web.gate import open_to
from herdstream.streams.web.grants import ROLES, Role

Body = TypeVar("Body")
BYTES = {"type": "string", "format": "binary"}
_REFUSAL = {
    "description": "400: bad input. 401: bad token. 403: wrong role or herd. 429 and 503: try later",
    "content": {
        "application/json": {
            "schema": {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
        }
    },
}


class Accepted(TypedDict):
    accepted: int


class RowError(TypedDict):
    row: int
    reason: str


class RowsTaken(Accepted):
    rejected: int
    errors: list[RowError]


class Created(TypedDict):
    id: str


class Flushed(TypedDict):
    stored: bool
    problem: str | None


class Liveness(TypedDict):
    status: str


class ServiceStatus(TypedDict):
    problem: str | None
    failures: NotRequired[dict[str, str | None]]
    partitions: NotRequired[list[dict[str, Any]]]


class FileTaken(TypedDict):
    name: str
    format: str
    herds: list[str]
    first_time: datetime | None
    last_time: datetime | None
    notes: list[str]


class NewToken(TypedDict):
    token: str


class ListedToken(TypedDict):
    name: str
    role: Role
    herds: list[str] | None
    coarse_m: float | None
    delay: str | None
    created: datetime
    revoked: datetime | None


def takes(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    """For `openapi_extra` of a route that reads its body itself, within the limits on size."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def takes_json(kind: type[msgspec.Struct]) -> dict[str, Any]:
    return takes("application/json", msgspec.json.schema_components([kind])[1][kind.__name__])


def decoded(body: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(str(error)) from None


def query_parameters(schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """For `openapi_extra` of a route that reads its query itself."""
    return {
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in schemas.items()]
    }


def add_openapi_route(app: FastAPI) -> None:
    @app.get("/openapi.json")
    @open_to(*ROLES)
    def openapi() -> dict[str, Any]:
        """This document."""
        app.openapi_schema = app.openapi_schema or _document(app)
        return app.openapi_schema


def _document(app: FastAPI) -> dict[str, Any]:
    """FastAPI's own, with what the gate adds: the token, the roles and the refusals."""
    document = get_openapi(title=app.title, version=version("herdstream"), routes=app.routes)
    components = document.setdefault("components", {})
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    for route in app.routes:
        if isinstance(route, APIRoute) and route.include_in_schema:
            audiences = getattr(route.endpoint, "audiences", ())
            for method in route.methods or ():
                operation = document["paths"][route.path_format][method.lower()]
                operation["responses"].pop("422", None)
                if "anyone" not in audiences:
                    operation["responses"]["default"] = _REFUSAL
                    operation |= {"security": [{"token": []}], "x-roles": sorted(audiences)}
    return document
