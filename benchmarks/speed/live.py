"""Live input."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.client import HTTPConnection
from multiprocessing import get_context

import numpy as np
import uvicorn
from kafka import KafkaConsumer, KafkaProducer
from kafka.admin import KafkaAdminClient, NewTopic
from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

import herdstream
from benchmarks.farms import upload
from benchmarks.harness import cell, note, peak_mb, row, sized, table, wall_s
from herdstream.offline.simulator import Scenario, simulate_chunks
from herdstream.records import arrays, messages
from herdstream.records.reading.json_text import MAX_BODY_BYTES, MAX_ROWS, MAX_VALUES
from support.kafka_broker import free_port, kafka_broker
from support.mosquitto import mosquitto
from support.service import TOKEN, eventually, running
from support.uplinks import things_stack

COLLARS, BURST_SAMPLES, BARE_TOPIC = 200, 320, "bare"
START_S = int(time.time()) - 1800


def fix(name, at):
    time_s = START_S + at // COLLARS / 2
    return {"animal_id": f"{name}{at % COLLARS}", "herd_id": name, "time": time_s, "lon": 30.5, "lat": -24.5}


def uplink(name, at):
    decoded = {"latitude": -24.5, "longitude": 30.5, "timestamp": fix(name, at)["time"], "hdop": 1}
    return things_stack(decoded | {"battery": 3.6, "speed": 0}, eui=f"{name}{at % COLLARS}")


def burst(name, at, samples=BURST_SAMPLES):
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


def post_all(port, bodies):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/observations", body, {"Authorization": f"Bearer {TOKEN}"})
            response = connection.getresponse()
            response.read()
    return response.status


def post(port, bodies):
    with ThreadPoolExecutor(4) as senders:
        statuses = senders.map(partial(post_all, port), filter(None, (bodies[at::4] for at in range(4))))
        assert set(statuses) == {200}


def parse(body, parsed):
    json.loads(body)
    parsed.value += 1


def bare_http(port, parsed, ready):
    async def app(scope, receive, send):
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        parse(b"".join(part["body"] for part in parts), parsed)
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
        await send({"type": "http.response.body"})

    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ready.set()
        uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error")).run([listener])


def bare_mqtt(port, parsed, ready):
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: parse(message.payload, parsed)
    client.on_subscribe = lambda *_: ready.set()
    client.connect("127.0.0.1", port)
    client.subscribe(BARE_TOPIC, 1)
    client.loop_forever()


def bare_kafka(address, parsed, ready):
    consumer = KafkaConsumer(BARE_TOPIC, bootstrap_servers=address, auto_offset_reset="earliest")
    ready.set()
    for message in consumer:
        parse(message.value, parsed)


@contextmanager
def bare(receive, address):
    """A process that only parses each message's JSON. Yields a function that says how many it has had."""
    context = get_context("spawn")
    parsed, ready = context.RawValue("q"), context.Event()
    (process := context.Process(target=receive, args=[address, parsed, ready])).start()
    try:
        assert ready.wait(60)
        yield lambda: parsed.value
    finally:
        process.kill()
        process.join()


def seconds_until_counted(send, bodies, count, more):
    wanted, started_s = count() + more, time.perf_counter()
    send(bodies)
    while count() < wanted:
        assert time.perf_counter() < started_s + 120, "some messages never came"
        time.sleep(0.05)
    return time.perf_counter() - started_s


def compare(service, send, send_bare, count_bare, loads):
    """A load is its name, the usual number of messages, the observations in each, and what makes one."""
    count = partial(counted, service)
    first = [encode(fix("first", 0))]
    seconds_until_counted(send, first, count, 1)
    seconds_until_counted(send_bare, first, count_bare, 1)
    table("A message holds", "Messages", "A second", "Observations a second", "Peak MB", "Baseline, a second")
    for number, (name, usual, observations, make) in enumerate(loads):
        for size in sized((usual, 10 * usual), smoke=(max(usual // 20, 1),)):
            bodies = [encode(make(f"herd{number}-{size}-", at)) for at in range(size)]
            rate = size / seconds_until_counted(send, bodies, count, size * observations)
            baseline = size / seconds_until_counted(send_bare, bodies, count_bare, size)
            row(name, size, rate, rate * observations, peak_mb(service.process.pid), baseline)


def many(make, count):
    return lambda name, at: [make(name, at * count + each) for each in range(count)]


BROKER_LOADS = [
    ("A row", 5000, 1, fix),
    ("An uplink", 3000, 1, uplink),
    ("A burst", 500, BURST_SAMPLES, burst),
]


def http(folder):
    """Four senders post to the embedded service. Each rate runs until the engine has counted the last
    message, which waits for a tick of up to 0.5 s. A burst has 320 samples. The baseline is a bare uvicorn
    server that only parses the JSON, and stores nothing.
    """
    loads = [
        ("A row", 200, 1, fix),
        ("An uplink", 200, 1, uplink),
        ("1,000 rows", 30, 1000, many(fix, 1000)),
        ("100 bursts", 10, 100 * BURST_SAMPLES, many(burst, 100)),
    ]
    with running(folder / "data") as service, bare(bare_http, port := free_port()) as count_bare:
        compare(service, partial(post, service.port), partial(post, port), count_bare, loads)


def mqtt(folder):
    """The same through Mosquitto at QoS 1. The baseline is a bare paho subscriber that only parses the JSON."""
    with mosquitto(folder, ["allow_anonymous true", "max_queued_messages 100000"]) as broker:
        (folder / "site.toml").write_text(f"mqtt.port = {broker.port}")
        client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(0)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()

        def publish(topic, bodies):
            for body in bodies:
                client.publish(topic, body, 1)

        with (
            running(folder / "data", options=["--site", folder / "site.toml"]) as service,
            bare(bare_mqtt, broker.port) as count_bare,
        ):
            eventually(lambda: "from the MQTT broker" in service.log.read_text())
            send = partial(publish, "herdstream/observations")
            compare(service, send, partial(publish, BARE_TOPIC), count_bare, BROKER_LOADS)
        client.disconnect()


def kafka(folder):
    """The same through Kafka's JSON topic and a Faust worker. The memory is the web process's, and the
    baseline is a bare kafka-python consumer that only parses the JSON.
    """
    with kafka_broker(folder) as address, running(folder / "data", address) as service:
        with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
            admin.create_topics([NewTopic(BARE_TOPIC, 1, 1)])
        with (
            closing(KafkaProducer(bootstrap_servers=address, linger_ms=20, batch_size=2**18)) as producer,
            bare(bare_kafka, address) as count_bare,
        ):

            def produce(topic, bodies):
                for body in bodies:
                    producer.send(topic, body)

            send = partial(produce, f"{service.prefix}.observations")
            compare(service, send, partial(produce, BARE_TOPIC), count_bare, BROKER_LOADS)


def largest_requests(folder):
    """Eight requests at once, each at or over a limit, to a new embedded service."""
    fields, part = {f"{at:04}": 0 for at in range(1900)}, sized(1, smoke=100)
    bodies = {
        "500,000 rows": lambda: encode([fix("r", at) for at in range(MAX_ROWS // part)]),
        "Bursts of 1.6 million samples in all": lambda: encode([burst("b", at, 100_000) for at in range(16)]),
        "500,000 bad rows": lambda: encode([{"lat": "north"}] * MAX_ROWS),
        "5 million rows": lambda: encode([0] * (MAX_VALUES - 1)),
        "64 MiB of empty lists": lambda: b"[" + b"[]," * (MAX_BODY_BYTES // 3 - 2) + b"[]]",
        "Uplinks that expand to over 256 MiB": lambda: encode([things_stack({"k" * 90: fields})] * 2500),
    }
    table("Each request", "Idle MB", "Peak MB", "Seconds a request", "Answer, unless 429")
    for number, (name, make_body) in enumerate(list(bodies.items())[: sized(None, smoke=1)]):
        body = make_body()
        with running(folder / f"data{number}") as service, ThreadPoolExecutor(8) as senders:
            idle_mb, started_s = peak_mb(service.process.pid), time.perf_counter()
            statuses = [
                each for each in senders.map(partial(post_all, service.port), [[body]] * 8) if each != 429
            ]
            each_s = (time.perf_counter() - started_s) / len(statuses)
            row(name, idle_mb, peak_mb(service.process.pid), each_s, ", ".join(map(str, set(statuses))))


def lags_s(service, until):
    found = []
    while not (found and until()):
        (partition,) = service.client.get("/v1/status").json()["partitions"]
        found.append(time.time() - partition["clock_us"] / 1e6)
        time.sleep(0.1)
    return np.median(found), max(found)


def feed_live(service, start, stop):
    for chunk in simulate_chunks(Scenario(animals=sized(500, smoke=10), herds=5, start=start), 1):
        if stop.wait(max(chunk.end_us / 1e6 - time.time(), 0)):
            return
        for herd_id, tables in arrays.by_herd(chunk.observations).items():
            for frame in messages.pack(herd_id, tables, chunk.end_us):
                service.client.post("/v1/frames", content=frame).raise_for_status()


def backlog(folder):
    """500 simulated collars post live to the embedded service, while a week of one more is uploaded as files.
    The lag is the age of the last tick that the engine has read, and ticks are 0.5 s apart.
    """
    hours, now = sized(168, smoke=1), datetime.now(UTC).replace(microsecond=0)
    files = herdstream.simulate(
        folder / "away", animals=1, hours=hours, start=now - timedelta(hours=hours + 0.1)
    )

    with running(folder / "data") as service, ThreadPoolExecutor(2) as threads:
        stop = threading.Event()
        feeding = threads.submit(feed_live, service, datetime.now(UTC).replace(microsecond=0), stop)
        try:
            time.sleep(3)
            until_s = time.monotonic() + sized(15, smoke=1)
            table("The service has", "Median lag, s", "Worst")
            row("The live collars alone", *lags_s(service, lambda: time.monotonic() > until_s))
            uploading = threads.submit(wall_s, upload, service, files)
            row("The backlog too", *lags_s(service, uploading.done))
            note(f"The backlog's results took {cell(uploading.result())} s.")
        finally:
            stop.set()
        feeding.result()


PARTS = (http, mqtt, kafka)
LONG_PARTS = (largest_requests, backlog)
