"""The inputs that come to the service by themselves: MQTT, and JSON on a Kafka topic."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from herdstream.streams.intake.feed_thread import Feed
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.intake.mqtt_feed import MqttFeed


@contextmanager
def running_feeds(ingest: Ingest, broker: str | None) -> Iterator[Callable[[], dict[str, str]]]:
    """Yields a function that gives the present failure of each input that has one."""
    feeds: list[Feed] = [MqttFeed(ingest)]
    if broker:
        from herdstream.streams.intake.kafka_feed import KafkaFeed

        feeds.append(KafkaFeed(ingest, broker))
    with ExitStack() as running:
        for feed in feeds:
            feed.start()
            running.callback(feed.close)
        yield lambda: {feed.name: failure for feed in feeds if (failure := feed.failure)}
