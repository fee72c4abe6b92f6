"""The operator's walk-through, run as written. Only installing, and the addresses, are replaced."""

import os
import re
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import herdstream
from support import ROOT
from support.kafka_broker import free_port


def test_the_walk_through_runs_on_a_real_broker(broker, tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/operator.md").read_text(), re.DOTALL))
    for written, here in {
        "make install && . .venv/bin/activate": "",
        "git pull && make install": "",
        "BROKER=localhost:9092 PORT=8000": f"BROKER={broker} PORT={free_port()}",
    }.items():
        assert written in script
        script = script.replace(written, here)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HERDSTREAM_TOPIC_PREFIX": f"test-{uuid.uuid4().hex[:8]}",
    }
    # A clone in the working folder must not be taken for the package.
    (tmp_path / "herdstream").mkdir()
    output = tmp_path / "output"
    with output.open("w") as log:
        command = ["bash", "-ec", f"{script}kill $SERVICE; wait $SERVICE"]
        shell = subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        assert shell.wait(280) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        print(said := output.read_text() + "".join(map(Path.read_text, tmp_path.glob("*.log"))))
    assert not re.search("Traceback|left at its last commit", said)
    assert re.search(r"^Daisy,.*36\.8172,-1\.2864", said, re.MULTILINE)
    assert said.count("herdstream_animals 9.0") == 2
    (backup,) = (tmp_path / "backups").iterdir()
    assert len(herdstream.export("fixes", backup)) == 8 * 360 + 1
