"""The log as a Kafka topic, keyed by herd, and the topic on which workers report."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, TopicAlreadyExistsError

from herdstream.records.errors import InputError
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_security import client_settings
from herdstream.streams.log.latest import HerdNow, Latest
from herdstream.streams.log.status import Status

log = logging.getLogger(__name__)

PARTITIONS = 12
TIMEOUT_S = 15
SILENT_WORKER_S = 30
LONGEST_RECONNECT_WAIT_MS = 2000


class Report(msgspec.Struct):
    """A worker's word on its partitions or a herd. Services with other data directories may share the topic."""

    store_id: str
    statuses: list[Status]
    news: HerdNow | None = None


class Topics(NamedTuple):
    broker: str
    log: str
    status: str
    # Plain JSON from other people's producers.
    observations: str
    partitions: int
    # Offsets mean nothing in a topic that has been deleted and made again, and that has a new id.
    log_id: str

    def partition_name(self, partition: int) -> str:
        return f"{self.log_id}/{partition}"


def ensure_topics(broker: str) -> Topics:
    """Make the topics where they are missing. Those that exist keep their settings."""
    if not all(address.rpartition(":")[2].isdecimal() for address in broker.split(",")):
        raise InputError(f"the broker must be HOST:PORT, not {broker!r}")
    prefix = os.environ.get("HERDSTREAM_TOPIC_PREFIX", "herdstream")
    log_topic, status_topic, json_topic = (f"{prefix}.{name}" for name in ("log", "status", "observations"))
    wanted = {
        # Kafka otherwise answers before it has synced, and a lone broker would forget that in a power cut.
        log_topic: {"num_partitions": PARTITIONS, "configs": {"flush.messages": "1"}},
        json_topic: {"num_partitions": PARTITIONS},
        status_topic: {"num_partitions": 1, "configs": {"retention.ms": "600000", "segment.ms": "600000"}},
    }
    try:
        admin = KafkaAdminClient(**client_settings(broker), bootstrap_timeout_ms=TIMEOUT_S * 1000)
        with contextlib.closing(admin):
            for name in wanted.keys() - set(admin.list_topics()):
                with contextlib.suppress(TopicAlreadyExistsError):
                    admin.create_topics({name: wanted[name]})
            admin.wait_for_topics(list(wanted))
            (described,) = admin.describe_topics([log_topic])
    except KafkaError as error:
        raise Unavailable(f"cannot set up topics on the Kafka broker at {broker}: {error}") from None
    return Topics(
        broker, log_topic, status_topic, json_topic, len(described["partitions"]), str(described["topic_id"])
    )


class KafkaSender:
    def __init__(self, broker: str) -> None:
        self.topics = ensure_topics(broker)
        self._producer = KafkaProducer(
            **client_settings(broker),
            acks="all",
            enable_idempotence=True,
            max_block_ms=TIMEOUT_S * 1000,
            request_timeout_ms=TIMEOUT_S * 500,
            delivery_timeout_ms=TIMEOUT_S * 1000,
            reconnect_backoff_max_ms=LONGEST_RECONNECT_WAIT_MS,
            metrics_enabled=False,
        )
        self._failure: str | None = None

    def append(self, messages: Iterable[tuple[str, bytes]]) -> None:
        # While the broker is away, only the ticks wait for it. Requests that waited too would pile up.
        if failure := self._failure:
            raise Unavailable(failure)
        self._send({"key": herd_id.encode(), "value": message} for herd_id, message in messages)

    def broadcast(self, message: bytes) -> dict[str, int]:
        sent = self._send(
            {"partition": partition, "value": message} for partition in range(self.topics.partitions)
        )
        return {self.topics.partition_name(each.partition): each.offset for each in sent}

    def _send(self, records: Iterable[dict[str, Any]]) -> list[Any]:
        try:
            sending = [self._producer.send(self.topics.log, **record) for record in records]
            sent = [each.get(2 * TIMEOUT_S) for each in sending]
        except KafkaError as error:
            self._failure = failure = (
                f"the Kafka broker at {self.topics.broker} did not take the message: {error}"
            )
            raise Unavailable(failure) from None
        self._failure = None
        return sent

    def close(self) -> None:
        self._producer.close(timeout=TIMEOUT_S)


class KafkaLog(KafkaSender):
    """A sender that also listens to the workers of one data directory."""

    def __init__(self, broker: str, store_id: str) -> None:
        super().__init__(broker)
        self.partitions = self.topics.partitions
        self._store_id = store_id
        self.latest = Latest()
        self._statuses: dict[str, Status] = {}
        self._heard_at_s: dict[str, float] = {}
        self._closing = threading.Event()
        self._listener = threading.Thread(target=self._listen, name="status", daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        while not self._closing.is_set():
            try:
                consumer = KafkaConsumer(
                    self.topics.status,
                    **client_settings(self.topics.broker),
                    reconnect_backoff_max_ms=LONGEST_RECONNECT_WAIT_MS,
                )
                with contextlib.closing(consumer):
                    while not self._closing.is_set():
                        for records in consumer.poll(timeout_ms=500).values():
                            for record in records:
                                self._hear(record.value or b"")
            except KafkaError as error:
                log.warning("Cannot hear the workers: %s", error)
                self._closing.wait(TIMEOUT_S)

    def _hear(self, data: bytes) -> None:
        with contextlib.suppress(msgspec.DecodeError):
            report = msgspec.json.decode(data, type=Report)
            if report.store_id != self._store_id:
                return
            if report.news:
                self.latest.hear(report.news)
            else:
                self._statuses = self._statuses | {status.partition: status for status in report.statuses}
                self._heard_at_s = self._heard_at_s | {
                    status.partition: time.monotonic() for status in report.statuses
                }

    def statuses(self) -> dict[str, Status]:
        return self._statuses

    def problem(self) -> str | None:
        served = sum(time.monotonic() - at_s < SILENT_WORKER_S for at_s in self._heard_at_s.values())
        unserved = self.topics.partitions - served
        return f"{unserved} of {self.topics.partitions} partitions have no worker" if unserved > 0 else None

    def close(self) -> None:
        self._closing.set()
        self._listener.join(2)
        super().close()
