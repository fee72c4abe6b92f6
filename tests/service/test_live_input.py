"""Bursts and uplinks through a running service, by HTTP, MQTT and Kafka."""

import gzip
import json
import time

import httpx
import numpy as np
import pytest
from kafka import KafkaProducer

from herdstream.records.reading.json_text import MAX_BODY_BYTES, MAX_ROWS
from support.mosquitto import mosquitto
from support.service import eventually, running
from support.uplinks import chirpstack, things_stack

NOW_S = int(time.time()) - 600
POISON = [b'{"lat": "north"}', b"\xff\xfe", b""]


@pytest.fixture(scope="module")
def mqtt(tmp_path_factory):
    with mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    (folder / "site.toml").write_text('deployments = [{ device = "00ab12cd34ef5601", animal = "daisy" }]\n')
    with running(folder / "data", options=["--site", folder / "site.toml"]) as started:
        yield started


def position(second, lat=-24.5):
    return {"latitude": lat, "longitude": 30.25, "timestamp": NOW_S + second}


def rows_of(service, table, animal):
    service.flush()
    frame = service.export(table)
    return frame[frame["animal_id"] == animal]


def dead_letters(service):
    service.flush()
    return service.export("dead_letters")


@pytest.mark.parametrize("path", ["/v1/chirpstack?event=join", "/v1/tts"])
def test_webhooks_need_the_token(service, path):
    assert httpx.post(service.url + path, json={}).status_code == 401


def test_uplinks_of_both_networks_reach_the_animal_that_wears_the_collar(service):
    for path, event in (
        ("/v1/chirpstack?event=up", chirpstack(position(0) | {"battery": 3.6})),
        ("/v1/tts", things_stack(position(60))),
        ("/v1/observations", things_stack(position(120, lat=1653.7216))),
    ):
        assert service.client.post(path, json=event).json()["rejected"] == 0
    fixes = rows_of(service, "fixes", "daisy")
    assert fixes["lat"].tolist() == [-24.5, -24.5, 1653.7216]
    assert fixes["flag"].astype(object).fillna("").tolist() == ["", "", "out_of_range"]
    assert rows_of(service, "readings", "daisy")["battery_v"].iloc[0] == 3.6


def test_a_webhook_fails_only_for_what_is_no_event(service):
    before = len(dead_letters(service))
    assert service.client.post("/v1/chirpstack?event=status", content=b"unread").status_code == 200
    assert service.client.post("/v1/tts", json={"end_device_ids": {}, "join_accept": {}}).status_code == 200
    undecoded = service.client.post("/v1/tts", json=things_stack())
    assert (undecoded.status_code, undecoded.json()["rejected"]) == (200, 1)
    assert service.client.post("/v1/tts", json={"lat": 1}).status_code == 400
    letters = dead_letters(service)[before:]
    assert len(letters) == 2
    assert "a codec is needed" in letters["reason"].iloc[0]
    assert json.loads(letters["message"].iloc[0]) == things_stack()


def test_gzipped_bursts_give_activity(service):
    noise_g = np.random.default_rng(0).normal(0, 0.1, (3, 32 * 60)) + np.array([[0], [0], [1]])
    axes = dict(zip(("acc_x", "acc_y", "acc_z"), noise_g.tolist(), strict=True))
    burst = {"animal_id": "shaken", "time": NOW_S // 60 * 60, "rate_hz": 32, "acc_unit": "g"} | axes
    body = gzip.compress(json.dumps(burst).encode())
    reply = service.client.post("/v1/observations", content=body, headers={"Content-Encoding": "gzip"})
    assert reply.json()["accepted"] == 32 * 60
    eventually(lambda: len(rows_of(service, "activity", "shaken")) == 20, timeout_s=60)


@pytest.mark.parametrize(
    ("make_body", "encoding", "status", "cause"),
    [
        (lambda: bytes(MAX_BODY_BYTES + 1), "", 413, "is over 67,108,864 bytes"),
        (lambda: gzip.compress(bytes(2**20)) * 4096, "gzip", 413, "unpacks to over 67,108,864 bytes"),
        (lambda: gzip.compress(b"[]")[:-3], "gzip", 400, "not whole gzip"),
        (lambda: b"[]", "gzip", 400, "not whole gzip"),
        (lambda: b"[]", "br", 415, "must be gzip"),
        (lambda: b"[" + b"0," * MAX_ROWS + b"0]", "", 413, "more than 500,000 rows"),
        (lambda: b"[" * 100_000, "", 400, "nested more than 32 levels"),
    ],
)
def test_a_request_over_a_limit_is_refused_with_the_cause(service, make_body, encoding, status, cause):
    reply = service.client.post(
        "/v1/observations", content=make_body(), headers={"Content-Encoding": encoding}
    )
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_mqtt_starts_when_the_site_file_names_a_broker_and_passes_over_poison(service, mqtt):
    before, eui = len(dead_letters(service)), "00000000000000AA"
    with (service.data.parent / "site.toml").open("a") as site:
        site.write(f"mqtt.port = {mqtt.port}\n")
    eventually(lambda: "from the MQTT broker" in service.log.read_text())
    mqtt.publish(f"application/1/device/{eui}/event/up", json.dumps(chirpstack(position(0), eui=eui)))
    mqtt.publish("herdstream/observations", *POISON, json.dumps(position(60) | {"device_id": eui}))
    mqtt.publish("v3/farm@ttn/devices/cow-7/up", json.dumps(things_stack(position(120), eui=eui)))
    eventually(lambda: len(rows_of(service, "fixes", eui)) == 3 and len(dead_letters(service)) == before + 3)
    assert sorted(dead_letters(service)["message"][before:]) == sorted(POISON)


def test_other_producers_send_rows_lists_bursts_and_uplinks_to_a_topic(broker, tmp_path):
    eui = "00000000000000BB"
    rows = [position(second) | {"device_id": eui} for second in (0, 60, 120)]
    burst = {
        "device_id": eui,
        "time": NOW_S // 60 * 60,
        "rate_hz": 10,
        "acc_x": [1, 2, 0] * 20,
        "acc_z": [9, 8] * 30,
    }
    good = [
        json.dumps(each).encode() for each in (rows[0], rows[1:], burst, chirpstack(position(180), eui=eui))
    ]
    with running(tmp_path / "data", broker) as service:
        producer = KafkaProducer(bootstrap_servers=broker)
        for body in (good[0], *POISON, None, *good[1:]):
            producer.send(f"{service.prefix}.observations", body, key=b"collar").get(30)
        producer.close()
        eventually(lambda: len(rows_of(service, "fixes", eui)) == 4 and len(dead_letters(service)) == 4)
        eventually(lambda: len(rows_of(service, "activity", eui)), timeout_s=60)
