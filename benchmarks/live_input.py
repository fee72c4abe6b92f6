"""Messages a second into a running service by HTTP, MQTT and Kafka, and the cost of the largest requests.

Each rate runs from the first message until the engine has counted the last. Senders and brokers share the machine.
"""

import json
import math
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from kafka import KafkaProducer
from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from herdstream.records.reading.json_text import MAX_BODY_BYTES, MAX_ROWS, MAX_VALUES
from support.kafka_broker import kafka_broker
from support.mosquitto import mosquitto
from support.service import TOKEN, eventually, running
from support.uplinks import things_stack

COLLARS = 200
START_S = int(time.time()) - 1800


def row(name, at):
    time_s = START_S + at // COLLARS / 2
    return {"animal_id": f"{name}{at % COLLARS}", "herd_id": name, "time": time_s, "lon": 30.5, "lat": -24.5}


def uplink(name, at):
    decoded = {"latitude": -24.5, "longitude": 30.5, "timestamp": row(name, at)["time"], "hdop": 1}
    return things_stack(decoded | {"battery": 3.6, "speed": 0}, eui=f"{name}{at % COLLARS}")


def burst(name, at, samples=320):
    noise = np.random.default_rng(at).normal(5.6, 1, (3, samples)).round(3).tolist()
    header = {"animal_id": f"{name}{at % COLLARS}", "herd_id": name, "time": START_S + at // COLLARS * 10}
    return header | {"rate_hz": 32} | dict(zip(("acc_x", "acc_y", "acc_z"), noise, strict=True))


def encode(value):
    return json.dumps(value).encode()


def counted(service):
    families = text_string_to_metric_families(service.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(
        each.value
        for each in samples
        if each.name == "herdstream_observations_total" and each.labels["kind"] in ("fixes", "samples")
    )


def measure(label, service, send, bodies, observations_each=1):
    target = counted(service) + len(bodies) * observations_each
    started_s = time.perf_counter()
    send(bodies)
    eventually(lambda: counted(service) >= target)
    rate = len(bodies) / (time.perf_counter() - started_s)
    print(f"{label:42} {rate:9,.0f} messages/s {rate * observations_each:11,.0f} observations/s", flush=True)


def post_all(service, bodies):
    connection = HTTPConnection("127.0.0.1", service.port)
    for body in bodies:
        connection.request("POST", "/v1/observations", body, {"Authorization": f"Bearer {TOKEN}"})
        response = connection.getresponse()
        response.read()
    connection.close()
    return response.status


def over_http(service):
    def post(bodies):
        with ThreadPoolExecutor(4) as senders:
            list(senders.map(lambda first: post_all(service, bodies[first::4]), range(4)))

    measure("HTTP, a row a request", service, post, [encode(row("h", at)) for at in range(2000)])
    measure("HTTP, an uplink a request", service, post, [encode(uplink("h", at)) for at in range(2000)])
    lists = [encode([row("l", at * 1000 + each) for each in range(1000)]) for at in range(300)]
    measure("HTTP, 1,000 rows a request", service, post, lists, 1000)
    bursts = [encode([burst("b", at * 100 + each) for each in range(100)]) for at in range(100)]
    measure("HTTP, 100 bursts of 320 samples a request", service, post, bursts, 32_000)


def over_broker(label, service, send):
    for kind, make, messages in (("a row", row, 50_000), ("an uplink", uplink, 30_000)):
        measure(
            f"{label}, {kind} a message", service, send, [encode(make("m", at)) for at in range(messages)]
        )
    measure(f"{label}, a burst a message", service, send, [encode(burst("n", at)) for at in range(5000)], 320)


def over_mqtt(service, port):
    client = Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", port)
    client.loop_start()
    over_broker(
        "MQTT", service, lambda bodies: [client.publish("herdstream/observations", b, 1) for b in bodies]
    )
    client.disconnect()


def over_kafka(service):
    producer = KafkaProducer(bootstrap_servers=service.broker, linger_ms=20, batch_size=2**18)
    topic = f"{service.prefix}.observations"
    producer.send(topic, encode(row("first", 0)))
    eventually(lambda: counted(service))
    over_broker("Kafka", service, lambda bodies: [producer.send(topic, body) for body in bodies])
    producer.close()


def largest_requests(folder):
    """Each in a new service, eight at once, as peak memory never falls."""
    fields = {f"{at:04}": 0 for at in range(1900)}
    for label, make_body in {
        "500,000 rows": lambda: encode([row("r", at) for at in range(MAX_ROWS)]),
        "4.8 million numbers in bursts": lambda: encode([burst("b", at, 100_000) for at in range(16)]),
        "500,000 bad rows": lambda: encode([{"lat": "north"}] * MAX_ROWS),
        "5 million rows": lambda: encode([0] * (MAX_VALUES - 1)),
        "64 MiB of empty lists": lambda: b"[" + b"[]," * (MAX_BODY_BYTES // 3 - 2) + b"[]]",
        "uplinks of 1,900 long fields": lambda: encode([things_stack({"k" * 90: fields})] * 2500),
    }.items():
        body = make_body()
        with (
            running(Path(tempfile.mkdtemp(dir=folder)) / "data") as service,
            ThreadPoolExecutor(8) as senders,
        ):
            idle_mb, started_s = peak_mb(service), time.perf_counter()
            statuses = list(senders.map(lambda _: post_all(service, [body]), range(8)))
            each_s = (time.perf_counter() - started_s) / sum(status != 429 for status in statuses)
            print(
                f"{label:32} {each_s:5.1f} s each, {idle_mb:.0f} to {peak_mb(service):.0f} MB",
                sorted(statuses),
                flush=True,
            )


def peak_mb(service):
    status = Path(f"/proc/{service.process.pid}/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1000 if status.exists() else math.nan


def main(parts):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "http" in parts:
            with running(folder / "http") as service:
                over_http(service)
        if "mqtt" in parts:
            with mosquitto(folder, ["allow_anonymous true", "max_queued_messages 100000"]) as broker:
                (folder / "site.toml").write_text(f"mqtt.port = {broker.port}")
                with running(folder / "mqtt", options=["--site", folder / "site.toml"]) as service:
                    eventually(lambda: "from the MQTT broker" in service.log.read_text())
                    over_mqtt(service, broker.port)
        if "kafka" in parts:
            with kafka_broker(folder) as address, running(folder / "kafka", address) as service:
                over_kafka(service)
        if "limits" in parts:
            largest_requests(folder)


if __name__ == "__main__":
    main(sys.argv[1:] or ["http", "mqtt", "kafka", "limits"])
