"""The compose file's own commands and settings, running together. Grafana is left out."""

import json
import re
from contextlib import closing
from pathlib import Path

import httpx
import pandas as pd
import pytest
import yaml
from deploy.plain_processes import PlainProcesses
from deploy.project import fresh_copy, missing, prepare, program, resolve, succeed
from paho.mqtt import MQTTException, publish

import herdstream
from support import ROOT
from support.kafka_broker import BrokerMissing
from support.service import eventually
from support.uplinks import EUI, chirpstack

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/herdstream.json").read_text())
QUERIES = [target | panel for panel in DASHBOARD["panels"] for target in panel["targets"]]
[RULE_GROUP] = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
UPLINK_TOPIC = f"application/farm/device/{EUI}/event/up"
# Enough that some fall to each worker.
HERDS = [f"herd-{number}" for number in range(24)]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = fresh_copy(tmp_path_factory.mktemp("clone"))
    prepare(folder)
    return folder / "deploy/local"


@pytest.fixture(scope="module")
def stack(local, tmp_path_factory):
    program("wget")
    with closing(PlainProcesses(resolve(local.parents[1]), tmp_path_factory.mktemp("stack"))) as stack:
        try:
            for name in ("mosquitto", "prometheus", "kafka", "service", "worker", "refit"):
                stack.start(name)
        except BrokerMissing as reason:
            missing(str(reason))
        eventually(lambda: [len(each) for each in partitions_by_worker(stack)] == [6, 6])
        yield stack


def partitions_by_worker(stack):
    told = [re.findall(r"Working on partitions (.*)\.", log) for log in stack.logs("worker")]
    return [re.findall(r"\d+", "".join(lines[-1:])) for lines in told]


def request(stack, method, route, token, **options):
    headers = {"Authorization": f"Bearer {token.read_text()}"}
    return httpx.request(
        method, f"http://127.0.0.1:{stack.ports['8000']}{route}", headers=headers, timeout=60, **options
    )


def send_by_mqtt(stack, message, topic=UPLINK_TOPIC, retain=False, **changes):
    auth = {
        "username": "sender",
        "password": stack.environment("mosquitto")["MQTT_SENDER_PASSWORD"],
    } | changes
    port = int(stack.ports["1883"])
    publish.single(topic, message, 1, retain, "127.0.0.1", port, auth=auth if auth["username"] else None)


def fixes(stack):
    return herdstream.export("fixes", stack.environment("service")["HERDSTREAM_DATA"])


def post_a_fix_of_each_herd(stack, local, lat):
    now = pd.Timestamp.now("UTC").isoformat()
    rows = [
        {"herd_id": herd, "animal_id": f"{herd}-cow", "time": now, "lon": 36, "lat": lat} for herd in HERDS
    ]
    assert (
        request(stack, "POST", "/v1/observations", local / "admin_token", json=rows).json()["accepted"] == 24
    )


def ask_prometheus(stack, route, **parameters):
    answer = httpx.get(f"http://127.0.0.1:{stack.ports['9090']}/api/v1/{route}", params=parameters).json()
    assert answer["status"] == "success", answer
    return answer["data"]


def query(stack, expression):
    return ask_prometheus(stack, "query", query=expression.replace("$__rate_interval", "5m"))["result"]


def test_the_health_checks_pass_and_the_scheduler_waits(stack):
    for name in ("kafka", "mosquitto", "service", "prometheus"):
        stack.wait_until_healthy(name)
    eventually(lambda: "No refit is scheduled" in stack.logs("refit")[0])


def test_an_uplink_and_rows_come_out_through_both_workers(stack, local):
    uplink = chirpstack({"latitude": -1.25, "longitude": 36.5}, time=pd.Timestamp.now("UTC").isoformat())
    # Retained, in case the service has yet to subscribe for the first time.
    send_by_mqtt(stack, json.dumps(uplink), retain=True)
    post_a_fix_of_each_herd(stack, local, lat=-1)
    eventually(lambda: len(fixes(stack)) == 1 + len(HERDS))
    assert fixes(stack).set_index("animal_id").loc[EUI, ["lon", "lat"]].tolist() == [36.5, -1.25]

    def partitions_with_herds():
        statuses = request(stack, "GET", "/v1/status", local / "admin_token").json()["partitions"]
        return {each["partition"].rpartition("/")[2] for each in statuses if each["herds"]}

    eventually(lambda: all(partitions_with_herds() & set(each) for each in partitions_by_worker(stack)))


@pytest.mark.parametrize("changes", [{"username": None}, {"password": "wrong"}])
def test_mosquitto_wants_its_password(stack, changes):
    with pytest.raises(MQTTException, match="authori"):
        send_by_mqtt(stack, "{}", **changes)


def test_senders_cannot_listen(stack):
    send_by_mqtt(stack, "a position", "elsewhere", retain=True)
    listen = ["mosquitto_sub", "-h", "127.0.0.1", "-p", "1883", "-t", "elsewhere", "-C", "1"]
    password = stack.environment("mosquitto")["MQTT_SERVICE_PASSWORD"]
    as_service = stack.execute("mosquitto", *listen, "-W", "60", "-u", "herdstream", "-P", password)
    as_sender = stack.execute("mosquitto", *listen, "-W", "1")
    assert (as_service.stdout, as_sender.stdout, as_sender.stderr) == ("a position\n", "", "Timed out\n")


def test_prometheus_scrapes_with_a_token_that_opens_nothing_else(stack, local):
    eventually(lambda: query(stack, "herdstream_healthy == 1 and up == 1"))
    assert request(stack, "GET", "/v1/status", local / "metrics_token").status_code in (401, 403)


def test_every_panel_gets_data_with_the_labels_of_its_legend(stack):
    eventually(lambda: query(stack, "rate(herdstream_latency_seconds_count[5m])"))
    for each in QUERIES:
        found = query(stack, each["expr"])
        if "ALERTS" in each["expr"]:
            assert found == []
        else:
            labels = set(re.findall(r"{{(\w+)}}", each["legendFormat"]))
            assert found and all(labels <= series["metric"].keys() for series in found), each["title"]


def test_every_rule_runs_on_series_that_exist(stack):
    eventually(lambda: query(stack, "herdstream_observations_total"))
    [loaded] = ask_prometheus(stack, "rules")["groups"]
    assert [rule["name"] for rule in loaded["rules"]] == [rule["alert"] for rule in RULE_GROUP["rules"]]
    for rule in RULE_GROUP["rules"]:
        query(stack, rule["expr"])
        selectors = re.findall(r"\b(?:herdstream_\w+|up)\b(?:{.*?})?", rule["expr"])
        assert selectors and all(query(stack, selector) for selector in selectors), rule["alert"]


def test_promtool_accepts_the_settings(stack):
    folder = Path(stack.execute("prometheus", "echo", "/etc/prometheus").stdout.strip())
    succeed("promtool", "check", "config", folder / "prometheus.yml")


def test_stopping_stores_what_was_read_and_no_log_shows_a_secret(stack, local):
    """This comes last, as it stops the stack."""

    def counted():
        text = request(stack, "GET", "/metrics", local / "metrics_token").text
        return float(re.search(r'herdstream_observations_total{kind="fixes"} (\S+)', text)[1])

    before = len(fixes(stack))
    post_a_fix_of_each_herd(stack, local, lat=-1.00001)
    eventually(lambda: counted() == before + len(HERDS))
    assert [stack.stop(name) for name in ("refit", "worker", "service")] == [[0], [0, 0], [0]]
    assert len(fixes(stack)) == before + len(HERDS)
    for name in ("mosquitto", "prometheus", "kafka"):
        stack.stop(name)
    assert not any(stack.is_healthy(name) for name in ("service", "mosquitto", "prometheus", "kafka"))

    secrets = re.findall(
        r"[0-9a-f]{48}", " ".join(file.read_text() for file in local.iterdir() if file.is_file())
    )
    assert secrets and not any(secret in log for secret in secrets for log in stack.logs())
