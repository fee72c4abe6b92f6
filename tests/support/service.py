"""herdstream as users run it: in processes of its own."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

import herdstream
from support.kafka_broker import free_port

TOKEN = "test-token"
COMMAND = [sys.executable, "-m", "herdstream"]


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def eventually(check, timeout_s=120):
    """The first true value of a function that is called again and again."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := check()):
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.2)
    return value


class Service:
    def __init__(self, data, broker=None, options=(), token=TOKEN, prefix=None):
        self.data, self.broker, self.port = data, broker, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.prefix = prefix or f"test-{uuid.uuid4().hex[:8]}"
        self.environment = os.environ | {"HERDSTREAM_TOKEN": token, "HERDSTREAM_TOPIC_PREFIX": self.prefix}
        self.options = [*options, *(["--broker", broker] if broker else [])]
        self.client = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60
        )
        self.log = Path(os.environ["HERDSTREAM_LOCAL"] if "://" in str(data) else data).with_suffix(".log")
        self.processes = []

    def spawn(self, *arguments):
        with self.log.open("a") as log:
            command = [*COMMAND, *map(str, arguments), "--data", self.data]
            self.processes.append(subprocess.Popen(command, env=self.environment, stdout=log, stderr=log))
        return self.processes[-1]

    def start(self, status=200):
        self.process = self.spawn("serve", "--port", self.port, *self.options)
        eventually(lambda: self.health() == status)

    def start_worker(self):
        return self.spawn("worker", "--broker", self.broker)

    def health(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            # Loading certificates, which plain HTTP has no use for, would cost more than the request.
            return httpx.get(f"{self.url}/healthz", verify=False).status_code

    def post(self, rows):
        return self.client.post("/v1/observations", json=rows)

    def flush(self):
        eventually(lambda: self.client.post("/v1/flush").json()["stored"])

    def send(self, tables, **options):
        return herdstream.send(tables, self.url, token=TOKEN, **options)

    def export(self, table, **options):
        return herdstream.export(table, self.data, **options)

    def stop(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
        self.client.close()


@contextmanager
def running(data, broker=None, options=(), status=200, token=TOKEN):
    service = Service(data, broker, options, token)
    try:
        service.start(status)
        yield service
    finally:
        service.stop()
        if sys.exc_info()[0]:
            print(service.log.read_text())
