"""The log as a Kafka topic, keyed by herd, and the topic on which workers report."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_security import client_settings
from herdstream.streams.log.kafka_topics import TIMEOUT_S, ensure_topics
from herdstream.streams.log.latest import HerdNow, Latest
from herdstream.streams.log.status import Status

log = logging.getLogger(__name__)

SILENT_WORKER_S = 30


class Report(msgspec.Struct):
    """A worker's word on its partitions or a herd. Services with other data directories may share the topic."""

    store_id: str
    statuses: list[Status]
    news: HerdNow | None = None


class KafkaSender:
    def __init__(self, broker: str) -> None:
        self._failure: str | None = None
        # Of the last broadcast. The broker gives -1 for a message that it already had.
        self._offsets: dict[str, int] = {}
        self._connecting = threading.Lock()
        self._connect(broker)

    def _connect(self, broker: str) -> None:
        self.topics = ensure_topics(broker, check_log=True)
        with self._reporting_failure():
            self._producer = KafkaProducer(
                **client_settings(broker),
                acks="all",
                enable_idempotence=True,
                # Frames that queue behind a partition's last write share the next one.
                batch_size=2**19,
                allow_auto_create_topics=False,
                bootstrap_timeout_ms=TIMEOUT_S * 1000,
                max_block_ms=TIMEOUT_S * 1000,
                request_timeout_ms=TIMEOUT_S * 500,
                delivery_timeout_ms=TIMEOUT_S * 1000,
                metrics_enabled=False,
            )

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        # kafka-python raises ValueError for a topic or partition that has gone.
        except (KafkaError, ValueError) as error:
            failure = f"the Kafka broker at {self.topics.broker} did not take the message: {error}"
            if isinstance(error, KafkaTimeoutError):
                # kafka-python keeps the cause of its retries to itself.
                failure += ". It may be away, or short of in-sync replicas"
            self._failure = failure
            raise Unavailable(failure) from None

    def append(self, messages: Iterable[tuple[str, bytes]]) -> None:
        # While the broker is away, only the ticks wait for it. Requests that waited too would pile up.
        if failure := self._failure:
            raise Unavailable(failure)
        self._send([{"key": herd_id.encode(), "value": message} for herd_id, message in messages])

    def broadcast(self, message: bytes) -> dict[str, int]:
        with self._connecting:
            if self._failure:
                # After a refusal an idempotent producer fails for good, and the topic may be a new one by now.
                try:
                    self._producer.close(timeout=0)
                except KafkaTimeoutError:
                    # It closes only once what it holds has gone or run out.
                    raise Unavailable(self._failure) from None
                self._connect(self.topics.broker)
            sent = self._send(
                [{"partition": each, "value": message} for each in range(self.topics.partitions)]
            )
            offsets = {self.topics.partition_name(each.partition): each.offset for each in sent}
            went_back = any(0 <= offset <= self._offsets.get(name, -1) for name, offset in offsets.items())
            self._offsets = offsets
            self._failure = f"{self.topics.log} has been made anew, or cut short" if went_back else None
            if self._failure:
                raise Unavailable(self._failure)
        return offsets

    def _send(self, records: list[dict[str, Any]]) -> list[Any]:
        with self._reporting_failure():
            sending = [self._producer.send(self.topics.log, **record) for record in records]
            return [each.get(2 * TIMEOUT_S) for each in sending]

    def close(self) -> None:
        # Whatever is still unsent has been refused to its sender.
        with contextlib.suppress(KafkaError):
            self._producer.close(timeout=TIMEOUT_S)


class KafkaLog(KafkaSender):
    """A sender that also listens to the workers of one data directory."""

    def __init__(self, broker: str, store_id: str) -> None:
        super().__init__(broker)
        self._store_id = store_id
        self.latest = Latest()
        # By partition, the last status and when it came.
        self._heard: dict[str, tuple[Status, float]] = {}
        self._stranger_heard_at_s = -math.inf
        self._closing = threading.Event()
        self._listener = threading.Thread(target=self._listen, name="status", daemon=True)
        self._listener.start()

    @property
    def partitions(self) -> int:
        return self.topics.partitions

    def _listen(self) -> None:
        while not self._closing.is_set():
            try:
                consumer = KafkaConsumer(
                    self.topics.status,
                    **client_settings(self.topics.broker),
                    allow_auto_create_topics=False,
                    metrics_enabled=False,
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
                self._stranger_heard_at_s = time.monotonic()
            elif report.news:
                self.latest.hear(report.news)
            else:
                heard = {status.partition: (status, time.monotonic()) for status in report.statuses}
                self._heard = self._heard | heard

    def _heard_of_this_log(self) -> list[tuple[Status, float]]:
        names = map(self.topics.partition_name, range(self.partitions))
        return [self._heard[name] for name in names if name in self._heard]

    def statuses(self) -> dict[str, Status]:
        return {status.partition: status for status, _ in self._heard_of_this_log()}

    def problem(self) -> str | None:
        since_s = time.monotonic() - SILENT_WORKER_S
        unserved = self.partitions - sum(at_s > since_s for _, at_s in self._heard_of_this_log())
        if not unserved:
            return None
        hint = ". A worker is running on another data directory: give it this service's --data"
        return f"{unserved} of {self.partitions} partitions have no worker" + hint * (
            self._stranger_heard_at_s > since_s
        )

    def close(self) -> None:
        self._closing.set()
        self._listener.join(2)
        super().close()
