"""A cluster that someone else runs: it has rules and rights of its own, and topics can change under the service."""

import asyncio
import json
import subprocess
import sys
import uuid
from concurrent.futures import Future
from contextlib import closing, suppress
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from kafka.errors import InvalidReplicationFactorError, PolicyViolationError

from herdstream.records.errors import InputError
from herdstream.records.messages import Tick, encode
from herdstream.records.storage.store import Store
from herdstream.streams.log import worker
from herdstream.streams.log.interface import Unavailable
from herdstream.streams.log.kafka_log import KafkaLog, KafkaSender, Report
from herdstream.streams.log.kafka_topics import Topics, ensure_topics
from support.kafka_broker import free_port, kafka_broker
from support.processes import require_kafka
from support.service import Service, eventually
from support.tables import as_rows, wandering

# Whoever comes by the plain listener is the admin. The user `farm` has only the rights that a test grants.
SETTINGS = """
listeners=PLAINTEXT://127.0.0.1:{{port}},CONTROLLER://127.0.0.1:{{controller_port}},SASL_PLAINTEXT://{login}
advertised.listeners=PLAINTEXT://127.0.0.1:{{port}},SASL_PLAINTEXT://{login}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\\
org.apache.kafka.common.security.plain.PlainLoginModule required user_farm="password";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
group.min.session.timeout.ms=10000
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require_kafka()
    login = f"127.0.0.1:{free_port()}"
    with (
        kafka_broker(tmp_path_factory.mktemp("kafka"), SETTINGS.format(login=login)) as plain,
        closing(KafkaAdminClient(bootstrap_servers=plain)) as admin,
    ):
        yield SimpleNamespace(plain=plain, login=login, admin=admin)


@pytest.fixture
def prefix(monkeypatch):
    prefix = f"test-{uuid.uuid4().hex[:8]}"
    monkeypatch.setenv("HERDSTREAM_TOPIC_PREFIX", prefix)
    return prefix


def log_in(monkeypatch):
    for name, value in {"USERNAME": "farm", "PASSWORD": "password", "TLS": "false"}.items():
        monkeypatch.setenv(f"HERDSTREAM_KAFKA_{name}", value)


def grant(cluster, prefix, *rights):
    cluster.admin.create_acls(
        [
            ACL(
                "User:farm",
                "*",
                ACLOperation[operation],
                ACLPermissionType.ALLOW,
                ResourcePattern(ResourceType[kind], prefix, ACLResourcePatternType.PREFIXED),
            )
            for kind, operation in map(str.split, rights)
        ]
    )


def sends(sender):
    with suppress(Unavailable):
        return sender.broadcast(b"tick")


def test_the_service_runs_with_the_documented_rights_and_long_sessions_and_outlives_its_log(
    cluster, prefix, tmp_path, monkeypatch
):
    with closing(KafkaSender(cluster.plain)) as sender:
        # The old log must stay the longer one, as it would in earnest.
        sender.append([("herd", encode(Tick(clock_us=0)))] * 200)
    grant(cluster, prefix, "TOPIC READ", "TOPIC WRITE", "GROUP READ")
    rows = as_rows(wandering(1, np.arange(20)))
    with closing(KafkaProducer(bootstrap_servers=cluster.plain)) as producer:
        producer.send(f"{prefix}.observations", json.dumps(rows[:10]).encode()).get(30)
    with monkeypatch.context() as as_farm:
        log_in(as_farm)
        service = Service(tmp_path / "data", cluster.login, prefix=prefix)
    try:
        service.start()
        eventually(lambda: service.flush() or len(service.export("fixes")) == 10, 40)
        cluster.admin.delete_topics([f"{prefix}.log"])
        eventually(lambda: f"{prefix}.log" not in cluster.admin.list_topics())
        ensure_topics(cluster.plain)
        eventually(lambda: service.post(rows[10:]).is_success)
        eventually(lambda: "start the worker again" in service.log.read_text(), 60)
        eventually(lambda: service.client.post("/v1/flush").json().get("stored"))
        assert len(service.export("fixes")) == 20
    finally:
        service.stop()
        print(said := service.log.read_text())
    assert "will wait 45 s" in said
    assert "Traceback" not in said


def test_a_worker_whose_broker_goes_as_it_starts_says_so_without_a_traceback(tmp_path):
    script = """
from herdstream.cli.main import main
from herdstream.streams.log import kafka_topics, worker
worker.ensure_topics, worker.warm_up = lambda broker: kafka_topics.Topics(broker, "farm"), lambda: None
main()
"""
    command = [sys.executable, "-c", script, "worker", "--broker", f"127.0.0.1:{free_port()}"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ended.returncode and "cannot reach the Kafka broker" in ended.stderr
    assert "Traceback" not in ended.stderr, ended.stderr


def test_a_rebalance_waits_for_the_last_commits_of_a_worker_that_is_stopping(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "ensure_topics", lambda broker: Topics(broker, "farm"))

    async def stop_and_rebalance():
        stopping, written = worker.Worker(Store(tmp_path), "127.0.0.1:1", 6), Future()
        stopping._partitions = {0: SimpleNamespace(commit=lambda: written)}
        stop, rebalance = map(asyncio.create_task, (stopping._hand_over(), stopping._on_revoked()))
        done, _ = await asyncio.wait([stop, rebalance], timeout=0.05)
        written.set_result(None)
        await asyncio.gather(stop, rebalance)
        return done

    assert not asyncio.run(stop_and_rebalance())


def test_the_status_names_a_worker_that_has_the_wrong_data_directory(cluster, prefix):
    report = msgspec.json.encode(Report("another", []))
    with (
        closing(KafkaLog(cluster.plain, "ours")) as log,
        closing(KafkaProducer(bootstrap_servers=cluster.plain)) as producer,
    ):
        assert log.problem() == "12 of 12 partitions have no worker"
        eventually(lambda: producer.send(log.topics.status, report).get(30) and "--data" in log.problem())


def test_a_user_who_may_not_create_topics_is_told_which_to_ask_for(cluster, prefix, monkeypatch):
    log_in(monkeypatch)
    with pytest.raises(Unavailable, match=rf"{prefix}.log \(partitions: 12\), .*status \(partitions: 1\)"):
        ensure_topics(cluster.login)


def test_sending_goes_on_once_a_missing_right_is_granted(cluster, prefix, monkeypatch):
    ensure_topics(cluster.plain)
    grant(cluster, prefix, "TOPIC READ")
    grant(cluster, f"{prefix}.status", "TOPIC WRITE")
    log_in(monkeypatch)
    with closing(KafkaSender(cluster.login)) as sender:
        with pytest.raises(Unavailable, match="TopicAuthorizationFailed"):
            sender.append([("herd", b"frame")])
        grant(cluster, prefix, "TOPIC WRITE")
        eventually(lambda: sends(sender), 30)
        sender.append([("herd", b"frame")])


@pytest.mark.parametrize(
    ("setting", "value"), [("cleanup.policy", "compact,delete"), ("max.message.bytes", "500000")]
)
def test_a_log_that_would_lose_or_refuse_frames_is_refused(cluster, prefix, setting, value):
    cluster.admin.create_topics({f"{prefix}.log": {"configs": {setting: value}}}, wait_for_metadata=True)
    with pytest.raises(Unavailable, match=setting):
        KafkaSender(cluster.plain)


def test_a_policy_against_our_settings_leaves_the_clusters_own_and_a_warning(
    cluster, prefix, monkeypatch, caplog
):
    create = KafkaAdminClient.create_topics

    def policed(admin, topics):
        if any("configs" in each for each in topics.values()):
            raise PolicyViolationError
        create(admin, topics)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", policed)
    assert ensure_topics(cluster.plain, check_log=True).partitions == 12
    assert "power cut" in caplog.text


def test_the_log_that_we_make_takes_the_largest_frame_and_needs_no_warning(cluster, prefix, caplog):
    with closing(KafkaSender(f"{cluster.plain}, {cluster.plain}")) as sender:
        sender.append([("\N{COW}" * 200, bytes(1_000_000))])
    assert "power cut" not in caplog.text


@pytest.mark.parametrize(("brokers", "replicas"), [(1, 1), (2, 2), (3, 3), (9, 3)])
def test_what_is_acknowledged_outlives_any_one_broker(cluster, prefix, monkeypatch, brokers, replicas):
    create, asked = KafkaAdminClient.create_topics, {}

    def as_if_larger(admin, topics):
        if any(each["replication_factor"] > brokers for each in topics.values()):
            raise InvalidReplicationFactorError
        asked.update(topics)
        create(admin, list(topics))

    monkeypatch.setattr(KafkaAdminClient, "create_topics", as_if_larger)
    wanted = asked[ensure_topics(cluster.plain).log]
    in_sync = int(wanted["configs"].get("min.insync.replicas", 1))
    assert wanted["replication_factor"] == replicas
    assert in_sync > 1 or wanted["configs"]["flush.messages"] == "1"
    assert in_sync < replicas or brokers == 1


def test_a_prefix_that_kafka_would_refuse_is_named(monkeypatch):
    monkeypatch.setenv("HERDSTREAM_TOPIC_PREFIX", "my farm")
    with pytest.raises(InputError, match="HERDSTREAM_TOPIC_PREFIX"):
        ensure_topics("127.0.0.1:1")
