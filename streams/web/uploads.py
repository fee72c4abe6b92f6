"""File uploads."""

import asyncio
import os
import tempfile
import threading
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, cast, get_args, get_type_hints

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect

from herdstream.records.errors import InputError
from herdstream.records.reading.options import Reading, ReadOptions, read_options
from herdstream.streams.history.service_import import describe_import, import_file, report_bad_file
from herdstream.streams.intake.confinement import Herds
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.web.gate import RETRY_AFTER, STAFF, grant_of, open_to
from herdstream.streams.web.limits import MAX_SILENCE_S
from herdstream.streams.web.openapi import BYTES, FileTaken, query_parameters, takes

MAX_FILE_BYTES = 2 * 2**30
MAX_NAME_BYTES = 200
# The first bounds the disk that uploads take, and the second the memory.
UPLOADS_AT_ONCE = 16
IMPORTS_AT_ONCE = 2

_OPTION_TYPES = {name: get_args(hint) for name, hint in get_type_hints(Reading).items() if name != "site"}
_DESCRIPTION = takes("application/octet-stream", BYTES) | query_parameters(
    {"name": {"type": "string"}}
    | {name: {"type": "number" if float in kinds else "string"} for name, kinds in _OPTION_TYPES.items()}
)


def add_upload_routes(app: FastAPI, ingest: Ingest) -> None:
    uploads, imports = asyncio.Semaphore(UPLOADS_AT_ONCE), asyncio.Semaphore(IMPORTS_AT_ONCE)

    @app.post("/v1/files", response_model=FileTaken, openapi_extra=_DESCRIPTION)
    @open_to("ingest", *STAFF)
    async def upload(request: Request) -> dict[str, Any]:
        """Archive the file that is the body. `name` is needed, and the other parameters say how to read it."""
        name = _file_name(request.query_params.get("name", ""))
        options = _with_query(ingest.options, request.query_params)
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise HTTPException(415, "send the file as the body, not in a form: curl --data-binary @FILE")
        if uploads.locked():
            raise HTTPException(429, f"{UPLOADS_AT_ONCE} uploads are under way", RETRY_AFTER)
        abandoned, herds = threading.Event(), grant_of(request).herds
        async with uploads:
            with tempfile.TemporaryDirectory(prefix="herdstream-upload-") as folder:
                path = Path(folder, name)
                try:
                    await _receive(request, path)
                    async with imports:
                        return await run_in_threadpool(_take, ingest, path, options, abandoned, herds)
                finally:
                    abandoned.set()


def _file_name(given: str) -> str:
    """The last part of a name, on any system. It is kept, since it can be the animal's id."""
    name = PureWindowsPath(given).name
    if name in ("", "..") or not name.isprintable() or len(os.fsencode(name)) > MAX_NAME_BYTES:
        raise InputError(
            f"name the file in 1 to {MAX_NAME_BYTES} bytes of text, as in /v1/files?name=cow7.csv"
        )
    return name


def _with_query(options: ReadOptions, query: QueryParams) -> ReadOptions:
    given: dict[str, Any] = {}
    for key, text in query.items():
        option = "columns" if key == "column" else key.replace("-", "_")
        if option == "columns":
            given.setdefault(option, []).extend(query.getlist(key))
        elif float in _OPTION_TYPES.get(option, ()):
            try:
                given[option] = float(text)
            except ValueError:
                raise InputError(f"{key}: {text[:40]!r} is no number") from None
        elif option in _OPTION_TYPES:
            given[option] = text
        elif option != "name":
            raise InputError(f"there is no option {key[:40]!r}. The options are: {', '.join(_OPTION_TYPES)}")
    parsed = read_options(cast(Reading, given))
    return replace(options, **{option: getattr(parsed, option) for option in given})


async def _receive(request: Request, path: Path) -> None:
    too_large = HTTPException(413, f"the file is over {MAX_FILE_BYTES:,} bytes: gzip it, or send it in parts")
    if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES:
        raise too_large
    chunks = request.stream()
    with path.open("wb") as file:
        try:
            while chunk := await asyncio.wait_for(anext(chunks, b""), MAX_SILENCE_S):
                if file.tell() + len(chunk) > MAX_FILE_BYTES:
                    raise too_large
                await run_in_threadpool(file.write, chunk)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the file stopped arriving, and none of it was taken") from None


def _take(
    ingest: Ingest, path: Path, options: ReadOptions, abandoned: threading.Event, herds: Herds
) -> dict[str, Any]:
    try:
        imported = import_file(ingest.store, path, options, abandoned, herds)
    except InputError as error:
        report_bad_file(ingest, str(error), path)
        raise
    return {"name": path.name, **describe_import(imported)}
