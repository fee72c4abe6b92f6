"""A one-node Apache Kafka broker on loopback, from the jars that its makers publish."""

import hashlib
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from filelock import FileLock

from support import ROOT

POM = ROOT / "tests" / "broker" / "pom.xml"
SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller_port}
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
controller.listener.names=CONTROLLER
log.dirs={folder}/logs
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
group.initial.rebalance.delay.ms=0
"""


class BrokerMissing(Exception):
    pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _class_path():
    if not shutil.which("java"):
        raise BrokerMissing("the Kafka broker needs Java 17 or later")
    jars = ROOT / ".cache" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    with FileLock(jars.with_suffix(".lock")):
        if (jars / "complete").exists():
            return f"{jars}{os.sep}*"
        if not shutil.which("mvn"):
            raise BrokerMissing("fetching the Kafka broker needs Maven")
        fetch = ["mvn", "-q", "-B", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        fetched = subprocess.run(fetch, capture_output=True, text=True)
        if fetched.returncode:
            raise BrokerMissing(f"Maven could not fetch the Kafka broker: {fetched.stdout[-500:]}")
        (jars / "complete").touch()
    return f"{jars}{os.sep}*"


@contextmanager
def kafka_broker(folder, more_settings="", format_options=()):
    """Yields the broker's HOST:PORT. `more_settings` win over SETTINGS, and may use its placeholders."""
    java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", _class_path()]
    port = free_port()
    settings = folder / "server.properties"
    settings.write_text(
        (SETTINGS + more_settings).format(port=port, controller_port=free_port(), folder=folder)
    )
    formatting = ["kafka.tools.StorageTool", "format", "-t", "aGVyZHN0cmVhbS10ZXN0cw", "-c", settings]
    subprocess.run([*java, *formatting, *format_options], check=True, capture_output=True)
    with (folder / "broker.log").open("w") as log:
        process = subprocess.Popen([*java, "kafka.Kafka", settings], stdout=log, stderr=log)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None, (folder / "broker.log").read_text()
            time.sleep(0.1)
        yield f"127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
