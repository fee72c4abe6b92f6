"""Plain JSON on a Kafka topic, from other people's producers."""

import time

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from herdstream.streams.intake.feed_thread import BATCH_BYTES, BATCH_MESSAGES, POLL_S, Feed, take_messages
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_security import client_settings
from herdstream.streams.log.kafka_topics import TIMEOUT_S, ensure_topics

# This often, new partitions are taken up, and the offsets committed again so that the broker keeps them.
RENEWAL_S = 300


class KafkaFeed(Feed):
    """The one reader of its group, so it takes every partition and never joins.

    That leaves no session to time out. And kafka-python can drop an assignment that outlasts a poll, for good.
    """

    def __init__(self, ingest: Ingest, broker: str) -> None:
        super().__init__("Kafka input", ingest)
        self._broker = broker

    def follow(self) -> None:
        """After any failure a new consumer starts from the committed offsets, so nothing is skipped."""
        topic = ensure_topics(self._broker).observations
        try:
            consumer = KafkaConsumer(
                **client_settings(self._broker),
                group_id=f"{topic}.{self.ingest.store.id}",
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                isolation_level="read_committed",
                max_poll_records=BATCH_MESSAGES,
                fetch_max_bytes=BATCH_BYTES,
                metrics_enabled=False,
            )
            try:
                self._read(consumer, topic)
            finally:
                consumer.close(autocommit=False, timeout_ms=2000)
        except KafkaError as error:
            raise Unavailable(f"cannot read {topic}: {error}") from None

    def _read(self, consumer: KafkaConsumer, topic: str) -> None:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        if not partitions:
            # Polling nothing would look like a quiet topic until the renewal.
            raise Unavailable(f"cannot read {topic}: the broker lists no partitions of it")
        consumer.assign(partitions)
        until_s = time.monotonic() + RENEWAL_S
        while not self.closing.is_set():
            is_due = time.monotonic() > until_s
            fetched = consumer.poll(timeout_ms=POLL_S * 1000)
            take_messages(
                self.ingest, [each.value or b"" for records in fetched.values() for each in records]
            )
            if fetched or is_due:
                consumer.commit(timeout_ms=TIMEOUT_S * 1000)
            if self.failure and (fetched or _is_at_end(consumer, partitions)):
                self.recovered()
            if is_due:
                return


def _is_at_end(consumer: KafkaConsumer, partitions: list[TopicPartition]) -> bool:
    timeout_ms = TIMEOUT_S * 1000
    ends = consumer.end_offsets(partitions, timeout_ms)
    return all(consumer.position(each, timeout_ms) == end for each, end in ends.items())
