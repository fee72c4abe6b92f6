"""The MQTT and Kafka inputs, between real brokers and an ingest that can be made to fail."""

import json
import logging
import select
import socket
import socketserver
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import pytest
from kafka import KafkaProducer

from herdstream.records.errors import InputError
from herdstream.records.reading.options import ReadOptions
from herdstream.records.site.devices import Mqtt
from herdstream.records.site.settings import Site
from herdstream.records.storage.store import Store
from herdstream.streams.intake import kafka_feed
from herdstream.streams.intake.feed_thread import BATCH_MESSAGES, take_messages
from herdstream.streams.intake.feeds import running_feeds
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_topics import Topics, ensure_topics
from support.mosquitto import mosquitto, require_mosquitto
from support.service import eventually

TOPIC = "herdstream/observations"


def fix(animal):
    return json.dumps({"animal_id": str(animal), "time": 1778400000, "lon": 1, "lat": 2}).encode()


class RecordingIngest:
    def __init__(self, folder):
        self.store, self.options = Store(folder / "data"), ReadOptions()
        self.animals, self.letter_batches, self.batches = [], [], []
        self.is_down, self.refusals = False, 0

    def use(self, **mqtt):
        self.options = ReadOptions(Site(mqtt=Mqtt(**mqtt), folder=self.store.root.parent))

    def accept(self, observations, rejections):
        if self.is_down:
            self.refusals += 1
            raise Unavailable("the log is down")
        animals = observations["fixes"]["animal_id"].to_pylist() if observations else []
        if "one too many" in animals:
            raise InputError("the herd is full")
        self.batches.append(len(animals))
        self.animals += animals

    def dead_letters(self, unreadable):
        self.letter_batches.append([body for _, body in unreadable])

    def wait_for(self, animal):
        eventually(lambda: animal in self.animals, timeout_s=60)


@pytest.fixture
def ingest(tmp_path):
    return RecordingIngest(tmp_path)


@pytest.fixture
def mqtt(tmp_path, ingest):
    with mosquitto(tmp_path) as broker:
        ingest.use(port=broker.port)
        yield broker


@pytest.fixture
def logged(caplog):
    """Waits until a text is logged, and then forgets the log."""
    caplog.set_level(logging.INFO, "herdstream")

    def wait(text):
        eventually(lambda: text in caplog.text, timeout_s=60)
        assert "s3cret" not in caplog.text
        caplog.clear()

    return wait


def test_a_message_that_ingest_refuses_sinks_no_other(ingest):
    take_messages(ingest, [fix(1), fix(2), fix("one too many"), b"\xff", fix(3)])
    assert (ingest.animals, ingest.letter_batches) == (["1", "2", "3"], [[fix("one too many")], [b"\xff"]])


def test_unreadable_messages_take_one_trip_to_the_log(ingest):
    take_messages(ingest, [b"\xff"] * 1000)
    assert ingest.letter_batches == [[b"\xff"] * 1000]


def test_mqtt_messages_wait_in_the_broker_until_they_are_stored(mqtt, ingest, logged):
    ingest.is_down = True
    with running_feeds(ingest, None):
        logged("Reading herdstream/observations/#")
        mqtt.publish(TOPIC, fix("refused"))
        eventually(lambda: ingest.refusals)
    mqtt.publish(TOPIC, *map(fix, range(300)))
    ingest.is_down = False
    with running_feeds(ingest, None):
        ingest.wait_for("299")
    with running_feeds(ingest, None):
        mqtt.publish(TOPIC, fix("last"))
        ingest.wait_for("last")
    assert ingest.animals == ["refused", *map(str, range(300)), "last"]
    assert len(ingest.batches) < 100


def test_mqtt_outlives_an_outage_of_the_log_and_of_the_broker(mqtt, ingest, logged):
    with running_feeds(ingest, None):
        logged("Reading")
        ingest.is_down = True
        mqtt.publish(TOPIC, fix("first"))
        logged("the log is down")
        mqtt.stop()
        mqtt.start()
        ingest.is_down = False
        logged("Reading")
        mqtt.publish(TOPIC, fix("second"))
        ingest.wait_for("second")
    assert ingest.animals == ["first", "second"]


def test_a_retained_message_is_taken_once(mqtt, ingest, logged):
    mqtt.publish(f"{TOPIC}/a", fix("before"), retain=True)
    for animal in ("first", "second"):
        with running_feeds(ingest, None):
            logged("Reading")
            mqtt.publish(f"{TOPIC}/b", fix(animal), retain=True)
            ingest.wait_for(animal)
    assert ingest.animals == ["before", "first", "second"]


def test_mqtt_follows_the_site_file(mqtt, ingest, logged):
    ingest.options = ReadOptions()
    with running_feeds(ingest, None):
        for topic in ("old", "new"):
            ingest.use(port=mqtt.port, topics=(topic,))
            logged(f"Reading {topic} from")
        mqtt.publish("old", fix("old"))
        mqtt.publish("new", fix("new"))
        ingest.wait_for("new")
    assert ingest.animals == ["new"]


def test_a_broker_that_forgot_the_session_is_reported_and_its_retained_message_taken(mqtt, ingest, logged):
    with running_feeds(ingest, None):
        logged("Reading")
    mqtt.stop()
    mqtt.start()
    mqtt.publish(TOPIC, fix("meanwhile"), retain=True)
    with running_feeds(ingest, None):
        logged("has kept no session")
        ingest.wait_for("meanwhile")


@pytest.mark.parametrize(
    ("granted", "then", "told"),
    [
        ("87", "", "refused every subscription: a"),
        ("00", "", "a (at QoS 0"),
        ("01", "e0028e00", "ended the connection: Session taken over"),
    ],
)
def test_what_a_broker_answers_to_a_subscription_is_told(ingest, logged, granted, then, told):
    class Broker(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(1024)
            self.request.sendall(bytes.fromhex("2003000000"))
            packet_id = self.request.recv(1024)[2:4].hex()
            self.request.sendall(bytes.fromhex(f"9004{packet_id}00{granted}{then}"))
            self.request.recv(1024)

    with listening(Broker) as port:
        ingest.use(port=port, topics=("a",))
        with running_feeds(ingest, None):
            logged(told)


@contextmanager
def listening(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def without_version_5(broker_port):
    """A port that leads to the broker, and refuses MQTT 5 as a server of 3.1.1 does."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in self.request.recv(64, socket.MSG_PEEK):
                self.request.recv(1024)
                self.request.sendall(bytes.fromhex("20020001"))
                return
            with socket.create_connection(("127.0.0.1", broker_port)) as broker, suppress(OSError):
                peers = {broker: self.request, self.request: broker}
                while data := (ready := select.select(peers, [], [])[0][0]).recv(65536):
                    peers[ready].sendall(data)

    return listening(Relay)


def test_a_broker_of_version_3_keeps_the_session_too(mqtt, ingest, logged):
    with without_version_5(mqtt.port) as port:
        ingest.use(port=port)
        with running_feeds(ingest, None):
            logged("Reading")
        mqtt.publish(TOPIC, *map(fix, range(50)))
        with running_feeds(ingest, None):
            ingest.wait_for("49")
    assert ingest.animals == list(map(str, range(50)))


def test_mqtt_checks_the_certificate_and_sends_the_password(tmp_path, ingest, logged, monkeypatch):
    certificate, key, passwords = (tmp_path / name for name in ("ca.pem", "key.pem", "passwords"))
    settings = [f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"]
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    require_mosquitto()
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "farm", "s3cret"], check=True)
    monkeypatch.setenv("RIGHT", "s3cret")
    monkeypatch.setenv("WRONG", "s3cret?")
    with mosquitto(tmp_path, settings) as broker:
        for changes, text in (
            ({"ca_file": None}, "certificate verify failed"),
            ({"ca_file": "absent.pem"}, "mqtt.ca_file: absent.pem cannot be used"),
            ({"password_env": "NEVER_SET"}, "is not set"),
            ({"password_env": "WRONG"}, "refused the connection: Not authorized"),
            ({}, "Reading"),
        ):
            right = {"username": "farm", "password_env": "RIGHT", "tls": True, "ca_file": "ca.pem"}
            ingest.use(port=broker.port, **right | changes)
            with running_feeds(ingest, None):
                logged(text)


def test_kafka_offsets_are_committed_only_for_what_is_stored(broker, ingest, tmp_path, monkeypatch):
    monkeypatch.setenv("HERDSTREAM_TOPIC_PREFIX", f"test-{uuid.uuid4().hex[:8]}")
    topic = ensure_topics(broker).observations
    producer = KafkaProducer(bootstrap_servers=broker, compression_type="gzip", linger_ms=50)

    def produce(*bodies):
        for body in bodies:
            producer.send(topic, body, key=b"one partition")
        producer.flush(30)

    animals = list(map(str, range(BATCH_MESSAGES + 10)))
    produce(*map(fix, animals))
    ingest.is_down = True
    with running_feeds(ingest, broker):
        eventually(lambda: ingest.refusals)
        ingest.is_down = False
        ingest.wait_for(animals[-1])
    produce(fix("last"))
    with running_feeds(ingest, broker):
        ingest.wait_for("last")
    assert ingest.animals == [*animals, "last"]
    assert len(ingest.batches) < 50
    assert max(ingest.batches) <= BATCH_MESSAGES

    other = RecordingIngest(tmp_path / "another service")
    with running_feeds(other, broker):
        other.wait_for("last")
    assert other.animals == ingest.animals
    producer.close()


def test_a_kafka_topic_with_no_known_partitions_is_a_failure_and_not_a_quiet_topic(ingest, monkeypatch):
    consumer = Mock(**{"partitions_for_topic.return_value": set(), "poll.side_effect": AssertionError})
    monkeypatch.setattr(kafka_feed, "ensure_topics", lambda broker: Topics(broker, "new"))
    monkeypatch.setattr(kafka_feed, "KafkaConsumer", lambda **_: consumer)
    with pytest.raises(Unavailable, match=r"new\.observations: the broker lists no partitions"):
        kafka_feed.KafkaFeed(ingest, "127.0.0.1:9092").follow()
    consumer.close.assert_called_once()
