"""Puts the service together: the log, its readers, ingest and the web server."""

import logging
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import uvicorn
from filelock import FileLock, Timeout

from herdstream.records.errors import HerdstreamError
from herdstream.records.reading.files import ReadOptions
from herdstream.records.storage.store import Store
from herdstream.streams.bulk import settle_in
from herdstream.streams.engine.warm_up import warm_up
from herdstream.streams.fetching.schedule import running_fetchers
from herdstream.streams.incidents.desk import Desk, open_records
from herdstream.streams.intake.feeds import running_feeds
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.embedded import EmbeddedLog
from herdstream.streams.log.interface import Log
from herdstream.streams.web.app import create_app
from herdstream.streams.web.tokens import ServiceTokens

log = logging.getLogger(__name__)

RESTART_DELAY_S = 2.0


class WorkerProcess:
    """Keeps one Faust worker running. The worker ends when its standard input closes, so it never outlives us."""

    def __init__(self, store: Store, broker: str) -> None:
        # Without -P, a clone named herdstream in the working folder would be imported in place of the package.
        self._command = [sys.executable, "-P", "-m", "herdstream", "worker", "--until-stdin-closes"]
        self._command += [f"--broker={broker}", f"--data={store.address}"]
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor")
        self._thread.start()

    def _supervise(self) -> None:
        while not self._closing.is_set():
            with subprocess.Popen(self._command, stdin=subprocess.PIPE) as process:
                while process.poll() is None and not self._closing.wait(0.2):
                    pass
            if not self._closing.wait(RESTART_DELAY_S):
                log.error("The worker ended with status %s. Starting another.", process.returncode)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()


class Service(NamedTuple):
    ingest: Ingest
    url: str
    server: uvicorn.Server
    listener: socket.socket


def run_service(
    store: Store, options: ReadOptions, host: str, port: int, broker: str | None, workers: int
) -> None:
    """Serve until a signal comes, then store what is in hand."""
    with running_service(store, options, host, port, broker, workers) as service:
        settle_in()
        service.server.run([service.listener])


@contextmanager
def running_service(
    store: Store,
    options: ReadOptions,
    host: str,
    port: int,
    broker: str | None,
    workers: int,
    *,
    warm: bool = True,
) -> Iterator[Service]:
    """Everything runs but the web server, which the caller starts with `server.run([listener])`."""
    tokens = ServiceTokens(store)
    with ExitStack() as running:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = running.enter_context(socket.create_server((host, port), family=family))
        except (OSError, OverflowError) as error:
            raise HerdstreamError(
                f"cannot listen on {host}:{port}: {error}. Choose another with --port"
            ) from None
        # Connections inherit this. Without it each reply waits 40 ms for the client's delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            running.enter_context(
                FileLock(store.root / "log.lock", thread_local=False).acquire(blocking=False)
            )
        except Timeout:
            raise HerdstreamError(f"another herdstream service is running on {store.address}") from None
        if warm:
            warm_up()
        # uvicorn raises the signal again when it has stopped, and the default handler would skip the last commit.
        if threading.current_thread() is threading.main_thread():
            running.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            )
        open_records(store)
        target: Log
        if broker:
            from herdstream.streams.log.kafka_log import KafkaLog

            target = running.enter_context(closing(KafkaLog(broker, store.id)))
            for _ in range(workers):
                running.enter_context(closing(WorkerProcess(store, broker)))
        else:
            target = running.enter_context(closing(EmbeddedLog(store)))
        ingest = running.enter_context(closing(Ingest(store, target, options)))
        input_failures = running.enter_context(running_feeds(ingest, broker))
        running.enter_context(running_fetchers(ingest))
        desk = running.enter_context(closing(Desk(store, lambda: ingest.options.site)))
        app = create_app(ingest, tokens, lambda: input_failures() | desk.failures(), desk)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info(
            "Serving %s at %s, %s.",
            store.address,
            url,
            f"through Kafka at {broker}" if broker else "with no broker",
        )
        if token := tokens.create_first_admin():
            print(f"Admin token, shown only now: {token}", flush=True)
            print(f"Sign in: {url}/signin?token={token}", flush=True)
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=5)
        yield Service(ingest, url, uvicorn.Server(config), listener)
