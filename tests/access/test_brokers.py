"""TLS and logins against real brokers, and secrets that stay unseen."""

import json
import logging
import os
import subprocess
import uuid
from types import SimpleNamespace

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

import herdstream
from herdstream.records.site.devices import Mqtt
from herdstream.streams.log.kafka_security import check_broker, client_settings, faust_settings
from herdstream.streams.log.kafka_topics import ensure_topics
from support.certificates import certificate
from support.kafka_broker import BrokerMissing, free_port, kafka_broker
from support.mosquitto import mosquitto
from support.service import TOKEN, eventually, run, running
from support.tables import as_rows, wandering

PASSWORD = "kafka-s3cret"
LOGIN = "org.apache.kafka.common.security.{} required"
SETTINGS = """
listeners=PLAINTEXT://127.0.0.1:{{port}},CONTROLLER://127.0.0.1:{{controller_port}},{listeners}
advertised.listeners=PLAINTEXT://127.0.0.1:{{port}},{listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location={{folder}}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={{folder}}/client.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={plain} user_farm="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram};
"""


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """A broker with a listener for logins over TLS, and one for client certificates."""
    folder = tmp_path_factory.mktemp("kafka")
    ours, client = certificate(folder, "broker"), certificate(folder, "client")
    (folder / "keystore.pem").write_text(ours[1].read_text() + ours[0].read_text())
    login, mutual = (f"127.0.0.1:{free_port()}" for _ in range(2))
    settings = SETTINGS.format(
        listeners=f"SASL_SSL://{login},SSL://{mutual}",
        plain=LOGIN.format("plain.PlainLoginModule"),
        scram=LOGIN.format("scram.ScramLoginModule"),
        password=PASSWORD,
    )
    try:
        with kafka_broker(
            folder, settings, ["--add-scram", f"SCRAM-SHA-512=[name=farm,password={PASSWORD}]"]
        ) as plain:
            yield SimpleNamespace(plain=plain, login=login, mutual=mutual, authority=ours[0], client=client)
    except BrokerMissing as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


@pytest.fixture
def configure(monkeypatch):
    def set_variables(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"HERDSTREAM_KAFKA_{name}", str(value))

    monkeypatch.setenv("HERDSTREAM_TOPIC_PREFIX", f"test-{uuid.uuid4().hex[:8]}")
    return set_variables


def arguments_of(pid):
    """Of a process and its children."""
    listing = subprocess.run(
        ["ps", "-ww", "-o", "args=", "-p", str(pid), "--ppid", str(pid)], capture_output=True
    )
    return listing.stdout.decode()


def test_the_service_its_worker_and_send_log_in_over_tls_and_show_no_secret(
    kafka, configure, tmp_path, monkeypatch
):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    configure(
        CA_FILE=kafka.authority,
        USERNAME="farm",
        PASSWORD_FILE=tmp_path / "password",
        SASL_MECHANISM="scram-sha-512",
    )
    fixes = wandering(2, np.arange(10))
    with running(tmp_path / "data", kafka.login) as service:
        monkeypatch.setenv("HERDSTREAM_TOPIC_PREFIX", service.prefix)
        herdstream.send(fixes.assign(herd_id="sent"), f"kafka://{kafka.login}")
        producer = KafkaProducer(**client_settings(kafka.login))
        producer.send(f"{service.prefix}.observations", json.dumps(as_rows(fixes)).encode()).get(30)
        producer.close()
        stored = herdstream.create_token("gateway", service.data, role="ingest")
        slip = f"{TOKEN} {PASSWORD} {stored} https://me:url-s3cret@127.0.0.1/"
        replies = [service.client.post("/v1/observations", content=slip), service.post([{"time": slip}])]
        eventually(lambda: service.flush() or len(service.export("fixes")) == 40)
        replies += map(service.client.get, ("/metrics", "/v1/status", "/v1/export/dead_letters"))
        assert replies[-1].text.count("https://***@127.0.0.1/") >= 2
        arguments = arguments_of(service.process.pid)
        assert "worker" in arguments
    shown = "".join([arguments, service.log.read_text(), *(reply.text for reply in replies)])
    assert [secret for secret in ("s3cret", TOKEN, stored[:16]) if secret in shown] == []


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_only_the_right_password_is_taken(kafka, configure, mechanism):
    configure(CA_FILE=kafka.authority, USERNAME="farm", PASSWORD=PASSWORD, SASL_MECHANISM=mechanism)
    check_broker(kafka.login)
    assert ensure_topics(kafka.login).partitions == 12
    configure(PASSWORD="wrong-s3cret")
    with pytest.raises(herdstream.HerdstreamError, match="refused the login") as raised:
        herdstream.send("a.csv", f"kafka://{kafka.login}")
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("fault", ["authority", "host name"])
def test_the_brokers_certificate_is_verified(kafka, configure, tmp_path, caplog, fault):
    authority = certificate(tmp_path, "broker")[0] if fault == "authority" else kafka.authority
    address = kafka.login.replace("127.0.0.1", "localhost") if fault == "host name" else kafka.login
    configure(CA_FILE=authority, USERNAME="farm", PASSWORD=PASSWORD)
    with pytest.raises(herdstream.HerdstreamError, match=r"certificate .* is not trusted"):
        herdstream.worker(address, tmp_path / "data")
    caplog.set_level(logging.ERROR, "kafka")
    with pytest.raises(KafkaError):
        KafkaAdminClient(**client_settings(address), bootstrap_timeout_ms=1500)
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
    assert faust_settings(address)["broker_credentials"].ssl_context.check_hostname


def test_a_client_certificate_is_shown_to_a_broker_that_asks(kafka, configure):
    configure(CA_FILE=kafka.authority)
    with pytest.raises(KafkaError):
        KafkaAdminClient(**client_settings(kafka.mutual), bootstrap_timeout_ms=1000)
    configure(CERT_FILE=kafka.client[0], KEY_FILE=kafka.client[1])
    check_broker(kafka.mutual)
    assert ensure_topics(kafka.mutual).partitions == 12


def test_a_broker_without_tls_is_sent_no_password(kafka, configure):
    configure(USERNAME="farm", PASSWORD=PASSWORD)
    with pytest.raises(herdstream.HerdstreamError, match="refused TLS"):
        check_broker(kafka.plain)


def test_a_password_goes_unencrypted_only_on_request(configure):
    configure(USERNAME="farm", PASSWORD=PASSWORD)
    for protocol in ("SASL_SSL", "SASL_PLAINTEXT"):
        assert client_settings("127.0.0.1:1")["security_protocol"] == protocol
        assert faust_settings("127.0.0.1:1")["broker_credentials"].protocol.value == protocol
        configure(TLS="false")
    login = {"host": "broker.invalid", "username": "farm", "password_env": "PASSWORD"}
    with pytest.raises(herdstream.InputError, match="unencrypted"):
        Mqtt(**login)
    assert Mqtt(**login, tls=False).chosen_port == 1883


@pytest.mark.parametrize(
    "command",
    [
        "serve --port 0 --broker me:s3cret@127.0.0.1",
        "worker --broker 127.0.0.1:1 --data s3://me:s3cret@127.0.0.1/herds",
        "send a.csv --to http://me:s3cret@127.0.0.1:1",
        "send a.csv --to kafka://me:s3cret@127.0.0.1:1",
    ],
)
def test_an_address_with_a_password_is_refused_without_repeating_it(command, tmp_path):
    stderr = run(*command.split(), cwd=tmp_path).stderr
    assert "must not hold a user or password" in stderr and "s3cret" not in stderr


def test_mqtt_shows_a_client_certificate_and_its_failure_is_in_the_status(tmp_path):
    (authority, key), client = certificate(tmp_path, "broker"), certificate(tmp_path, "client")
    settings = [f"certfile {authority}", f"keyfile {key}", f"cafile {client[0]}", "require_certificate true"]

    def failure():
        return service.client.get("/v1/status").json()["failures"].get("MQTT input", "")

    def use(host, more=""):
        site.write_text(
            f'[mqtt]\nhost = "{host}"\nport = {broker.port}\ntls = true\nca_file = "broker.pem"\n{more}'
        )

    site = tmp_path / "site.toml"
    with mosquitto(tmp_path, [*settings, "allow_anonymous true"]) as broker:
        use("localhost")
        with running(tmp_path / "data", options=["--site", site]) as service:
            eventually(lambda: "Hostname mismatch" in failure())
            use("127.0.0.1", 'cert_file = "client.pem"\nkey_file = "client.key"')
            eventually(lambda: not failure())
