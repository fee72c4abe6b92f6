"""Plain JSON on a Kafka topic, from other people's producers."""

from kafka import KafkaConsumer
from kafka.errors import KafkaError

from herdstream.streams.intake.feed_thread import BATCH_BYTES, BATCH_MESSAGES, POLL_S, Feed, take_messages
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_log import TIMEOUT_S, ensure_topics
from herdstream.streams.log.kafka_security import client_settings


class KafkaFeed(Feed):
    def __init__(self, ingest: Ingest, broker: str) -> None:
        super().__init__("Kafka input", ingest)
        self._broker = broker

    def follow(self) -> None:
        """After any failure a new consumer starts from the committed offsets, so nothing is skipped."""
        topic = ensure_topics(self._broker).observations
        try:
            consumer = KafkaConsumer(
                topic,
                **client_settings(self._broker),
                group_id=f"{topic}.{self.ingest.store.id}",
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                isolation_level="read_committed",
                max_poll_records=BATCH_MESSAGES,
                fetch_max_bytes=BATCH_BYTES,
                # How long the partitions of a service that was killed wait for its successor.
                session_timeout_ms=6000,
                heartbeat_interval_ms=2000,
                reconnect_backoff_max_ms=2000,
                metrics_enabled=False,
            )
            try:
                while not self.closing.is_set():
                    self._take_batch(consumer)
            finally:
                consumer.close(autocommit=False, timeout_ms=2000)
        except KafkaError as error:
            raise Unavailable(f"cannot read {topic}: {error}") from None

    def _take_batch(self, consumer: KafkaConsumer) -> None:
        if fetched := consumer.poll(timeout_ms=POLL_S * 1000):
            take_messages(
                self.ingest, [each.value or b"" for records in fetched.values() for each in records]
            )
            consumer.commit(timeout_ms=TIMEOUT_S * 1000)
            self.recovered()
        elif (
            self.failure
            and (assigned := consumer.assignment())
            and consumer.end_offsets(list(assigned)) == {each: consumer.position(each) for each in assigned}
        ):
            self.recovered()
