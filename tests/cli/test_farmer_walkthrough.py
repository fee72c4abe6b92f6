"""docs/farmer.md, run as it is written. Only the mail server, the port and the installation are the test's."""

import email
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from aiosmtpd.controller import Controller

from support import ROOT
from support.kafka_broker import free_port
from support.service import eventually

PAGE = (ROOT / "docs" / "farmer.md").read_text()
COLLARS = ("4101", "4102", "4103")
LON, LAT = -0.0014, 52.0005


def fences(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def kml(name, half_degrees):
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
    ring = " ".join(f"{LON + x * half_degrees},{LAT + y * half_degrees},0" for x, y in corners)
    return (
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><name>{name}</name><Polygon><outerBoundaryIs>'
        f"<LinearRing><coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark></kml>"
    )


def download(times, out_at):
    """As a spreadsheet saves it, in the page's columns. The first cow is a kilometre off at some of the times."""
    random, lines = np.random.default_rng(0), fences("csv")[0].splitlines()[:1]
    for time in times:
        for collar in COLLARS:
            lat, lon = np.array([LAT, LON]) + random.uniform(-7e-4, 7e-4, 2)
            lat += 0.01 * (collar == COLLARS[0] and time in out_at)
            lines.append(f"{collar},{time:%d/%m/%Y %H:%M},{lat:.6f},{lon:.6f},81")
    return "\r\n".join(lines).encode("utf-8-sig") + b"\r\n"


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content)["subject"])
        return "250 OK"


@pytest.fixture
def mailbox():
    server = Controller(
        found := Mailbox(), "127.0.0.1", free_port(), server_hostname="test", ready_timeout=60
    )
    server.start()
    found.port = server.port
    yield found
    server.stop()


def test_the_walk_through(tmp_path, mailbox):
    start, inspect, process, notify, serve, tokens = fences("sh")
    farm, port = tmp_path / "farm", free_port()
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    (tmp_path / ".venv" / "bin" / "activate").write_text("")
    (tmp_path / "Makefile").write_text("install:\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HERDSTREAM")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"

    def shell(commands, folder=farm):
        done = subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    @contextmanager
    def serving():
        def is_up():
            assert service.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/healthz").is_success

        command = ["bash", "-c", f"exec env {serve.strip()} --port {port}"]
        with (
            subprocess.Popen(command, cwd=farm, env=environment) as service,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
        ):
            try:
                eventually(is_up)
                yield client
            finally:
                service.send_signal(signal.SIGTERM)

    def bearer(token):
        return {"Authorization": f"Bearer {token}"}

    def incidents(state):
        return client.get(f"/v1/incidents?state={state}", headers=bearer(phone)).json()["incidents"]

    shell(start, tmp_path)
    past = pd.date_range("2026-05-24 06:10", periods=60, freq="10min")
    (farm / "collars.csv").write_bytes(download(past, past[20:30]))
    assert re.search(r"Animals +3", shell(inspect))
    (farm / "site.toml").write_text(fences("toml")[0])
    (farm / "paddocks.kml").write_text(kml("Long Meadow", 0.001))
    (farm / "boundary.kml").write_text(kml("farm", 0.003))
    shell(process)
    alerts = pd.read_csv(farm / "alerts.csv")
    assert ["outside_fence", "milkers", "Daisy"] in alerts[
        ["rule", "herd_id", "animal_id"]
    ].to_numpy().tolist()
    shell(re.sub(r"mailtos://[^?]+", f"mailto://127.0.0.1:{mailbox.port}", notify))
    assert len(mailbox) == 1 and (farm / "mail.txt").stat().st_mode & 0o077 == 0

    now = pd.date_range(end=pd.Timestamp.now("UTC").floor("min"), periods=8, freq="10min")
    with serving() as client:
        collars, phone = re.findall(r"hs_\w+", shell(tokens))
        (farm / "inbox" / "today.csv").write_bytes(download(past[-3:] + pd.Timedelta("30min"), ()))
        rows = [
            {"device_id": collar, "time": time.isoformat(), "lon": LON + step % 2 / 1000, "lat": lat}
            for step, time in enumerate(now)
            for collar, lat in zip(COLLARS, (LAT, LAT, LAT + 0.01 * (step > 3)), strict=True)
        ]
        assert client.post("/v1/observations", json=rows, headers=bearer(collars)).json()["accepted"] == 24
        eventually(lambda: any(re.search(r"Old Meg is \d+ m outside farm", each) for each in mailbox))
        (incident,) = (each for each in incidents("open") if each["problem"] == "fence")
        assert client.post(f"/v1/incidents/{incident['id']}/acknowledge", headers=bearer(phone)).is_success
        fixes = 3 * (len(past) + 3 + len(now))
        eventually(
            lambda: len(client.get("/v1/export/fixes", headers=bearer(phone)).text.splitlines()) > fixes
        )
    told = list(mailbox)
    with serving() as client:
        assert [each["acknowledged_by"] for each in incidents("acknowledged")] == ["phone"]
    assert mailbox == told
