import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
from deploy.project import call

from support import ROOT
from support.kafka_broker import free_port
from support.service import eventually

PROGRAMS = str(Path(sys.executable).parent)
UNIT = (ROOT / "deploy/herdstream.service").read_text().replace("/opt/herdstream/bin", PROGRAMS)


def test_systemd_finds_no_fault(tmp_path):
    (tmp_path / "herdstream.service").write_text(UNIT)
    verified = call("systemd-analyze", "verify", tmp_path / "herdstream.service")
    # An unknown key is only a warning, and the machine's own units may have some too.
    assert verified.returncode == 0 and "herdstream" not in verified.stderr, verified.stderr


def test_its_command_serves_with_the_token_and_prints_none(tmp_path):
    port = free_port()
    unit = re.sub(r"/etc/herdstream|/var/lib/herdstream|/run/credentials/%n", str(tmp_path), UNIT)
    command = re.search(r"^ExecStart=(.*)", unit, re.M)[1].replace("--port 8000", f"--port {port}").split()
    # The checkout's compiled kernels save a minute.
    variables = dict(re.findall(r"^Environment=(?!NUMBA)(\w+)=(.*)", unit, re.M))
    (tmp_path / "site.toml").touch()
    (tmp_path / "admin_token").write_text("a-token-of-the-operators-own\n")
    headers = {"Authorization": "Bearer a-token-of-the-operators-own"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:

        def status():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/v1/status", headers=headers).status_code

        try:
            assert eventually(status) == 200
        finally:
            process.terminate()
        assert process.stdout.read() == b""
    assert process.returncode == 0 and (tmp_path / "data/store.json").exists()
