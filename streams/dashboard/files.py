"""The pages' own files, and the headers that every reply of the dashboard has."""

import gzip
import hashlib
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response

from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.web.gate import READERS, open_to

FOLDER = Path(__file__).parent / "static"
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# Trusted Types with no policy make the browser refuse any text that a script would turn into markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
    "img-src 'self'"
)
SMALLEST_PACKED_BYTES = 1024


def packed_reply(request: Request, body: bytes, media_type: str, headers: dict[str, str]) -> Response:
    """Compressed if the client allows, and empty if the client has it already."""
    headers = headers | {
        "ETag": f'W/"{hashlib.sha256(body).hexdigest()[:24]}"',
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    if len(body) >= SMALLEST_PACKED_BYTES and "gzip" in request.headers.get("accept-encoding", ""):
        body, headers["Content-Encoding"] = gzip.compress(body, 3), "gzip"
    return Response(body, headers=headers, media_type=media_type)


def add_file_routes(app: FastAPI, ingest: Ingest) -> None:
    paths = {
        path.relative_to(FOLDER).as_posix(): path for path in FOLDER.rglob("*") if path.suffix in MEDIA_TYPES
    }

    @app.get("/", include_in_schema=False)
    @open_to(*READERS)
    def front_page(request: Request) -> Response:
        tiles = ingest.options.site.dashboard.base_map_origin
        headers = {
            "Content-Security-Policy": f"{POLICY} {tiles}" if tiles else POLICY,
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
        return packed_reply(request, paths["index.html"].read_bytes(), "text/html", headers)

    @app.get("/static/{name:path}", include_in_schema=False)
    @open_to(*READERS)
    def static_file(name: str, request: Request) -> Response:
        if name not in paths or name.endswith(".html"):
            raise HTTPException(404, "there is no such file")
        path = paths[name]
        headers = {"Cache-Control": "private, no-cache", "Content-Security-Policy": POLICY}
        return packed_reply(request, path.read_bytes(), MEDIA_TYPES[path.suffix], headers)
