"""A local S3 server: SeaweedFS, on loopback."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx

from support import ROOT
from support.kafka_broker import free_port
from support.service import eventually

KEY, SECRET = "test-key", "test-secret"


def find_weed():
    return shutil.which("weed", path=os.pathsep.join([str(ROOT / ".cache/programs/bin"), os.environ["PATH"]]))


@contextmanager
def s3_server(folder):
    """Yields the variables that reach it. It has one bucket, named herds."""
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        find_weed(),
        "server",
        "-s3",
        f"-dir={folder}",
        f"-s3.config={folder}/s3.json",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
    ]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=20",
        "-s3.port.iceberg=0",
    ]
    with (folder / "weed.log").open("w") as log:
        process = subprocess.Popen(
            [*command, *(f"-{name}={port}" for name, port in ports.items())],
            cwd=folder,
            stdout=log,
            stderr=log,
        )

    def is_ready():
        assert process.poll() is None, (folder / "weed.log").read_text()[-2000:]
        with suppress(httpx.TransportError):
            made = httpx.post(
                f"http://127.0.0.1:{ports['filer.port']}/buckets/herds/ready", files={"file": bytes(5000)}
            )
            return made.is_success and httpx.get(f"http://127.0.0.1:{ports['s3.port']}/status").is_success

    try:
        eventually(is_ready)
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }
    finally:
        process.kill()
        process.wait()
