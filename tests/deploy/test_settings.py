"""What can be told of the deployment without starting it."""

import json
import re
import stat
import tomllib
from pathlib import Path

import pytest
import yaml
from deploy.project import PATH, call, fresh_copy, prepare, resolve, succeed

from herdstream.records.site.settings import load_site
from support import ROOT


@pytest.fixture
def clone(tmp_path):
    return fresh_copy(tmp_path)


def secrets_in(clone):
    files = [file for file in (clone / "deploy/local").iterdir() if file.is_file()]
    return [secret for file in files for secret in re.findall(r"[0-9a-f]{48}", file.read_text())]


def test_secrets_are_random_private_and_made_once(tmp_path):
    first, second = (fresh_copy(tmp_path / name) for name in "ab")
    said = prepare(first, umask=0o077) + prepare(second, umask=0)
    secrets = secrets_in(first)
    assert len({*secrets, *secrets_in(second)}) == 12 and not any(secret in said for secret in secrets)
    assert {stat.S_IMODE((each / "deploy/local").stat().st_mode) for each in (first, second)} == {0o700}

    (first / "deploy/local/site/site.toml").write_text('timezone = "Africa/Nairobi"')
    assert prepare(first) == ""
    assert sorted(secrets_in(first)) == sorted(secrets)
    assert load_site(first / "deploy/local/site/site.toml").timezone == "Africa/Nairobi"


def test_git_ignores_the_secrets(clone):
    succeed("git", "init", cwd=clone)
    before = succeed("git", "status", "--porcelain", "--untracked-files", cwd=clone)
    prepare(clone)
    assert succeed("git", "status", "--porcelain", "--untracked-files", cwd=clone) == before


def test_any_user_in_a_container_can_read_what_it_mounts(clone):
    succeed("chmod", "-R", "go-rwx", clone)
    prepare(clone, umask=0o077)
    project = resolve(clone)
    volumes = [volume for service in project["services"].values() for volume in service["volumes"]]
    folders = [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]
    paths = [*folders, *(path for folder in folders for path in folder.iterdir())]
    paths += [Path(secret["file"]) for secret in project["secrets"].values()]
    assert [path for path in paths if not path.stat().st_mode & stat.S_IROTH] == []


@pytest.mark.parametrize("name", ["mqtt.env", "grafana.env"])
def test_compose_refuses_to_go_without_passwords(clone, name):
    prepare(clone)
    (clone / "deploy/local" / name).unlink()
    refused = call("docker-compose", "config", cwd=clone, env={"PATH": PATH})
    assert refused.returncode and name in refused.stderr


def test_ports_are_on_loopback_and_kafka_is_out_of_reach(clone):
    prepare(clone)
    project = resolve(clone)
    services = project["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    [network] = services["kafka"]["networks"]
    assert "ports" not in services["kafka"] and project["networks"][network]["internal"]
    beside_kafka = {name for name, each in services.items() if network in each.get("networks", {})}
    assert beside_kafka == {"kafka", "service", "worker"}
    # Either would stop `--scale`.
    assert not {"ports", "container_name"} & services["worker"].keys()


def test_kafka_is_the_version_that_the_tests_run():
    image = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["kafka"]["image"]
    version = image.removeprefix("apache/kafka:")
    assert f"<version>{version}</version>" in (ROOT / "tests/broker/pom.xml").read_text()


def test_the_build_gets_every_package_and_no_secrets():
    first, *rest = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    allowed = {line[1:] for line in rest if line[0] == "!"}
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    assert first == "*" and {name for name in allowed if not (ROOT / name).is_file()} == set(folders.values())


def test_the_alert_rules_fire_when_they_should():
    cases = Path(__file__).with_name("alerts_test.yml")
    succeed("promtool", "test", "rules", cases)
    rules = re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == set(rules)


def test_the_dashboard_uses_the_provisioned_source_and_its_panels_do_not_overlap():
    [source] = yaml.safe_load((ROOT / "deploy/grafana/datasources/prometheus.yml").read_text())["datasources"]
    panels = json.loads((ROOT / "deploy/grafana/dashboards/herdstream.json").read_text())["panels"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}
    boxes = [panel["gridPos"] for panel in panels]
    cells = [(box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])]
    assert len(set(cells)) == len(cells) and max(cells)[0] < 24


def test_the_site_file_loads_as_the_containers_see_it():
    assert load_site(ROOT / "deploy/site.toml").mqtt.host == "mosquitto"
