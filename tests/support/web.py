"""The web application over a real ingest and embedded log, in this process, so that its routes can be walked."""

import socket
import threading
import uuid
from contextlib import ExitStack, closing, contextmanager

import httpx
import uvicorn

import herdstream
from herdstream.records.reading.options import read_options
from herdstream.records.storage.store import Store
from herdstream.streams.incidents.desk import Desk, open_records
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.embedded import EmbeddedLog
from herdstream.streams.web.app import create_app
from herdstream.streams.web.tokens import ServiceTokens
from support.service import eventually


class Web:
    def __init__(self, data, ingest, app, client):
        self.data, self.ingest, self.app, self.client = data, ingest, app, client
        self.url = str(client.base_url)
        self.admin = self.token("admin")

    def token(self, role, name=None, **limits):
        return herdstream.create_token(name or uuid.uuid4().hex, self.data, role=role, **limits)

    def ask(self, method, path, token, **options):
        self.client.cookies.clear()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self.client.request(method, path, headers=headers, **options)

    def flush(self):
        eventually(lambda: self.ask("POST", "/v1/flush", self.admin).json().get("stored"))

    def export(self, table, **options):
        return herdstream.export(table, self.data, **options)


@contextmanager
def serving(data, site=None):
    store = Store(data)
    open_records(store)
    with ExitStack() as running:
        log = running.enter_context(closing(EmbeddedLog(store)))
        ingest = running.enter_context(closing(Ingest(store, log, read_options({"site": site}))))
        desk = running.enter_context(closing(Desk(store, lambda: ingest.options.site)))
        app = create_app(ingest, ServiceTokens(store), desk.failures, desk)
        listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        running.callback(thread.join)
        running.callback(setattr, server, "should_exit", True)
        yield Web(data, ingest, app, running.enter_context(httpx.Client(base_url=url, timeout=120)))
