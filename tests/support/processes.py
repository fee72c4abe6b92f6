"""Servers in processes of their own, which a test can kill, pause and start again."""

import os
import signal
import socket
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from support.kafka_broker import SETTINGS, BrokerMissing, _class_path, free_port
from support.service import COMMAND, TOKEN, eventually


class Process:
    def __init__(self, command, log, ready_words, environment=None):
        self._command, self._environment = [str(each) for each in command], environment
        self.log, self._ready_words = log, ready_words
        self._waking = None
        log.touch()
        self.start()

    def start(self):
        self._log_start = self.log.stat().st_size
        with self.log.open("a") as log:
            self._popen = subprocess.Popen(self._command, env=self._environment, stdout=log, stderr=log)

    def said(self):
        """Its output since it last started."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def is_ready(self):
        """Starts it again if the broker was away at its start. One that has been at work must not end by itself."""
        ended, said = self._popen.poll() is not None, self.said()
        if ended:
            never_started = self._ready_words not in said and "the Kafka broker at" in said
            assert never_started, f"{self.log.stem} has ended by itself:\n{said[-4000:]}"
            self.start()
        return not ended and self._ready_words in said

    @property
    def is_paused(self):
        return bool(self._waking and self._waking.is_alive())

    def memory_bytes(self):
        return psutil.Process(self._popen.pid).memory_info().rss

    def pause(self, duration_s):
        self._popen.send_signal(signal.SIGSTOP)
        self._waking = threading.Timer(duration_s, self._popen.send_signal, [signal.SIGCONT])
        self._waking.start()

    def kill(self):
        if self._waking:
            self._waking.cancel()
        self._popen.kill()
        self._popen.wait()

    def stop(self):
        self._popen.terminate()
        self._popen.wait(120)


def require_kafka():
    try:
        _class_path()
    except BrokerMissing as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


class Broker(Process):
    def __init__(self, folder):
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", _class_path()]
        self._port = free_port()
        self.address = f"127.0.0.1:{self._port}"
        folder.mkdir()
        settings = folder / "server.properties"
        # A killed broker is let back in only when its old registration has run out.
        quick_return = "broker.session.timeout.ms=3000\nbroker.heartbeat.interval.ms=500\n"
        settings.write_text(
            SETTINGS.format(port=self._port, controller_port=free_port(), folder=folder) + quick_return
        )
        formatting = ["kafka.tools.StorageTool", "format", "-t", "aGVyZHN0cmVhbS10ZXN0cw", "-c", settings]
        subprocess.run([*java, *formatting], check=True, capture_output=True)
        super().__init__([*java, "kafka.Kafka", settings], folder / "broker.log", "")

    def is_ready(self):
        with socket.socket() as probe:
            return super().is_ready() and probe.connect_ex(("127.0.0.1", self._port)) == 0


class Cluster:
    """A web process and, with a broker, plain workers that nothing supervises."""

    def __init__(self, folder, data):
        self.folder, self.data = folder, data
        self.broker, self.web, self.workers, self._started = None, None, [], []
        self.topic_prefix = f"test-{uuid.uuid4().hex[:8]}"
        self._port = free_port()
        self.client = httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=60,
        )

    def spawn(self, *arguments, ready_words="", data=None):
        environment = os.environ | {"HERDSTREAM_TOKEN": TOKEN, "HERDSTREAM_TOPIC_PREFIX": self.topic_prefix}
        command = [*COMMAND, *arguments, "--data", data or self.data]
        log = self.folder / f"{arguments[0]}-{len(self._started)}.log"
        self._started.append(Process(command, log, ready_words, environment))
        return self._started[-1]

    def spawn_worker(self, data=None):
        return self.spawn("worker", "--broker", self.broker.address, ready_words="Working on", data=data)

    def start(self, workers):
        options = []
        if workers:
            self.broker = Broker(self.folder / "kafka")
            eventually(self.broker.is_ready)
            options = ["--broker", self.broker.address, "--workers", 0]
        self.web = self.spawn("serve", "--port", self._port, *options, ready_words="Serving")
        self.workers = [self.spawn_worker() for _ in range(workers)]
        self.wait_until(self.is_healthy)

    def wait_until(self, check, timeout_s=240):
        def checked():
            for process in (self.web, *self.workers):
                process.is_ready()
            return check()

        return eventually(checked, timeout_s)

    def ask(self, method, path, **options):
        """The reply, or None if there is none."""
        with suppress(httpx.TransportError):
            return self.client.request(method, path, **options)

    def is_healthy(self):
        reply = self.ask("GET", "/healthz")
        return bool(reply and reply.is_success) and all(worker.is_ready() for worker in self.workers)

    def flush(self):
        self.wait_until(lambda: (reply := self.ask("POST", "/v1/flush")) and reply.json().get("stored"))

    def output(self):
        return "".join(f"== {each.log.stem}\n{each.log.read_text()}" for each in self._started)

    def close(self):
        for process in filter(None, (*self._started, self.broker)):
            process.kill()
        self.client.close()


@contextmanager
def cluster(folder, workers, data=None):
    """With no workers, it is the embedded service."""
    started = Cluster(folder, data or folder / "data")
    try:
        started.start(workers)
        yield started
    except BaseException:
        print(started.output())
        raise
    finally:
        started.close()
