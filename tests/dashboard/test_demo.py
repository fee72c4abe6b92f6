"""The demo, as users run it."""

import os
import re
import subprocess

import httpx
import pytest

from herdstream.offline.demo import demo_farm
from support.service import COMMAND, eventually


def test_the_demo_serves_a_moving_herd_with_its_past_and_an_incident(tmp_path):
    command = [*COMMAND, "demo", "--animals", "6", "--speed", "600", "--seed", "1", "--seconds", "280"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            url, token = re.fullmatch(
                r"Sign in: (http://127\.0\.0\.1:\d+)/signin\?token=(\S+)\n", demo.stdout.readline()
            ).groups()
            assert "600× real time" in demo.stdout.readline()

            def get(path):
                return httpx.get(
                    f"{url}/v1/{path}", headers={"Authorization": f"Bearer {token}"}, timeout=60
                ).json()

            assert len(get("herd?herd=simulated-dairy")["budget"]["shares"]["resting"]) >= 48
            (first,) = get("positions")["herds"]
            assert len(first["x"]) == 6
            eventually(lambda: get("positions")["herds"][0]["x"] != first["x"])
            entry = {
                "herd_id": "simulated-dairy",
                "variable": "height_cm",
                "value": 9,
                "time": "2024-06-10T11:00",
            }
            httpx.post(
                f"{url}/v1/measurements", json=entry, headers={"Authorization": f"Bearer {token}"}, timeout=60
            )
            eventually(lambda: "height_cm" in str(get("herd?herd=simulated-dairy")["environment"]))
            truth = demo_farm(6, 1).truth.set_index("problem")
            assert any(
                f"Incident: {truth.animal_id['outside']}" in line and "outside" in line
                for line in demo.stdout
            )
        finally:
            demo.terminate()
    assert not list(tmp_path.glob("herdstream-demo-*"))


@pytest.mark.parametrize("animals", [3, 5, 500])
def test_the_smallest_and_largest_herds_have_a_problem_to_find(animals):
    assert "outside" in [each.problem for each in demo_farm(animals, 0).trial.placed]
