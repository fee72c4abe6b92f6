"""The service's Kafka topics: making them to suit the cluster, and checking a log that someone else has made."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import (
    AuthorizationError,
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    KafkaError,
    PolicyViolationError,
    TopicAlreadyExistsError,
)

from herdstream.records.errors import InputError
from herdstream.records.messages import MAX_FRAME_BYTES
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_security import client_settings

log = logging.getLogger(__name__)

PARTITIONS = 12
REPLICAS = 3
TIMEOUT_S = 15
# A frame, its key and Kafka's own headers.
MESSAGE_BYTES = MAX_FRAME_BYTES + 2000


class Topics(NamedTuple):
    broker: str
    prefix: str
    partitions: int = PARTITIONS
    # Offsets mean nothing in a topic that has been deleted and made again, and that has a new id.
    log_id: str = ""

    @property
    def log(self) -> str:
        return f"{self.prefix}.log"

    @property
    def status(self) -> str:
        return f"{self.prefix}.status"

    @property
    def observations(self) -> str:
        """Plain JSON from other people's producers."""
        return f"{self.prefix}.observations"

    def partition_name(self, partition: int) -> str:
        return f"{self.log_id}/{partition}"


def ensure_topics(broker: str, *, check_log: bool = False) -> Topics:
    """Make the topics where they are missing. Those that exist keep their settings."""
    if not all(address.strip().rpartition(":")[2].isdecimal() for address in broker.split(",")):
        raise InputError(f"the broker must be HOST:PORT, not {broker!r}")
    topics = Topics(broker, os.environ.get("HERDSTREAM_TOPIC_PREFIX") or "herdstream")
    if not re.fullmatch(r"[\w.-]{1,200}", topics.prefix, re.ASCII):
        raise InputError("HERDSTREAM_TOPIC_PREFIX: use up to 200 letters, digits, dots, hyphens and _")
    with _admin(broker) as admin:
        wanted = _wanted(topics, REPLICAS)
        missing = sorted(wanted.keys() - set(admin.list_topics()))
        try:
            for name in missing:
                _create(admin, topics, name)
        except AuthorizationError:
            listed = ", ".join(f"{name} (partitions: {wanted[name]['num_partitions']})" for name in missing)
            raise Unavailable(
                f"the Kafka broker at {broker} lets this user neither see nor create {listed}: "
                "have them made, with the rights to read and write them"
            ) from None
        admin.wait_for_topics(list(wanted))
        (described,) = admin.describe_topics([topics.log])
        if check_log:
            _check_log(admin, topics.log, len(described["partitions"][0]["replica_nodes"]))
    return topics._replace(partitions=len(described["partitions"]), log_id=str(described["topic_id"]))


@contextlib.contextmanager
def _admin(broker: str) -> Iterator[KafkaAdminClient]:
    try:
        admin = KafkaAdminClient(**client_settings(broker), bootstrap_timeout_ms=TIMEOUT_S * 1000)
        with contextlib.closing(admin):
            yield admin
    except KafkaError as error:
        raise Unavailable(f"cannot set up topics on the Kafka broker at {broker}: {error}") from None


def _wanted(topics: Topics, replicas: int) -> dict[str, dict[str, Any]]:
    """Left to itself, Kafka keeps one copy however many brokers it has, and answers before that is on the disk."""
    # Both state the minimum, since Kafka 3.3 keeps the settings of a topic that it has refused.
    synced = {"min.insync.replicas": "1", "flush.messages": "1"}
    durable = {"min.insync.replicas": "2"} if replicas == REPLICAS else synced
    whole_frames = {"cleanup.policy": "delete", "max.message.bytes": str(2**20)}
    brief = {"cleanup.policy": "delete", "retention.ms": "600000", "segment.ms": "600000"}
    return {
        name: {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
        for name, partitions, configs in (
            (topics.log, PARTITIONS, durable | whole_frames),
            (topics.observations, PARTITIONS, durable),
            (topics.status, 1, brief),
        )
    }


def _create(admin: KafkaAdminClient, topics: Topics, name: str) -> None:
    """With as many replicas as the cluster can give, or else with the settings on which its policy insists."""
    with contextlib.suppress(TopicAlreadyExistsError):
        with contextlib.suppress(PolicyViolationError, InvalidConfigurationError):
            for replicas in range(REPLICAS, 0, -1):
                with contextlib.suppress(InvalidReplicationFactorError):
                    admin.create_topics({name: _wanted(topics, replicas)[name]})
                    return
        admin.create_topics({name: {"num_partitions": _wanted(topics, REPLICAS)[name]["num_partitions"]}})


def _check_log(admin: KafkaAdminClient, name: str, replicas: int) -> None:
    """A user with no right to read the settings is told none, and then nothing is checked."""
    described = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
    settings = {key: each["value"] for key, each in described["topic"][name].items()}
    if "compact" in settings.get("cleanup.policy", ""):
        raise Unavailable(f"{name} would keep only each herd's last frame: set its cleanup.policy to delete")
    if int(settings.get("max.message.bytes", MESSAGE_BYTES)) < MESSAGE_BYTES:
        raise Unavailable(f"{name} would refuse large frames: raise its max.message.bytes to {2**20}")
    copies = min(replicas, int(settings.get("min.insync.replicas", replicas)))
    if copies < 2 and settings.get("flush.messages", "1") != "1":
        log.warning(
            "One broker's power cut could lose what %s has acknowledged: give it %d replicas and "
            "min.insync.replicas=2, or else flush.messages=1.",
            name,
            REPLICAS,
        )
