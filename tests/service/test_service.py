"""The running service, embedded and through Kafka."""

import re
import time

import httpx
import numpy as np
import pandas as pd
import pytest
from kafka import KafkaProducer
from prometheus_client.parser import text_string_to_metric_families

import herdstream
from herdstream.records import messages
from support.service import eventually, run, running
from support.tables import (
    START,
    as_rows,
    assert_same,
    assert_same_results,
    observations_of,
    shaking,
    wandering,
)


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def service(request, tmp_path_factory):
    broker = request.getfixturevalue("broker") if request.param == "kafka" else None
    with running(tmp_path_factory.mktemp("service") / "data", broker) as started:
        yield started


def recent(frame, herd_id, minutes_ago):
    start = pd.Timestamp.now("UTC").floor("min") - pd.Timedelta(minutes=minutes_ago)
    return frame.assign(herd_id=herd_id, time=frame["time"] - START + start)


def exported(service, table, herd_id):
    service.flush()
    frame = service.export(table)
    return frame[frame["herd_id"] == herd_id]


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


@pytest.mark.parametrize(
    "route",
    [
        "POST /v1/observations",
        "POST /v1/frames",
        "POST /v1/flush",
        "GET /metrics",
        "GET /v1/status",
        "GET /signin",
    ],
)
@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_all_but_health_needs_the_token(service, route, headers):
    method, path = route.split()
    assert httpx.request(method, service.url + path, headers=headers).status_code == 401


def test_fixes_posted_10_to_20_minutes_late_one_collar_at_a_time_give_full_herd_measures(service, tmp_path):
    fixes = recent(wandering(4, np.arange(600)), "late", 20)
    for _, track in fixes.groupby("animal_id"):
        assert service.post(as_rows(track)).json()["accepted"] == 600
        time.sleep(0.8)
    herdstream.process(fixes, tmp_path)
    assert_same(exported(service, "herd", "late"), herdstream.export("herd", tmp_path))
    assert_same(exported(service, "fixes", "late"), herdstream.export("fixes", tmp_path))
    assert metric(service, "herdstream_observations_total", kind="fixes") >= 2400
    assert metric(service, "herdstream_latency_seconds_bucket", le="60.0") >= 4


def test_posted_rows_can_be_exported_soon_without_asking(service):
    service.post(as_rows(recent(shaking("a", np.arange(960) / 32), "unasked", 1)))
    eventually(lambda: (service.export("activity")["herd_id"] == "unasked").sum() == 10, timeout_s=90)


def test_bad_input_becomes_dead_letters_and_the_rest_goes_on(service):
    first, second = as_rows(recent(wandering(1, np.arange(2)), "poison", 1))
    service.flush()
    before = len(service.export("dead_letters"))
    reply = service.post([first, first | {"lat": "north"}]).json()
    assert (reply["accepted"], reply["rejected"], reply["errors"][0]["row"]) == (1, 1, 1)
    for body in (b"\xff\xfe", b""):
        assert service.client.post("/v1/observations", content=body).status_code == 400
    assert service.client.post("/v1/frames", content=b"junk").status_code == 400
    assert service.client.post("/v1/frames", content=bytes(1_000_001)).status_code == 413
    assert service.post([second]).status_code == 200
    assert len(exported(service, "fixes", "poison")) == 2
    letters = service.export("dead_letters")[before:]
    assert len(letters) == 4
    assert "north" in letters["reason"].iloc[0]
    assert b"\xff\xfe" in letters["message"].tolist()
    assert metric(service, "herdstream_dead_letters_total") == before + 4
    assert metric(service, "herdstream_dead_letters_total", reason="bad_row") == 1


def test_the_running_stream_takes_up_a_published_classifier(service, tmp_path):
    herdstream.simulate(tmp_path, animals=4, hours=1)
    fitted = run("fit", "activity", tmp_path / "acceleration.parquet", "--publish", "--data", service.data)
    assert "activity-1 is published" in fitted.stdout, fitted.stderr
    herdstream.simulate(tmp_path, animals=2, hours=0.5, seed=1)
    unseen = pd.read_parquet(tmp_path / "acceleration.parquet")
    service.send([unseen, shaking("real", np.arange(320) / 32).assign(herd_id="real")])
    found = exported(service, "activity", unseen["herd_id"].iloc[0])
    assert set(found["model"]) == {"activity-1"}
    both = found.merge(unseen.astype({"animal_id": str, "activity": str}), on=["animal_id", "time"])
    assert (both["activity_x"] == both["activity_y"]).mean() > 0.85
    assert set(exported(service, "activity", "real")["model"]) == {"label-free"}, "never on real animals"


def test_sending_older_data_later_and_pacing_give_the_same_results(service, tmp_path):
    fixes = wandering(3, np.arange(0, 7200, 10)).assign(herd_id="halves")
    started_s = time.monotonic()
    service.send(fixes[1080:], speed=3600)
    assert time.monotonic() - started_s > 0.7
    service.send(fixes[:1080])
    herdstream.process(fixes, tmp_path)
    for table in ("herd", "correlation", "hourly"):
        found = exported(service, table, "halves").dropna(axis="columns", how="all")
        assert_same(found, herdstream.export(table, tmp_path).dropna(axis="columns", how="all"), table)


def test_nothing_acknowledged_is_lost_or_doubled_by_a_kill(any_broker, tmp_path):
    frame = recent(shaking("a", np.arange(96 * 30) / 32), "herd", 5)
    with running(tmp_path / "data", any_broker) as service:
        service.post(as_rows(frame[:1000]))
        service.flush()
        service.post(as_rows(frame[1000:2000]))
        service.process.kill()
        service.process.wait()
        service.start()
        service.post(as_rows(frame[2000:]))
        service.flush()
    herdstream.process(frame, tmp_path / "calm")
    assert_same_results(service.data, tmp_path / "calm", ["activity", "sample_flags"])


def test_workers_share_the_herds_take_over_after_a_kill_and_pass_over_poison(broker, tmp_path, monkeypatch):
    herds = [wandering(2, np.arange(0, 1800, 5), seed).assign(herd_id=f"herd{seed}") for seed in range(8)]
    herdstream.process(herds, tmp_path / "calm")
    producer = KafkaProducer(bootstrap_servers=broker)
    with running(tmp_path / "data", broker, ["--workers", "0"], status=503) as service:

        def play(first, end, until_us):
            for herd in herds:
                name = herd["herd_id"].iloc[0]
                for frame in messages.pack(
                    name, observations_of(herd[first:end]), time.time_ns() // 1000, until_us
                ):
                    producer.send(f"{service.prefix}.log", frame, name.encode()).get(30)

        first = service.start_worker()
        play(0, 240, herds[0]["time"][240].value // 1000)
        for poison in (b'{"lat": "north"}', b"\xff\xfe", b"", None):
            producer.send(f"{service.prefix}.log", poison, b"herd0").get(30)
        service.flush()
        service.start_worker()
        eventually(lambda: service.log.read_text().count("Working on partitions") >= 3)
        play(240, 480, herds[0]["time"][480].value // 1000)
        first.kill()
        monkeypatch.setenv("HERDSTREAM_TOPIC_PREFIX", service.prefix)
        herdstream.send([herd[480:] for herd in herds], f"kafka://{broker}")
        service.flush()
        assert len(service.export("dead_letters")) == 4
    producer.close()
    assert_same_results(service.data, tmp_path / "calm")


def test_the_first_start_prints_a_sign_in_link_and_a_second_service_is_refused(tmp_path):
    with running(tmp_path / "data", token="") as service, httpx.Client(follow_redirects=True) as browser:
        link, token = re.search(r"(http://127.0.0.1\S+token=(\w+))", service.log.read_text()).groups()
        assert browser.get(link).headers["content-type"].startswith("text/html")
        assert browser.get(f"{service.url}/v1/status").json()["problem"] is None
        assert browser.post(f"{service.url}/v1/observations", json=[]).status_code == 401
        assert token.encode() not in (service.data / "web.sqlite").read_bytes()
        assert "another herdstream service" in run("serve", "--data", service.data, "--port", 0).stderr


def test_a_changed_site_file_is_taken_up_without_a_restart(any_broker, tmp_path):
    site = tmp_path / "site.toml"
    site.write_text('[herds.north]\nanimals = ["a0", "a1", "a2"]\n')
    fixes = wandering(5, np.arange(0, 7200, 20))
    with running(tmp_path / "data", any_broker, ["--site", site]) as service:
        service.post(as_rows(fixes[:900]))
        eventually(lambda: metric(service, "herdstream_unknown_collars") == 2)
        site.write_text("[herds.north]\nanimls = []\n")
        eventually(lambda: "herds.north: Object contains unknown field `animls`" in service.log.read_text())
        site.write_text(
            '[herds.north]\nanimals = ["a0", "a1"]\n[herds.south]\nanimals = ["a2", "a3", "a4"]\n'
        )
        eventually(lambda: "Reloaded" in service.log.read_text())
        service.send(fixes[900:])
        service.flush()
    herdstream.process(fixes, tmp_path / "calm", site=site)
    assert_same_results(service.data, tmp_path / "calm")
