"""A web server on loopback that answers as a test says."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    path: str
    query: dict
    headers: Any
    body: bytes
    method: str


class Reply(NamedTuple):
    body: str = ""
    status: int = 200
    headers: tuple = ()
    # The connection closes after this many bytes of the body.
    cut_at: int | None = None


@contextmanager
def mock_server(answer):
    """Yields the address of a server that gives `answer(request)` to every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = answer(Request(url.path, dict(parse_qsl(url.query)), self.headers, sent, self.command))
            body = reply.body.encode()
            self.send_response(reply.status)
            for name, value in (("Content-Length", len(body)), *reply.headers):
                self.send_header(name, value)
            self.end_headers()
            if body and self.command != "HEAD":
                self.wfile.write(body[: reply.cut_at])

        do_HEAD = do_PUT = do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
